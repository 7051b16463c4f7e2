package router

import (
	"testing"
	"time"

	"github.com/draftgate/draftgate/profiles"
)

func controlled(req Request, control string) Request {
	req.Control = control
	return req
}

func TestLeastConnectionsTakesEqualBackendsByTurns(t *testing.T) {
	r := newRig(t, testPlan(fast("a"), plain("b")))
	r.plan.Rules = []Rule{{Prefer: "fast"}}
	r.run(30, code())
	for _, want := range []string{"a", "b", "a", "b"} {
		req := controlled(code(), LeastConnections)
		if e, _ := r.Explain(r.now, req); e.Backend != want || e.Reason != ReasonControl {
			t.Errorf("explained %+v, want %s", e, want)
		}
		r.want(r.serve(req), want, ReasonControl)
	}
}

func TestControlledRequestWaitsForItsBackendInOrder(t *testing.T) {
	r := newRig(t, testPlan(fast("a"), plain("b")))
	long, short := controlled(code(), LeastConnections), controlled(code(), LeastConnections)
	long.PromptTokens, short.MaxOutput = 50_000, 1
	onA, onB := r.start(long), r.start(long)
	forB, forA, lastForA := r.submit(long), r.submit(long), r.submit(short)
	r.setPlan(testPlan(fast("a"), plain("b"))) // A reload changes no choice.

	r.complete(onB)
	r.want(r.granted[forB].Lease, "b", ReasonControl)
	r.complete(r.granted[forB].Lease)
	r.take(r.Tick(r.now.Add(time.Minute)))
	if r.granted[forA].Lease != nil || r.granted[lastForA].Lease != nil {
		t.Fatal("a request changed to the idle backend, which nginx can't do")
	}
	r.complete(onA)
	r.want(r.granted[forA].Lease, "a", ReasonControl)

	// But no request is lost to a backend that goes down.
	r.observe("a", Report{State: Down})
	r.want(r.granted[lastForA].Lease, "b", ReasonControl)
}

func TestControlKeepsToPinsAndOnlyRules(t *testing.T) {
	for _, control := range []string{LeastConnections, "steady"} {
		plan := testPlan(fast("a"), steady("b"), plain("c"))
		plan.Rules = []Rule{{Categories: []profiles.Category{profiles.Math}, Only: "plain"}}
		r := newRig(t, plan)
		logprobs, stored := code(), code()
		logprobs.Features, stored.Backend = Logprobs, "a"
		for range 4 {
			r.want(r.serve(controlled(pinned(code(), "fast"), control)), "a", ReasonPinned)
			r.want(r.serve(controlled(request(profiles.Math), control)), "c", ReasonRule)
			r.want(r.serve(controlled(logprobs, control)), "c", ReasonControl)
			r.want(r.serve(controlled(pinned(logprobs, "fast"), control)), "a", ReasonPinned)
			r.want(r.serve(controlled(stored, control)), "a", ReasonAffinity)
		}
	}
}

func TestPoolAsControl(t *testing.T) {
	r := newRig(t, testPlan(fast("a"), plain("b")))
	req := controlled(code(), "plain")
	first := r.start(req)
	r.want(first, "b", ReasonControl)
	second := r.submit(req)
	if first.Strayed || r.granted[second].Lease != nil {
		t.Fatal("a full pool overflowed")
	}
	r.observe("b", Report{State: Down})
	if lease := r.granted[second].Lease; lease == nil || lease.Backend != "a" || !lease.Strayed {
		t.Fatalf("with the pool down, got %+v", lease)
	}
}

func TestControlLoadsNoPoolInPlaceOfOneThatServes(t *testing.T) {
	plan := testPlan(fast("a"), plain("b"))
	for _, p := range plan.Models[0].Pools {
		p.Backends[0].Device = "gpu"
	}
	r := newRig(t, plan)
	r.take(r.SetResidency(r.now, "b", Residency{State: Unloaded, LoadTime: time.Minute}))
	if lease := r.serve(controlled(code(), "plain")); !lease.Strayed {
		t.Errorf("got %+v", lease)
	}
	r.want(r.serve(controlled(code(), LeastConnections)), "a", ReasonControl)

	r.take(r.SetResidency(r.now, "a", Residency{State: Unloaded, LoadTime: time.Second}))
	r.submit(controlled(code(), "plain"))
	r.submit(controlled(code(), LeastConnections))
	if a, b := r.Demand(r.now, "a"), r.Demand(r.now, "b"); a.Waiting != 0 || b.Waiting != 2 {
		t.Errorf("with nothing loaded, %d wait for a and %d for b", a.Waiting, b.Waiting)
	}
}

func TestControlHasAModelLoadedOnAnIdleDevice(t *testing.T) {
	r := newRig(t, testPlan(fast("a"), plain("b")))
	r.take(r.SetResidency(r.now, "b", Residency{State: Unloaded, LoadTime: time.Minute}))
	for range 4 {
		r.submit(controlled(code(), LeastConnections))
	}
	if b := r.Demand(r.now, "b"); b.Waiting != 2 {
		t.Errorf("%d wait for b", b.Waiting)
	}
}

func TestControlIsNotHamperedByTheGatewaysLimits(t *testing.T) {
	r := newRig(t, testPlan(fast("a"), plain("b")))
	r.observe("a", Report{State: Up, Slots: 3})
	limited := controlled(pinned(code(), "fast"), LeastConnections)
	limited.Key, limited.MaxConcurrent = "one", 1
	for range 10 {
		r.submit(limited)
	}
	r.want(r.start(controlled(code(), LeastConnections)), "b", ReasonControl)
	r.want(r.start(controlled(code(), LeastConnections)), "a", ReasonControl)

	plan := testPlan(fast("a"), plain("b"))
	plan.MaxWaiting = 0
	r.setPlan(plan)
	if lease := r.start(controlled(code(), LeastConnections)); lease.Backend != "a" || !lease.Strayed {
		t.Errorf("with a full queue and a free slot, got %+v", lease)
	}
}

func TestRetryIsNotTiedToTheControlsChoice(t *testing.T) {
	r := newRig(t, testPlan(plain("a"), fast("b")))
	r.run(30, code())
	r.take(r.SetResidency(r.now, "a", Residency{State: Up})) // A retry doesn't rule it out, as it may come back.
	ticket, grants, err := r.Retry(r.now, r.start(controlled(code(), "plain")), Outcome{Fault: FaultUnavailable, Disconnected: true})
	if r.take(grants); err != nil {
		t.Fatal(err)
	}
	r.want(r.granted[ticket].Lease, "b", ReasonFailover)
}
