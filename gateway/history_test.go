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
		if got := stepsOf(&c.outcome, 0); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

// These counts are llama-server's, for a reply of six steps whose last draft went past its end.
func TestStepsHiddenByTheLastDraft(t *testing.T) {
	outcome := router.Outcome{OutputTokens: 22, Drafted: 18, Accepted: 18}
	for depth, want := range map[int]int{3: 6, 0: 3, 1: 3} { // Depth 1 can't be right.
		if got := stepsOf(&outcome, depth); got != want {
			t.Errorf("at a fixed depth of %d: got %d steps, want %d", depth, got, want)
		}
	}
}
