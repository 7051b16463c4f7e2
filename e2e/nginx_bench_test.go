//go:build unix

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/draftgate/draftgate/e2e/harness"
)

// BenchmarkNginx checks the simulator against the real thing. It replays one of
// simulate's workloads over HTTP, at the same moments, through the gateway and
// through nginx with least_conn, each over its own simulated backends.
func BenchmarkNginx(b *testing.B) {
	// The race detector would slow only our side.
	binary := harness.ReleaseBinary(b)
	// Each speed makes a lone reply take about 200 ms. The gateway leaves a slot idle
	// while it hands it on, and a speed-up magnifies that gap along with the rest.
	for _, preset := range []struct {
		name  string
		speed float64
	}{{"agents-a1", 6.25}, {"strix-moe", 25}, {"strix-dense", 125}} {
		for _, scenario := range []string{"chat", "collapse"} {
			b.Run(preset.name+"/"+scenario, func(b *testing.B) {
				r := &replay{binary: binary, hardware: preset.name, speed: preset.speed}
				simulated := r.simulate(b, scenario)
				var ours, theirs float64
				for b.Loop() {
					gateway, nginx := r.startGateway(b), r.startNginx(b)
					var sides sync.WaitGroup
					sides.Go(func() { ours = r.meanLatency(b, gateway) })
					sides.Go(func() { theirs = r.meanLatency(b, nginx) })
					sides.Wait()
				}
				ratio := simulated[1] / simulated[0]
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(ours/simulated[0], "draftgate/simulated")
				b.ReportMetric(theirs/simulated[1], "nginx/simulated")
				b.ReportMetric(theirs/ours, "measured-ratio")
				b.ReportMetric(ratio, "simulated-ratio")
				b.ReportMetric(100*math.Abs(theirs/ours/ratio-1), "%-apart")
			})
		}
	}
}

// A replay is a workload, and the fleet that it was drawn for.
type replay struct {
	binary, hardware string
	speed            float64
	depths           []int

	Conversations []replayedConversation `json:"conversations"`
}

type replayedConversation struct {
	Start    float64 `json:"start_s"`
	Category string  `json:"category"`
	Turns    []struct {
		Pause      float64 `json:"pause_s"`
		Prompt     int     `json:"prompt_tokens"`
		Output     int     `json:"output_tokens"`
		Label      string  `json:"label"`
		Acceptance float64 `json:"acceptance"`
	} `json:"turns"`
}

// simulate loads the workload, and returns its simulated mean latency under
// draftgate and under least-connections.
func (r *replay) simulate(b *testing.B, scenario string) [2]float64 {
	file := filepath.Join(b.TempDir(), "workload.json")
	stdout, _ := harness.Run(b, r.binary, "simulate", "--json", "--hardware", r.hardware, "--scenario", scenario,
		"--policy", "least-connections", "--requests", "2400", "--seeds", "1", "--save-workload", file)
	var report struct {
		Cells [1]struct {
			Depths   []int
			Policies [2]struct {
				Mean struct{ Value float64 } `json:"mean_s"`
			}
		}
	}
	workload, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(workload, r)
	}
	if err == nil {
		err = json.Unmarshal([]byte(stdout), &report)
	}
	if err != nil {
		b.Fatal(err)
	}
	cell := report.Cells[0]
	r.depths = cell.Depths
	return [2]float64{cell.Policies[0].Mean.Value, cell.Policies[1].Mean.Value}
}

func (r *replay) wall(seconds float64) time.Duration {
	return time.Duration(seconds / r.speed * float64(time.Second))
}

func (r *replay) startBackend(b *testing.B, depth int) (addr string) {
	addr = harness.FreeAddr(b)
	cmd := exec.Command(r.binary, "sim-backend", "--listen", addr, "--hardware", r.hardware,
		"--depth", fmt.Sprint(depth), "--speed", fmt.Sprint(r.speed))
	harness.Start(b, "sim-backend", cmd).AwaitHTTP(b, "http://"+addr+"/health")
	return addr
}

