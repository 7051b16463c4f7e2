package router

import (
	"errors"
	"strings"
	"testing"
	"time"
)

func (r *rig) reside(id string, s Residency) { r.take(r.SetResidency(r.now, id, s)) }

func TestRequestsWaitForAnUnloadedBackend(t *testing.T) {
	r := newRig(t, testPlan(fast("a")))
	r.reside("a", Residency{State: Unloaded, LoadTime: time.Second})
	began := r.now
	first := r.submit(code())
	r.now = r.now.Add(time.Second)
	second := r.submit(code())
	if d := r.Demand(r.now, "a"); d.Waiting != 2 || !d.Since.Equal(began) || d.Work == 0 || !r.Ready() || !r.DemandChanged() || r.DemandChanged() {
		t.Errorf("the demand is %+v", d)
	}

	r.reside("a", Residency{State: Up})
	r.AddLoadTime("a", 3*time.Second)
	if d := r.Demand(r.now, "a"); r.granted[first].Lease == nil || d.Running != 1 || d.Waiting != 1 || d.LoadTime != 3*time.Second {
		t.Errorf("after the load, the demand is %+v", d)
	}
	r.reside("a", Residency{State: Down, Refusal: "it is too large"})
	if err := r.granted[second].Err; !errors.Is(err, ErrNoBackend) || !strings.HasSuffix(err.Error(), ": it is too large") {
		t.Errorf("got %v", err)
	}
}

func TestAQueueIsNoReasonToSwapProfilesOnOneDevice(t *testing.T) {
	for device, want := range map[string]bool{"one": false, "another": true} {
		plan := testPlan(fast("a"), steady("b"))
		plan.Models[0].Pools[0].Backends[0].Device, plan.Models[0].Pools[1].Backends[0].Device = "one", device
		r := newRig(t, plan)
		r.run(20, code())
		r.reside("b", Residency{State: Unloaded, LoadTime: 2 * time.Second})
		for range 30 {
			r.submit(code())
		}
		if waiting := r.Demand(r.now, "b").Waiting; (waiting > 0) != want {
			t.Errorf("%d wait for an unloaded backend on %s device", waiting, device)
		}
	}
}

func TestTheDemandKnowsWhatTheCacheSaves(t *testing.T) {
	r := newRig(t, testPlan(fast("a")))
	r.reside("a", Residency{State: Up})
	turn := code()
	turn.PromptTokens, turn.Prefixes = 40_000, []Prefix{{Hash: 1, Tokens: 40_000}}
	r.run(10, turn)
	// The rig reads 4,000 tokens a second.
	if saves := r.Demand(r.now, "a").CacheTime; saves < 7*time.Second || saves > 12*time.Second {
		t.Errorf("got %s, want about 10s", saves)
	}
}

func TestARetryWaitsForABackendThatItsOwnerRestarts(t *testing.T) {
	r := newRig(t, testPlan(fast("a")))
	r.reside("a", Residency{State: Up})
	lease := r.start(code())
	r.observe("a", Report{State: Down})
	ticket, _, err := r.Retry(r.now, lease, Outcome{Fault: FaultUnavailable})
	if r.observe("a", Report{State: Up, Slots: 1}); err != nil || r.granted[ticket].Lease == nil {
		t.Errorf("got %+v, %v", r.granted[ticket], err)
	}
}
