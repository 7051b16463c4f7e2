package estimate

import "testing"

// These counts would also fit a shallower depth whose last draft went past the reply's end.
// But an engine that counts its own steps hides none.
func TestCountedStepsGiveTheDepthAtOnce(t *testing.T) {
	for _, c := range []struct{ depth, steps int }{{5, 12}, {4, 9}, {16, 8}} {
		var history draftHistory
		history.add(&Reply{Drafted: c.depth * c.steps, Steps: c.steps}, c.steps)
		if got := history.deepest(); got != c.depth {
			t.Errorf("%d steps at depth %d: got depth %d", c.steps, c.depth, got)
		}
	}
}
