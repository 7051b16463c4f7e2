package plan

import (
	"testing"
	"time"

	"github.com/draftgate/draftgate/profiles"
	"github.com/draftgate/draftgate/router"
)

// A fall in acceptance is found within a few replies, too few to compare shares.
func TestTellsAShiftFromACollapse(t *testing.T) {
	for after, want := range map[profiles.Category]bool{profiles.Code: false, profiles.Creative: true} {
		p, now := NewPilot(Options{MinDwell: time.Minute}), time.Unix(1e9, 0)
		counts := []router.CategoryStatus{{Category: profiles.Code}, {Category: profiles.Creative}}
		reply := func(category profiles.Category, steps int64) {
			for i := range counts {
				if c := &counts[i]; c.Category == category {
					c.Samples, c.OutputTokens, c.Steps, c.Drafted = c.Samples+1, c.OutputTokens+101, c.Steps+steps, c.Drafted+2*steps
				}
			}
			now = now.Add(5 * time.Second)
			p.Observe(now, Fleet{}, router.ModelStatus{Pools: []router.PoolStatus{{Name: "deep", DraftDepth: new(2), Categories: counts}}})
		}
		for range 200 {
			reply(profiles.Code, 35)
		}
		for range 40 {
			reply(after, 100)
		}
		if p.before == nil || p.shifted() != want {
			t.Errorf("after a change to %s: found is %t and shifted is %t", after, p.before != nil, p.shifted())
		}
	}
}

// After Redis returns, another replica's counts may replace ours: more replies,
// and yet fewer tokens.
func TestReplacedCountsAreNotTraffic(t *testing.T) {
	var h history
	for i, c := range []router.CategoryStatus{
		{Samples: 300, Work: router.Work{PromptTokens: 3_000_000, OutputTokens: 3000}},
		{Samples: 330, Work: router.Work{PromptTokens: 2_000_000, OutputTokens: 3300}},
		{Samples: 340, Work: router.Work{PromptTokens: 2_001_000, OutputTokens: 3400}},
	} {
		h.add(time.Unix(int64(i), 0), &router.ModelStatus{Pools: []router.PoolStatus{{Name: "deep", Categories: []router.CategoryStatus{c}}}})
	}
	if got, want := h.window().pool("deep"), (tally{replies: 10, prompt: 1000, output: 100}); got != want {
		t.Errorf("the traffic is %+v, want %+v", got, want)
	}
}
