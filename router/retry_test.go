package router

import (
	"errors"
	"slices"
	"testing"
	"time"
)

// fail ends every attempt of a request with an outcome, and lists where they went.
func (r *rig) fail(req Request, outcome Outcome) (backends []string) {
	r.t.Helper()
	for lease := r.start(req); ; {
		backends = append(backends, lease.Backend)
		ticket, grants, err := r.Retry(r.now, lease, outcome)
		r.take(grants)
		if errors.Is(err, ErrNoRetry) {
			return backends
		}
		if lease = r.granted[ticket].Lease; lease.Reason != ReasonFailover {
			r.t.Fatalf("reason %s", lease.Reason)
		}
	}
}

func TestRetryDependsOnTheFault(t *testing.T) {
	for fault, attempts := range map[Fault]int{
		FaultCanceled: 1, FaultRequest: 1, FaultBackend: 2, FaultUnavailable: maxAttempts, FaultUnsupported: maxAttempts,
	} {
		r := newRig(t, testPlan(fast("a", "b", "c", "d", "e", "f")))
		tried := r.fail(code(), Outcome{Fault: fault})
		slices.Sort(tried)
		if len(slices.Compact(tried)) != attempts {
			t.Errorf("%s: tried %v, want %d backends", fault, tried, attempts)
		}
	}
}

func TestContextErrorIsRetriedOnlyOnALargerBackend(t *testing.T) {
	r := newRig(t, testPlan(fast("f1", "f2"), plain("p")))
	for id, size := range map[string]int{"f1": 1000, "f2": 1000, "p": 4000} {
		r.observe(id, Report{State: Up, Context: size})
	}
	if tried := r.fail(code(), Outcome{Fault: FaultContext}); len(tried) != 2 || tried[1] != "p" {
		t.Errorf("tried %v", tried)
	}
	if tried := r.fail(code(), Outcome{Fault: FaultContext, NeedContext: 9000}); len(tried) != 1 {
		t.Errorf("a prompt that fits nowhere went to %v", tried)
	}
}

func TestKillerRequestIsTriedOnABaselineAndThenRemembered(t *testing.T) {
	r := newRig(t, testPlan(fast("f1", "f2"), steady("s"), plain("p")))
	killer := Request{Model: "m", Features: Tools, Digest: 9}
	if tried := r.fail(killer, Outcome{Fault: FaultBackend}); len(tried) != 2 || tried[1] != "p" {
		t.Errorf("tried %v", tried)
	}
	if tried := r.fail(killer, Outcome{Fault: FaultBackend}); len(tried) != 1 {
		t.Errorf("the second time it went to %v", tried)
	}
	if again, other := r.start(killer), r.start(code()); !r.Suspect(r.now, again) || r.Suspect(r.now, other) {
		t.Error("want only the repeated request to be suspect")
	}
}

func TestRetryBudgetLimitsAStormButNotAFailover(t *testing.T) {
	r := newRig(t, testPlan(fast("a", "b", "c")))
	hits := 0
	for range 100 {
		hits += len(r.fail(code(), Outcome{Fault: FaultUnavailable}))
	}
	if hits > 135 {
		t.Errorf("100 requests made %d attempts", hits)
	}

	r = newRig(t, testPlan(fast("a")))
	r.observe("a", Report{State: Up})
	var doomed []*Lease
	for range 100 {
		doomed = append(doomed, r.start(code()))
	}
	r.setPlan(testPlan(fast("a", "b")))
	r.observe("b", Report{State: Up})
	for _, lease := range doomed {
		if _, _, err := r.Retry(r.now, lease, Outcome{Fault: FaultBackend}); err != nil {
			t.Fatalf("a request wasn't moved to the healthy backend: %v", err)
		}
	}
}

func TestPreferredBackendThatNeverAnswersComesUnderSuspicion(t *testing.T) {
	plan := testPlan(fast("f"), plain("p"))
	plan.Rules = []Rule{{Prefer: "fast"}}
	r := newRig(t, plan)
	for range 4 {
		switch lease := r.start(code()); {
		case lease.Backend == "p":
			r.complete(lease)
		case lease.StreamPatience > 0:
			return
		default:
			r.now = r.now.Add(time.Minute)
			r.end(lease, Outcome{Fault: FaultCanceled})
		}
	}
	t.Error("its silence would never count against it")
}
