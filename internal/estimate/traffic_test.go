package estimate

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/draftgate/draftgate/profiles"
)

// A trafficFeed plays a router whose totals are observed after each reply.
type trafficFeed struct {
	Traffic
	random *rand.Rand
	now    time.Time
	counts Counts
}

func newTrafficFeed(seed uint64) *trafficFeed {
	f := &trafficFeed{
		Traffic: Traffic{Batch: 8, Memory: 2 * time.Hour, RateMemory: 10 * time.Minute},
		random:  rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1e9, 0),
	}
	f.Observe(f.now, f.counts, 0)
	return f
}

// send makes replies at a fixed gap, each of a category drawn from the list.
func (f *trafficFeed) send(replies int, gap time.Duration, from ...profiles.Category) {
	for range replies {
		c := &f.counts[from[f.random.IntN(len(from))]]
		c.Replies, c.Prompt, c.Output = c.Replies+1, c.Prompt+500, c.Output+100
		f.now = f.now.Add(gap)
		f.Observe(f.now, f.counts, 0)
	}
}

func TestTrafficFindsAShiftAndNothingElse(t *testing.T) {
	for seed := range uint64(20) {
		f := newTrafficFeed(seed)
		f.send(10_000, time.Second, 0, 0, 0, 0, 0, 1, 1, 1, 2, 3)
		if !f.Shifted.IsZero() {
			t.Fatalf("seed %d: steady traffic shifted at %s", seed, f.Shifted)
		}
		f.send(80, time.Second, 2, 3)
		if share := (f.Recent[2].Replies + f.Recent[3].Replies) / f.Recent.Replies(); f.Shifted.IsZero() || share < 0.75 {
			t.Errorf("seed %d: after a shift, Shifted is %s and the new categories have %.2f", seed, f.Shifted, share)
		}
	}
}

func TestTrafficFollowsTheRate(t *testing.T) {
	f := newTrafficFeed(1)
	for _, gap := range []time.Duration{time.Second, time.Second / 2, time.Minute} {
		f.send(6000, gap, profiles.Code)
		if got := f.Rate() * gap.Seconds(); math.Abs(got-1) > 0.02 {
			t.Errorf("with a reply every %s the rate is %v", gap, f.Rate())
		}
	}
	if c := f.Recent.Classes(); len(c) != 1 || c[0].Share != 1 || math.Round(c[0].Prompt) != 500 || math.Round(c[0].Output) != 100 {
		t.Errorf("the classes are %+v", c)
	}
}

func TestAFallbackChangesTrafficAndKeepsItsShares(t *testing.T) {
	f := newTrafficFeed(1)
	f.send(100, time.Second, profiles.Code)
	for _, fallbacks := range []int{1, 0} {
		f.now = f.now.Add(time.Second)
		if f.Observe(f.now, f.counts, fallbacks); !f.Changed.Equal(f.now) || !f.Shifted.IsZero() || f.Recent.Replies() < 90 {
			t.Errorf("with %d fallbacks: %+v", fallbacks, f.Traffic)
		}
	}
}

// After Redis returns, another replica's counts may replace ours: more replies,
// and yet fewer tokens.
func TestReplacedCountsAreNotTraffic(t *testing.T) {
	traffic := Traffic{Batch: 8, Memory: time.Hour, RateMemory: time.Hour}
	for i, totals := range []Counts{
		{{Replies: 300, Prompt: 3_000_000, Output: 3000}},
		{{Replies: 330, Prompt: 2_000_000, Output: 3300}},
		{{Replies: 340, Prompt: 2_001_000, Output: 3400}},
	} {
		traffic.Observe(time.Unix(int64(i), 0), totals, 0)
	}
	if want := (Counts{{Replies: 10, Prompt: 1000, Output: 100}}); traffic.Recent != want || traffic.Rate() != 10 {
		t.Errorf("the traffic is %+v at %v a second, want %+v at 10", traffic.Recent, traffic.Rate(), want)
	}
}
