package router

import (
	"errors"
	"slices"
	"testing"
)

func TestResumeOutlastsTheRetryLimitsAndKeepsToFitBackends(t *testing.T) {
	r := newRig(t, testPlan(fast("a", "b", "c", "d", "e", "f", "g")))
	lease := r.start(code())
	others := r.Alternatives(lease)
	if len(others) != 6 || slices.Contains(others, lease.Backend) {
		t.Fatalf("the alternatives to %s are %v", lease.Backend, others)
	}
	var tried []string
	for {
		ticket, grants, err := r.Resume(r.now, lease, Outcome{Fault: FaultBackend}, Remainder{Prompt: 100, Skip: others[:1]})
		if r.take(grants); errors.Is(err, ErrNoRetry) {
			break
		}
		lease = r.granted[ticket].Lease
		tried = append(tried, lease.Backend)
	}
	if slices.Sort(tried); !slices.Equal(tried, slices.Sorted(slices.Values(others[1:]))) {
		t.Errorf("tried %v, want each of %v once", tried, others[1:])
	}
}
