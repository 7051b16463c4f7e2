package gateway

import (
	"testing"

	"github.com/draftgate/draftgate/router"
)

func TestSteps(t *testing.T) {
	for name, c := range map[string]struct {
		outcome router.Outcome
		want    int
	}{
		"no drafts":              {router.Outcome{OutputTokens: 11}, 10},
		"drafts":                 {router.Outcome{OutputTokens: 11, Drafted: 8, Accepted: 6}, 4},
		"the engine's own count": {router.Outcome{OutputTokens: 11, Drafted: 8, Accepted: 6, Steps: 5}, 5},
		"uncounted drafts":       {router.Outcome{OutputTokens: 11, Uncounted: true}, 0},
		"more accepted than all": {router.Outcome{OutputTokens: 11, Drafted: 30, Accepted: 20}, 0},
		"more steps than tokens": {router.Outcome{OutputTokens: 11, Steps: 50}, 0},
	} {
		if got := stepsOf(&c.outcome); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
