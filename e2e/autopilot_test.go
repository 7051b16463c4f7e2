package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/draftgate/draftgate/e2e/harness"
)

// startRouterMode starts a llama-server over a file of presets, and returns its URL.
func startRouterMode(t *testing.T, presets string) string {
	t.Helper()
	addr := harness.FreeAddr(t)
	server := harness.Start(t, "llama-server in router mode", exec.Command(harness.Tool(t, "llama-server"),
		"--host", "127.0.0.1", "--port", harness.Port(addr), "--threads", "1", "--models-preset", presets, "--models-max", "1"))
	server.AwaitHTTP(t, "http://"+addr+"/health")
	t.Cleanup(func() { server.Signal(t, syscall.SIGTERM); server.Wait(t) }) // so that it stops its child
	return "http://" + addr
}

// startLosing starts a server that runs a noisy head at a deep draft.
func startLosing(t *testing.T) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "presets.ini")
	writePilotFile(t, file, fmt.Sprintf(`version = 1
[*]
ctx-size = 4096
parallel = 1
[deep]
model = %[1]s
spec-type = draft-mtp
spec-draft-n-max = 8
spec-draft-p-min = 0
[plain]
model = %[1]s
`, filepath.Join(harness.Models(t, harness.Noisy), "mtp.gguf")))
	url := startRouterMode(t, file)
	loadByHand(t, url, "deep")
	return url
}

func writePilotFile(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

// loadByHand loads a preset as any client can: by naming it in a request.
func loadByHand(t *testing.T, url, preset string) {
	t.Helper()
	harness.Chat{Model: preset, Prompt: "Hello", MaxTokens: 1}.MustSend(t, url)
}

func switchableConfig(mode string, urls ...string) string {
	return fmt.Sprintf(`
models: [{name: tiny, pools: [{name: deep}, {name: plain}], switchable: [%s]}]
autopilot: {mode: %s, min_dwell: 2s}
`, strings.Join(urls, ", "), mode)
}

// keepStreaming sends one stream after another to each URL until stop is called.
// Any that isn't whole fails the test.
func keepStreaming(t *testing.T, urls ...string) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	for i, url := range urls {
		clients.Go(func() {
			for n := i; ctx.Err() == nil; n += len(urls) {
				chat := codeChat(n)
				chat.Stream = true
				if reply, err := chat.Send(ctx, url); ctx.Err() == nil && (err != nil || reply.Timings.Tokens != chat.MaxTokens) {
					t.Errorf("a stream ended after %d tokens: %v", reply.Timings.Tokens, err)
					return
				}
			}
		})
	}
	stop = func() { cancel(); clients.Wait() }
	t.Cleanup(stop)
	return stop
}

type switchRecord struct{ Backend, From, To, Kind, Result, Reason, Error string }

type autopilotStatus struct {
	Decides   bool
	Switching *switchRecord
	Switches  []switchRecord
}

func autopilotOf(t *testing.T, g *harness.Gateway) autopilotStatus {
	t.Helper()
	var status struct{ Autopilot autopilotStatus }
	body, err := harness.Get(t.Context(), g.AdminURL+"/api/status")
	if err = errors.Join(err, json.Unmarshal(body, &status)); err != nil {
		t.Fatal(err)
	}
	return status.Autopilot
}

// awaitPool waits until n backends serve in a pool.
func awaitPool(t *testing.T, g *harness.Gateway, pool string, n int) {
	t.Helper()
	harness.Eventually(t, fmt.Sprint(n, " backends in ", pool), func() error {
		up := 0
		for _, b := range g.Status(t).Pool(pool).Backends {
			if b.State == "up" {
				up++
			}
		}
		if up != n {
			return fmt.Errorf("it has %d, after %+v", up, autopilotOf(t, g))
		}
		return nil
	})
}

