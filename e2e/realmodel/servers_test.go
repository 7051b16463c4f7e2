package realmodel

import (
	"encoding/json"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/draftgate/draftgate/e2e/harness"
)

const (
	modelName  = "smol"
	draftDepth = 4

	// vLLM starts in a minute or two on an idle core, and far more slowly on a busy one.
	startPatience = 30 * time.Minute
)

// defaultDtype avoids bfloat16 on a CPU that has to emulate it. Verifying five tokens
// there costs as much as writing five, so no draft can pay.
func defaultDtype() string {
	if cpu.X86.HasAVX512BF16 {
		return "bfloat16"
	}
	return "float32"
}

// A vllmServer keeps its address and its core across restarts.
type vllmServer struct {
	route
	core    int
	cmd     *exec.Cmd
	process *harness.Process
}

func newVLLM(t *testing.T, name string, core int) *vllmServer {
	return &vllmServer{route: route{name, "http://" + harness.FreeAddr(t)}, core: core}
}

func modelFolder(name string) string {
	return harness.Path(filepath.Join(".tools", "vllm-models", name))
}

// launch starts the server, or restarts it, and doesn't wait. The drafter is a
// folder's name, or empty for a server that doesn't speculate.
func (s *vllmServer) launch(t *testing.T, out *output, drafter string) {
	t.Helper()
	requireOnlyLoopback(t)
	if s.process != nil {
		s.process.Kill()
	}
	host, port, _ := net.SplitHostPort(strings.TrimPrefix(s.url, "http://"))
	target := "target"
	if *small {
		target = "drafter"
	}
	// In a PID namespace of its own, vLLM's worker processes end when it is killed.
	args := slices.Concat(
		strings.Fields("--pid --fork --kill-child --mount-proc taskset --cpu-list"),
		[]string{strconv.Itoa(s.core), harness.Tool(t, "vllm"), "serve", modelFolder(target)},
		[]string{"--served-model-name", modelName, "--host", host, "--port", port, "--dtype", *dtype},
		strings.Fields(`--enforce-eager --max-model-len 1024 --max-num-seqs 1
			--kv-cache-memory-bytes 512M --gpu-memory-utilization 0.1
			--enable-prompt-tokens-details --enable-per-request-metrics`),
	)
	if drafter != "" {
		config, err := json.Marshal(map[string]any{
			"method": "draft_model", "model": modelFolder(drafter), "num_speculative_tokens": draftDepth,
		})
		if err != nil {
			t.Fatal(err)
		}
		args = append(args, "--per-request-spec-decode-metrics", "summary", "--speculative-config", string(config))
	}
	s.cmd = exec.Command("unshare", args...)
	s.process = harness.Start(t, "the "+s.name+" server", s.cmd)
	out.keepLog(t, "vllm-"+s.name+".log", s.process)
}

// await waits until the server is ready, which takes longer than the harness waits.
func (s *vllmServer) await(t *testing.T) {
	t.Helper()
	for deadline := time.Now().Add(startPatience); ; time.Sleep(250 * time.Millisecond) {
		_, err := harness.Get(t.Context(), s.url+"/health")
		switch {
		case err == nil:
			return
		case s.cmd.Process.Signal(syscall.Signal(0)) != nil:
			t.Fatalf("the %s server ended while starting", s.name)
		case time.Now().After(deadline):
			t.Fatalf("waited %v for the %s server: %v", startPatience, s.name, err)
		}
	}
}

// requireOnlyLoopback keeps the unaudited build of vLLM from running with a network.
func requireOnlyLoopback(t *testing.T) {
	t.Helper()
	interfaces, err := net.Interfaces()
	if err != nil {
		t.Fatal(err)
	}
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 {
			t.Fatalf("the network interface %s is up, and vLLM may have only loopback; use e2e/realmodel/run", i.Name)
		}
	}
}

// startGateway stands in for [harness.ServeFlags], whose binary has the race
// detector. The gateway is told the backends' URLs and nothing else.
func startGateway(t *testing.T, urls ...string) *harness.Gateway {
	t.Helper()
	listen, admin := harness.FreeAddr(t), harness.FreeAddr(t)
	args := []string{"serve", "--listen", listen, "--admin-listen", admin}
	for _, url := range urls {
		args = append(args, "--backend", url)
	}
	g := &harness.Gateway{
		Process: harness.Start(t, "draftgate", exec.Command(*binary, args...)),
		URL:     "http://" + listen, AdminURL: "http://" + admin,
	}
	g.AwaitHTTP(t, g.AdminURL+"/api/status")
	for _, url := range urls {
		g.AwaitState(t, url, "up")
	}
	return g
}

func startNginx(t *testing.T, urls ...string) route {
	t.Helper()
	addr := harness.FreeAddr(t)
	harness.Start(t, "nginx", harness.Nginx(t, addr, urls...)).AwaitHTTP(t, "http://"+addr+"/health")
	return route{"nginx", "http://" + addr}
}
