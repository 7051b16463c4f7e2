package router

import "testing"

func TestARetryWaitsHoweverACrashIsNoticed(t *testing.T) {
	broke := Outcome{Fault: FaultBackend, Disconnected: true}
	for name, test := range map[string]struct {
		owner   State // what the backend's owner says when the request fails
		outcome Outcome
		retried bool
	}{
		"before the owner has noticed":  {Up, broke, true},
		"after the owner has noticed":   {Unloaded, broke, true},
		"before the request was sent":   {Unloaded, Outcome{Fault: FaultUnavailable}, true},
		"an error from a live process":  {Up, Outcome{Fault: FaultBackend}, false},
		"a backend that nobody revives": {"", broke, false},
	} {
		r := newRig(t, testPlan(fast("a")))
		lease := r.start(code())
		r.reside("a", Residency{State: test.owner})
		ticket, grants, err := r.Retry(r.now, lease, test.outcome)
		r.take(grants)
		r.reside("a", Residency{State: Up})
		if retried := err == nil && r.granted[ticket].Lease != nil; retried != test.retried {
			t.Errorf("%s: got %+v, %v", name, r.granted[ticket], err)
		}
	}
}
