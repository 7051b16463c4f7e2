package realmodel

import (
	"math"
	"reflect"
	"slices"
	"testing"
	"time"
)

var everySecond = workload{counted: categories / 2, gap: time.Second}

func mustReadPrompts(t *testing.T) []prompt {
	t.Helper()
	prompts, err := readPrompts()
	if err != nil {
		t.Fatal(err)
	}
	return prompts
}

func TestEveryTwoPairsCountEachCategoryOnce(t *testing.T) {
	for plans := range slices.Chunk(everySecond.planPairs(mustReadPrompts(t), 30, 1), 2) {
		var counted []string
		for _, plan := range plans {
			for i, a := range plan.arrivals {
				if a.counted != (i >= leadIn) || i > 0 && a.at < plan.arrivals[i-1].at {
					t.Errorf("arrival %d is out of place: %+v", i, a)
				}
				if a.counted {
					counted = append(counted, a.prompt.Category)
				}
			}
		}
		slices.Sort(counted)
		if len(counted) != categories || len(slices.Compact(slices.Clone(counted))) != categories {
			t.Errorf("two pairs count %v", counted)
		}
	}
}

func TestScheduleKeepsTheRateAndSharesTheFirstTurn(t *testing.T) {
	const pairs = 2000
	var nginxFirst int
	var gaps []float64
	for _, plan := range everySecond.planPairs(mustReadPrompts(t), pairs, 1) {
		if plan.nginxFirst {
			nginxFirst++
		}
		last := len(plan.arrivals) - 1
		gaps = append(gaps, plan.arrivals[last].at.Seconds()/float64(last))
	}
	if gap := mean(gaps); math.Abs(gap-1) > 0.02 || nginxFirst != pairs/2 {
		t.Errorf("the mean gap is %.3f s, and nginx goes first in %d of %d pairs", gap, nginxFirst, pairs)
	}
}

func TestScheduleFollowsFromItsSeed(t *testing.T) {
	plan := func(seed uint64) []pairPlan { return everySecond.planPairs(mustReadPrompts(t), 8, seed) }
	first, again, other := plan(1), plan(1), plan(2)
	if !reflect.DeepEqual(first, again) {
		t.Error("one seed gave two schedules")
	}
	if reflect.DeepEqual(first, other) {
		t.Error("two seeds gave one schedule")
	}
}
