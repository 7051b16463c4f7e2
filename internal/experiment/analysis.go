package experiment

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/draftgate/draftgate/internal/history"
)

// maxRounds bounds the memory of a comparison. Beyond it, neighbouring rounds are merged.
const maxRounds = 2048

// An Analysis compares the sides of the experiments in a history. It takes records in any
// order, and keeps sums for each round rather than the records. The zero Analysis is empty.
type Analysis struct {
	comparisons map[subject]*comparison
}

// Rounds with different shares aren't joined, since a busy day at one share would weigh more
// on one side than on the other.
type subject struct {
	model, against string
	share          float64
}

// A comparison is all that is kept of one experiment on one model.
type comparison struct {
	from, to time.Time
	sides    [2]totals
	// rounds are by their start, less its lowest mergedBits bits.
	rounds     map[int64]*round
	mergedBits int
}

// totals are of one side's requests. But for Side, they cover those that don't count too.
type totals struct {
	Side
	requests     int
	seconds      float64
	blockSeconds float64 // the sum of the lengths of the requests' blocks
}

// A round has a block for each side.
type round [2]block

// A block sums the requests that count.
type block struct {
	sums
	steps []stepTimes
}

// Add takes a record, which need not be from an experiment.
func (a *Analysis) Add(r *history.Record) {
	if r.Experiment.Against == "" || r.ClientsFault() {
		return
	}
	key := subject{r.Model, r.Experiment.Against, r.Experiment.Share}
	c := a.comparisons[key]
	if c == nil {
		if a.comparisons == nil {
			a.comparisons = map[subject]*comparison{}
		}
		c = &comparison{from: r.Time, to: r.Time, rounds: map[int64]*round{}}
		a.comparisons[key] = c
	}
	if r.Time.Before(c.from) {
		c.from = r.Time
	}
	if r.Time.After(c.to) {
		c.to = r.Time
	}
	c.sides[sideOf(r)].add(r)
	if !r.Experiment.Settling {
		c.roundAt(r.Experiment.Round)[sideOf(r)].add(r)
	}
}

// Results returns one for each model, control and share: by model, and the latest first.
func (a *Analysis) Results() (results []Result) {
	for key, c := range a.comparisons {
		results = append(results, c.result(key))
	}
	slices.SortFunc(results, func(a, b Result) int {
		return cmp.Or(cmp.Compare(a.Model, b.Model), b.To.Compare(a.To), cmp.Compare(a.Against, b.Against), cmp.Compare(a.Share, b.Share))
	})
	return results
}

func (t *totals) add(r *history.Record) {
	t.requests++
	t.seconds += r.TotalSeconds
	t.blockSeconds += r.Experiment.Seconds
	switch {
	case r.Experiment.Settling:
		t.Settling++
		return
	case r.Outcome == history.OK:
		t.Answered++
	case r.Failed():
		t.Failed++
	default:
		t.Canceled++
	}
	if r.Experiment.Strayed {
		t.Strayed++
	}
	t.InputTokens += int64(r.InputTokens)
	t.RereadTokens += int64(r.RereadTokens)
	t.OutputTokens += int64(r.OutputTokens)
}

func (b *block) add(r *history.Record) {
	b.sums.add(r)
	if times, ok := stepTimesOf(r); ok {
		b.addSteps(times)
	}
}

// roundAt returns the round that began at a Unix time.
func (c *comparison) roundAt(start int64) *round {
	for c.rounds[start>>c.mergedBits] == nil {
		if len(c.rounds) < maxRounds {
			c.rounds[start>>c.mergedBits] = &round{}
		} else {
			c.mergeNeighbours()
		}
	}
	return c.rounds[start>>c.mergedBits]
}

func (c *comparison) mergeNeighbours() {
	merged := map[int64]*round{}
	for key, r := range c.rounds {
		into := merged[key>>1]
		if into == nil {
			merged[key>>1] = r
			continue
		}
		for side := range r {
			into[side].sums = into[side].plus(1, &r[side].sums)
			for _, times := range r[side].steps {
				into[side].addSteps(times)
			}
		}
	}
	c.rounds = merged
	c.mergedBits++
}

// inOrder returns the rounds by time, so that equal records give equal sums.
func (c *comparison) inOrder() (rounds []*round) {
	for _, key := range slices.Sorted(maps.Keys(c.rounds)) {
		rounds = append(rounds, c.rounds[key])
	}
	return rounds
}

// effectiveRounds returns the number of equal rounds that would say as much as these do, on
// the side that has fewer. A burst in one block isn't worth more than one block.
func effectiveRounds(rounds []*round) float64 {
	least := math.Inf(1)
	for side := range 2 {
		var sum, squares float64
		for _, r := range rounds {
			sum, squares = sum+r[side].answered, squares+r[side].answered*r[side].answered
		}
		least = min(least, sum*sum/max(squares, 1))
	}
	return least
}