func TestAutopilotLeavesALosingProfileOnTwoReplicas(t *testing.T) {
	redis := harness.StartRedis(t)
	config := switchableConfig("switch", startLosing(t), startLosing(t)) + "state: {redis: 'redis://" + redis.Addr + "'}"
	one, two := harness.Serve(t, config), harness.Serve(t, config)
	stop := keepStreaming(t, one.URL, two.URL, two.URL)
	awaitPool(t, one, "plain", 2)
	awaitPool(t, two, "plain", 2)
	stop()
	a, b := autopilotOf(t, one), autopilotOf(t, two)
	if a.Decides == b.Decides || (len(a.Switches) > 0) == (len(b.Switches) > 0) {
		t.Errorf("one replica should decide: %+v and %+v", a, b)
	}
	redis.Kill()
	harness.Eventually(t, "the lease to be lost", func() error {
		if autopilotOf(t, one).Decides || autopilotOf(t, two).Decides {
			return errors.New("a replica decides without Redis")
		}
		return nil
	})
}

func TestAutopilotPicksUpAfterAKillInMidSwitch(t *testing.T) {
	config := switchableConfig("switch", startLosing(t), startLosing(t))
	g := harness.Serve(t, config)
	stop := keepStreaming(t, g.URL, g.URL)
	harness.Eventually(t, "a load to begin", func() error {
		if s := autopilotOf(t, g); s.Switching == nil || s.Switching.Result != "loading" {
			return fmt.Errorf("the autopilot is at %+v", s)
		}
		return nil
	})
	stop()
	g.Kill()

	g = harness.Serve(t, config)
	stop = keepStreaming(t, g.URL, g.URL)
	awaitPool(t, g, "plain", 2)
	stop()
}

func TestAutopilotFollowsAChangeByHand(t *testing.T) {
	url := startLosing(t)
	g := harness.Serve(t, switchableConfig("advise", url))
	if depth := g.Status(t).Pool("deep").DraftDepth; depth == nil || *depth != 8 {
		t.Errorf("the depth is %v, and the preset says 8", depth)
	}
	loadByHand(t, url, "plain")
	// This one is stale, unless a probe came first.
	if reply := codeChat(0).MustSend(t, g.URL); reply.Pool != "plain" || reply.Timings.Drafted != 0 {
		t.Errorf("got %+v, want a reply from plain", reply)
	}
}

func TestAutopilotOnOneGPUFromTuneToACollapse(t *testing.T) {
	dir := t.TempDir()
	gguf := filepath.Join(dir, "tiny.gguf")
	install := func(noise harness.Noise) {
		writePilotFile(t, gguf+".new", readTuneFile(t, filepath.Join(harness.Models(t, noise), "mtp.gguf")))
		if err := os.Rename(gguf+".new", gguf); err != nil {
			t.Fatal(err)
		}
	}
	install(harness.Clean)
	harness.Run(t, harness.Binary(t), tuneArgs(t, gguf, "--output", dir)...)
	url := startRouterMode(t, filepath.Join(dir, "presets.ini"))
	rows := listTuned(t, filepath.Join(dir, "profiles.yaml"))
	deepest := rows[0]
	for _, row := range rows {
		if len(row.Measured.Positions) > len(deepest.Measured.Positions) {
			deepest = row
		}
	}
	install(harness.Noisy)
	loadByHand(t, url, deepest.ID)

	// Only the addresses and the dwell differ from what tune wrote.
	config := strings.NewReplacer("http://127.0.0.1:8080", url, "profiles.yaml", filepath.Join(dir, "profiles.yaml")).
		Replace(readTuneFile(t, filepath.Join(dir, "draftgate.yaml")))
	config = regexp.MustCompile(`(?m)^(listen|admin|autopilot):.*\n( .*\n)*`).ReplaceAllString(config, "")
	g := harness.Serve(t, config+"\nautopilot: {mode: switch, min_dwell: 2s}")
	stop := keepStreaming(t, g.URL, g.URL)
	harness.Eventually(t, "a switch", func() error {
		s := autopilotOf(t, g)
		if len(s.Switches) == 0 || s.Switches[len(s.Switches)-1].Result != "done" {
			return fmt.Errorf("the autopilot is at %+v", s)
		}
		return nil
	})
	if reply := codeChat(0).MustSend(t, g.URL); reply.Timings.Drafted >= reply.Timings.Tokens*len(deepest.Measured.Positions)*2/3 {
		t.Errorf("it still drafts deeply: %+v", reply)
	}
	stop()
}
