package router

import (
	"testing"

	"github.com/draftgate/draftgate/profiles"
)

func TestOneGoodReplyBlamesNoBackend(t *testing.T) {
	r := newRig(t, testPlan(fast("f1", "f2"), plain("p")))
	r.run(40, code())
	on := func(skip string, a float64) {
		req := pinned(code(), "fast")
		req.Skip = []string{skip}
		r.end(r.start(req), reply(2, a))
	}
	on("f2", 0.1)
	on("f2", 0.1)
	on("f1", 0.95) // a prompt filed under the wrong category
	on("f2", 0.1)
	on("f2", 0.1)
	on("f1", 0.1)
	if events := r.Events(); len(events) != 1 || events[0].Backend != "" {
		t.Errorf("want only the category's fallback: %+v", events)
	}
}

func TestFallenBackendInAFallenCategory(t *testing.T) {
	r := newRig(t, testPlan(fast("f1", "f2"), plain("p")))
	r.run(40, code())
	r.acceptance = collapsed(func(l *Lease) bool { return l.Backend == "f1" })
	r.until(10, code(), func() bool { return r.pool("fast").Backends[0].Fallback })
	r.acceptance = func(*Lease) float64 { return 0.1 }
	r.until(10, code(), func() bool { return r.fallen("fast", profiles.Code) })
	r.plan.ProbeInterval = 0
	if probes := 400 - r.run(400, code())["p"]; probes > 400/20 {
		t.Errorf("%d probes in 400 requests, want at most 5%%", probes)
	}

	r.setPlan(testPlan(fast("f1"), plain("p")))
	r.acceptance = healthy
	r.until(60, code(), func() bool { return !r.fallen("fast", profiles.Code) && !r.pool("fast").Backends[0].Fallback })
}

func TestBlamedBackendIsClearedWhenItsCategoryFalls(t *testing.T) {
	r := newRig(t, testPlan(fast("f1", "f2"), plain("p")))
	r.run(40, code())
	r.acceptance = collapsed(func(l *Lease) bool { return l.Backend == "f1" })
	r.until(10, code(), func() bool { return r.pool("fast").Backends[0].Fallback })
	r.Events()
	bad := func(skip string, replies int) {
		req := pinned(code(), "fast")
		req.Skip = []string{skip}
		for range replies {
			r.end(r.start(req), reply(2, 0.1))
		}
	}
	bad("f1", 1)
	bad("f2", 5)
	if r.fallen("fast", profiles.Code) {
		t.Fatal("one odd reply from the healthy backend felled the category")
	}
	bad("f1", 2)
	events := r.Events()
	if len(events) != 2 || events[0].Kind != EventFallback || events[0].Backend != "" ||
		events[1].Kind != EventRecovery || events[1].Backend != "f1" {
		t.Errorf("want f1 cleared and the category fallen: %+v", events)
	}
}