// startGateway gives it what simulate does: depths, but no priors.
func (r *replay) startGateway(b *testing.B) (url string) {
	addr, admin := harness.FreeAddr(b), harness.FreeAddr(b)
	config := fmt.Sprintf("listen: %s\nadmin: {listen: %q}\nrouting: {fallback: {probe_interval: %s}}\nmodels:\n- name: %s\n  pools:\n",
		addr, admin, r.wall(10), model)
	var backends []string
	for i, depth := range r.depths {
		if i == 0 || depth != r.depths[i-1] {
			config += fmt.Sprintf("  - name: depth-%d\n    draft_depth: %[1]d\n    backends:\n", depth)
		}
		backends = append(backends, "http://"+r.startBackend(b, depth))
		config += fmt.Sprintf("    - %s\n", backends[i])
	}
	process := harness.Start(b, "draftgate", exec.Command(r.binary, "serve", "--config", writeBenchConfig(b, config)))
	process.AwaitHTTP(b, "http://"+addr+"/readyz")
	gateway := &harness.Gateway{Process: process, URL: "http://" + addr, AdminURL: "http://" + admin}
	for _, backend := range backends {
		gateway.AwaitState(b, backend, "up")
	}
	return gateway.URL
}

// startNginx runs one process, so that least_conn counts every connection.
func (r *replay) startNginx(b *testing.B) (url string) {
	var servers []string
	for _, depth := range r.depths {
		servers = append(servers, r.startBackend(b, depth))
	}
	addr := harness.FreeAddr(b)
	harness.Start(b, "nginx", harness.Nginx(b, addr, servers...)).AwaitHTTP(b, "http://"+addr+"/health")
	return "http://" + addr
}

func writeBenchConfig(b *testing.B, text string) (file string) {
	file = filepath.Join(b.TempDir(), "config")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		b.Fatal(err)
	}
	return file
}

// meanLatency replays the workload, and returns simulated seconds.
func (r *replay) meanLatency(b *testing.B, url string) float64 {
	ctx, cancel := context.WithTimeout(b.Context(), 10*time.Minute)
	defer cancel()
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1024}}
	defer client.CloseIdleConnections()
	took, requests := make([]time.Duration, len(r.Conversations)), 0
	var clients sync.WaitGroup
	began := time.Now()
	for i, c := range r.Conversations {
		if ctx.Err() != nil {
			break
		}
		time.Sleep(time.Until(began.Add(r.wall(c.Start))))
		requests += len(c.Turns)
		clients.Go(func() {
			var err error
			if took[i], err = r.converse(ctx, client, url, i); err != nil && !errors.Is(err, context.Canceled) {
				b.Error(err)
				cancel()
			}
		})
	}
	clients.Wait()
	total := 0.0
	for _, d := range took {
		total += d.Seconds()
	}
	return total * r.speed / float64(requests)
}

// converse sends a conversation's turns, and returns the sum of their latencies.
func (r *replay) converse(ctx context.Context, client *http.Client, url string, n int) (took time.Duration, err error) {
	type message struct {
		Role    string `json:"role"`
		Content string `json:"content"`
	}
	const bytesPerToken, templateTokens = 4, 4 // as sim-backend counts them
	var messages []message
	for _, turn := range r.Conversations[n].Turns {
		time.Sleep(r.wall(turn.Pause))
		size := bytesPerToken * max(turn.Prompt-templateTokens, 2)
		messages = append(messages, message{"user", (fmt.Sprint(n) + strings.Repeat(" and", size/4))[:size]})
		body, _ := json.Marshal(map[string]any{ // strings and finite numbers always encode
			"model": model, "messages": messages,
			"sim_category": r.Conversations[n].Category, "sim_acceptance": turn.Acceptance, "sim_output_tokens": turn.Output,
		})
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, url+"/v1/chat/completions", strings.NewReader(string(body)))
		if err != nil {
			return 0, err
		}
		req.Header.Set("Content-Type", "application/json")
		req.Header.Set("X-Draftgate-Category", turn.Label)
		began := time.Now()
		resp, err := client.Do(req)
		if err != nil {
			return 0, err
		}
		body, err = io.ReadAll(resp.Body)
		resp.Body.Close()
		if err != nil {
			return 0, err
		}
		took += time.Since(began)
		var reply struct{ Choices []struct{ Message message } }
		if json.Unmarshal(body, &reply) != nil || len(reply.Choices) != 1 || len(reply.Choices[0].Message.Content) != bytesPerToken*turn.Output {
			return 0, fmt.Errorf("%s: want %d tokens, got %s: %.200s", url, turn.Output, resp.Status, body)
		}
		messages = append(messages, reply.Choices[0].Message)
	}
	return took, nil
}
