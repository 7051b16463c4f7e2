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
	parts     = flag.String("parts", allParts, "the parts to run")
	seed      = flag.Uint64("seed", 1, "of the schedule")
	blocks    = flag.Int("blocks", 0, "blocks of requests, half of them through each proxy")
	load      = flag.Float64("load", 0.5, "the arrival rate, as a share of the servers' measured capacity")
	maxTokens = flag.Int("max-tokens", 24, "the limit on each reply")
	dtype     = flag.String("dtype", defaultDtype(), "the type that vLLM computes in")
	small     = flag.Bool("small", false, "serve the drafter as the target too")

	experimentRounds = flag.Int("experiment", 0, "rounds of the gateway's own experiment, after each measurement of latency")
)

const allParts = "load,one-client,sampling,fallback"

// A part is one section of the report. One that measures latency starts a cold
// gateway, and the others go on with the latest, and with what it has learned.
type part struct {
	name            string
	run             func(*rig, *testing.T)
	measuresLatency bool
}

// A rig is the two vLLM servers and the gateway in front of them.
type rig struct {
	speed, baseline *vllmServer
	capacity        float64 // of the two together, in requests a second
	gateway         *harness.Gateway
	gatewayStarted  time.Time
	prompts         []prompt
	out             *output
}

func TestVLLM(t *testing.T) {
	if *binary == "" {
		t.Skip("a measurement on real models, which CI doesn't download; run e2e/realmodel/run")
	}
	// Fallback is last because the speed server that it restarts ends with it.
	all := []part{
		{name: "load", run: (*rig).measureUnderLoad, measuresLatency: true},
		{name: "one-client", run: (*rig).measureOneClient, measuresLatency: true},
		{name: "sampling", run: (*rig).checkSamplingFields},
		{name: "fallback", run: (*rig).measureFallback},
	}
	chosen := strings.Split(*parts, ",")
	for _, name := range chosen {
		if !slices.ContainsFunc(all, func(p part) bool { return p.name == name }) {
			t.Fatalf("no part is named %q; -parts takes any of %s", name, allParts)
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
	for _, p := range all {
		if !slices.Contains(chosen, p.name) {
			continue
		}
		if p.measuresLatency && r.capacity == 0 {
			r.capacity = r.measureCapacity(t)
		}
		if p.measuresLatency || r.gateway == nil {
			r.startColdGateway(t, p.name)
		}
		t.Run(p.name, func(t *testing.T) {
			defer r.out.keepGatewayState(t, p.name, r.gateway)
			p.run(r, t)
		})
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

	r.out.printf(t, "# draftgate on two vLLM servers\n\nvLLM computes in %s. Replies have at most %d tokens. The seed is %d. Start-up took %.0f s.\n",
		*dtype, *maxTokens, *seed, time.Since(start).Seconds())
	if *small {
		r.out.printf(t, "\n**With -small the drafter is as slow as its target, so these figures only try out the run.**\n")
	}
	return r
}

func (r *rig) startColdGateway(t *testing.T, part string) {
	if r.gateway != nil {
		r.gateway.Kill()
	}
	r.gateway, r.gatewayStarted = startGateway(t, r.speed.url, r.baseline.url), time.Now()
	r.out.keepLog(t, part+"-gateway.log", r.gateway.Process)
}

// sentVia returns the results of a route's requests since the gateway started.
func (r *rig) sentVia(via route) []result {
	return r.out.recorded(func(sent result) bool { return sent.Route == via.name && sent.Sent.After(r.gatewayStarted) })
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
