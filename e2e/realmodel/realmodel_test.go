package realmodel

import (
	"flag"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/draftgate/draftgate/e2e/harness"
)

// e2e/realmodel/run describes these flags, and sets the first two.
var (
	binary    = flag.String("draftgate", "", "the draftgate binary")
	outFolder = flag.String("out", "", "the folder for the report and the logs")
	parts     = flag.String("parts", "latency,sampling,fallback", "the parts to run")
	seed      = flag.Uint64("seed", 1, "of the schedule")
	blocks    = flag.Int("blocks", 0, "blocks of requests, half of them through each proxy")
	load      = flag.Float64("load", 0.5, "the arrival rate, as a share of the servers' measured capacity")
	maxTokens = flag.Int("max-tokens", 24, "the limit on each reply")
	dtype     = flag.String("dtype", defaultDtype(), "the type that vLLM computes in")
	small     = flag.Bool("small", false, "serve the drafter as the target too")
)

// A rig is the two vLLM servers and the gateway in front of them. Every part of the
// run uses the same one, so the gateway keeps what it has learned.
type rig struct {
	speed, baseline *vllmServer
	gateway         *harness.Gateway
	prompts         []prompt
	out             *output
}

func TestVLLM(t *testing.T) {
	if *binary == "" {
		t.Skip("a measurement on real models, which CI doesn't download; run e2e/realmodel/run")
	}
	// Fallback is last because the speed server that it restarts ends with it.
	order := []string{"latency", "sampling", "fallback"}
	measure := map[string]func(*rig, *testing.T){
		"latency": (*rig).measureLatency, "sampling": (*rig).checkSamplingFields, "fallback": (*rig).measureFallback,
	}
	chosen := strings.Split(*parts, ",")
	for _, name := range chosen {
		if measure[name] == nil {
			t.Fatalf("no part is named %q; -parts takes any of %s", name, strings.Join(order, ","))
		}
	}
	switch {
	case *blocks != 0 && (*blocks < 2*minPairs || *blocks%2 != 0):
		t.Fatalf("-blocks must be an even number, and at least %d", 2*minPairs)
	case !(*load > 0 && *load < 1):
		t.Fatal("-load must be between 0 and 1")
	case *maxTokens < 2:
		t.Fatal("-max-tokens must be at least 2, or nothing is drafted")
	case runtime.NumCPU() < 2:
		t.Fatal("this needs two cores, one for each server")
	}

	r := startRig(t)
	for _, name := range order {
		if slices.Contains(chosen, name) {
			t.Run(name, func(t *testing.T) {
				defer r.out.keepGatewayState(t, name, r.gateway)
				measure[name](r, t)
			})
		}
	}
}

func startRig(t *testing.T) *rig {
	start := time.Now()
	r := &rig{
		speed: newVLLM(t, speed, 0), baseline: newVLLM(t, baseline, 1),
		prompts: mustReadPrompts(t), out: newOutput(t, *outFolder),
	}
	progress("starting the vLLM servers")
	r.speed.launch(t, r.out, "drafter")
	r.baseline.launch(t, r.out, "")
	r.speed.await(t)
	r.baseline.await(t)
	// A server's first reply is slow, which would spoil the measure of its capacity.
	r.onBothServers(t, func(s *vllmServer) { r.ask(t, "warm-up", s.route, r.prompts[0], referenceTokens) })

	r.gateway = startGateway(t, r.speed.url, r.baseline.url)
	r.out.keepLog(t, "gateway.log", r.gateway.Process)
	r.out.printf(t, "# draftgate on two vLLM servers\n\nvLLM computes in %s. Replies have at most %d tokens. Start-up took %.0f s.\n",
		*dtype, *maxTokens, time.Since(start).Seconds())
	if *small {
		r.out.printf(t, "\n**With -small the drafter is as slow as its target, so these figures only try out the run.**\n")
	}
	return r
}

func (r *rig) viaGateway() route { return route{"draftgate", r.gateway.URL} }

// ask sends a prompt and records the result. A failed request fails the test.
func (r *rig) ask(t *testing.T, stage string, via route, p prompt, maxTokens int) result {
	return r.out.record(t, stage, send(t.Context(), via, p, chatRequest(p, maxTokens)))
}

// onBothServers uses the servers at the same time, as they slow each other through
// the memory that they share.
func (r *rig) onBothServers(t *testing.T, use func(*vllmServer)) {
	var wg sync.WaitGroup
	wg.Go(func() { use(r.speed) })
	wg.Go(func() { use(r.baseline) })
	wg.Wait()
	stopIfFailed(t)
}

func stopIfFailed(t *testing.T) {
	if t.Failed() {
		t.FailNow()
	}
}
