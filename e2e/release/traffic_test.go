package release

import (
	"fmt"
	"testing"

	"github.com/draftgate/draftgate/e2e/harness"
)

const (
	model      = "tiny"
	fastPool   = "fast"
	steadyPool = "steady"
	clientKey  = "sk-a-key-with-room-to-spare"
	scarceKey  = "sk-one-request-in-a-minute"
	webOrigin  = "https://chat.example.com"
)

// backends are simulated by the release, so that they are the same for both
// gateways, whatever happens to the simulator.
type backends struct{ fast, steady *harness.Backend }

func startBackends(t *testing.T) backends {
	t.Helper()
	released, _ := versions(t)
	return backends{
		fast:   harness.StartSimWith(t, released.binary, "--depth", "2", "--speed", "20"),
		steady: harness.StartSimWith(t, released.binary, "--depth", "1", "--speed", "20"),
	}
}

// config sends code to the fast pool by a rule, and falls back at a fixed
// acceptance, so that no test depends on how either version ranks the pools.
func (b backends) config() string {
	return fmt.Sprintf(`
models:
  - name: tiny
    pools:
      - {name: fast, role: speed, backends: [%q]}
      - {name: steady, role: acceptance, backends: [%q]}
routing:
  fallback: {below: 0.5, probe_interval: 0}
  rules:
    - {when: {category: code}, prefer: speed}
keys:
  - {name: ample, key: %s, requests_per_minute: 100000, tokens_per_minute: 100000000}
  - {name: scarce, key: %s, requests_per_minute: 1}
cors: {origins: [%q]}
`, b.fast.URL, b.steady.URL, clientKey, scarceKey, webOrigin)
}

// chat returns a request of a category. Each n gives another prompt, so that no
// request follows an earlier one to its cache. An empty pool leaves the choice open.
func chat(category, pool string, n int) harness.Chat {
	headers := map[string]string{"Authorization": "Bearer " + clientKey, "X-Draftgate-Category": category}
	if pool != "" {
		headers["X-Draftgate-Pool"] = pool
	}
	prompts := map[string]string{
		"code": "%d. Write a Python function that returns the largest items of a list. ",
		"math": "%d. Solve for x: 3x + 7 = 92, and show each step of the calculation. ",
	}
	prompt := ""
	for range 20 { // long enough for its prefill to be measured
		prompt += fmt.Sprintf(prompts[category], n)
	}
	return harness.Chat{Model: model, Prompt: prompt, MaxTokens: 64, Stream: n%2 == 0, Headers: headers}
}

// healthyReplies is how many replies teachHealthyPools gets for each category and pool.
const healthyReplies = 12

func teachHealthyPools(t *testing.T, g *harness.Gateway) {
	t.Helper()
	for n := range healthyReplies {
		for _, category := range []string{"code", "math"} {
			for _, pool := range []string{fastPool, steadyPool} {
				chat(category, pool, n).MustSend(t, g.URL)
				g.AwaitIdle(t)
			}
		}
	}
}

// teachCollapse makes the fast backend's drafts fail on code, and sends requests
// until the gateway falls back.
func (b backends) teachCollapse(t *testing.T, g *harness.Gateway) {
	t.Helper()
	post(t, b.fast.URL+"/sim/collapse?category=code")
	const limit = 40
	for n := range limit {
		chat("code", "", 100+n).MustSend(t, g.URL)
		g.AwaitIdle(t)
		if g.Status(t).Pool(fastPool).Category("code").State == "fallback" {
			return
		}
	}
	t.Fatalf("no fallback after %d replies", limit)
}

// wantFallback checks that the next request for code avoids the fast pool.
func wantFallback(t *testing.T, g *harness.Gateway) {
	t.Helper()
	if reply := chat("code", "", 1000).MustSend(t, g.URL); reply.Pool != steadyPool || reply.Reason != "fallback" {
		t.Errorf("code went to %s (%s), want %s (fallback)", reply.Pool, reply.Reason, steadyPool)
	}
}

func post(t *testing.T, url string) {
	t.Helper()
	resp, err := harness.Post(t.Context(), url, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	resp.Body.Close()
}
