package plan_test

import (
	"strings"
	"testing"

	"github.com/draftgate/draftgate/internal/plan"
	"github.com/draftgate/draftgate/router"
)

func TestFromStatus(t *testing.T) {
	r := newRig(t, "deep", "deep", "plain")
	r.serve()
	status := r.serve()
	status.Pools[0].Expected, status.Pools[1].Expected = nil, nil // as from an older gateway
	for _, test := range []struct {
		recent float64 // tokens per step
		want   string
	}{{2.7, "run 6 on deep"}, {1.1, "run 6 on plain"}} {
		status.Pools[0].Categories[0].TokensPerStep = &test.recent
		m, today, err := plan.FromStatus(plan.Fleet{}, &status)
		if err != nil {
			t.Fatal(err)
		}
		m.SetLoad(0.3, 6)
		if got := m.Report(today, 6).Summary; !strings.Contains(got, test.want) {
			t.Errorf("want %q in:\n%s", test.want, got)
		}
	}
	if _, _, err := plan.FromStatus(plan.Fleet{}, &router.ModelStatus{}); err == nil {
		t.Error("planned without a reply")
	}
}
