package admin

import (
	"strings"
	"testing"

	"github.com/draftgate/draftgate/internal/autopilot"
	"github.com/draftgate/draftgate/internal/fleet"
	"github.com/draftgate/draftgate/internal/plan"
	"github.com/draftgate/draftgate/router"
)

func TestAPlanForOtherBackendsIsWithdrawn(t *testing.T) {
	advice := &plan.Advice{Summary: "keep the mix", Profiles: []plan.Share{{Today: 1}, {Today: 1}}}
	in := func(id string, state router.State) router.BackendStatus {
		return router.BackendStatus{ID: id, State: state}
	}
	for name, c := range map[string]struct {
		besideA   []router.BackendStatus
		switching *fleet.Record
		want      string
	}{
		"as planned":         {besideA: []router.BackendStatus{in("b", router.Up)}, want: advice.String()},
		"pools share one":    {besideA: []router.BackendStatus{in("a", router.Up), in("b", router.Up)}, want: advice.String()},
		"one is switching":   {besideA: []router.BackendStatus{in("b", router.Loading)}, switching: &fleet.Record{Model: "m"}, want: advice.String()},
		"one has died":       {besideA: []router.BackendStatus{in("b", router.Down)}, want: "out of date. It was made for 2 backends, and 1 can serve now."},
		"one has been added": {besideA: []router.BackendStatus{in("b", router.Up), in("c", router.Up)}, want: "out of date. It was made for 2 backends, and 3 can serve now."},
	} {
		pools := []router.PoolStatus{{Backends: []router.BackendStatus{in("a", router.Up)}}, {Backends: c.besideA}}
		status := Status{
			Status:    router.Status{Models: []router.ModelStatus{{Name: "m", Pools: pools}}},
			Autopilot: autopilot.Status{Plans: []autopilot.Plan{{Model: "m", Advice: advice}}, Switching: c.switching},
		}
		var out strings.Builder
		if err := status.WriteTable(&out); err != nil || !strings.Contains(out.String(), "Plan for m: "+c.want+"\n") {
			t.Errorf("%s: want %q, got %v and:\n%s", name, c.want, err, &out)
		}
	}
}
