package plan

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/draftgate/draftgate/profiles"
	"github.com/draftgate/draftgate/router"
)

// A tally sums replies.
type tally struct{ replies, prompt, cached, output, steps, drafted float64 }

func tallyOf(c *router.CategoryStatus) tally {
	return tally{
		float64(c.Samples), float64(c.PromptTokens), float64(c.CachedTokens),
		float64(c.OutputTokens), float64(c.Steps), float64(c.Drafted),
	}
}

func (t tally) plus(o tally, times float64) tally {
	return tally{
		t.replies + times*o.replies, t.prompt + times*o.prompt, t.cached + times*o.cached,
		t.output + times*o.output, t.steps + times*o.steps, t.drafted + times*o.drafted,
	}
}

// follows reports whether more replies could have made t of an earlier tally.
func (t tally) follows(earlier tally) bool {
	d := t.plus(earlier, -1)
	return d.replies > 0 && min(d.prompt, d.cached, d.steps, d.drafted, d.output-d.replies) >= 0
}

func (t tally) tokensPerStep() float64 { return (t.output - t.replies) / t.steps }

// A ledger holds tallies by pool and category.
type ledger map[string][profiles.NumCategories]tally

func (l ledger) minus(earlier ledger) ledger {
	rest := ledger{}
	for pool, row := range l {
		for c, t := range earlier[pool] {
			row[c] = row[c].plus(t, -1)
		}
		rest[pool] = row
	}
	return rest
}

func (l ledger) pool(name string) (sum tally) {
	for _, t := range l[name] {
		sum = sum.plus(t, 1)
	}
	return sum
}

// category sums whole numbers, so the map's order doesn't show in the result.
func (l ledger) category(c int) (sum tally) {
	for _, row := range l {
		sum = sum.plus(row[c], 1)
	}
	return sum
}

// A mark is the totals at a time.
type mark struct {
	at      time.Time
	replies float64
	totals  ledger
}

// A history remembers the traffic since it last changed in kind. Steady traffic
// so gives a long window, which tells close mixes apart, and a shift or a
// collapse a short one, which follows it at once.
type history struct {
	last  ledger // the router's counts, which a reload may reset
	now   mark
	marks []mark // the first is the window's start
}

const (
	markEvery  = 4 // replies
	maxMarks   = 48
	maxReplies = 6000
	// A reply's acceptance lies about this far from the traffic's mean.
	acceptanceSpread = 0.22
	// changeScore is high because every mark is tested at every plan.
	changeScore = 4.5
)

func (h *history) add(now time.Time, status *router.ModelStatus) {
	first := h.last == nil
	if first {
		h.now.totals = ledger{}
	}
	counts := ledger{}
	for _, pool := range status.Pools {
		var row [profiles.NumCategories]tally
		totals := h.now.totals[pool.Name]
		for i := range pool.Categories {
			c := pool.Categories[i].Category
			row[c] = tallyOf(&pool.Categories[i])
			// Counts that are new to us, reset, or another replica's came at no known time.
			if before, known := h.last[pool.Name]; known && row[c].follows(before[c]) {
				totals[c] = totals[c].plus(row[c], 1).plus(before[c], -1)
				h.now.replies += row[c].replies - before[c].replies
			}
		}
		counts[pool.Name], h.now.totals[pool.Name] = row, totals
	}
	h.last, h.now.at = counts, now
	if first || h.now.replies >= h.marks[len(h.marks)-1].replies+markEvery {
		h.mark()
	}
}

func (h *history) mark() {
	h.marks = append(h.marks, mark{h.now.at, h.now.replies, maps.Clone(h.now.totals)})
	if len(h.marks) <= maxMarks {
		return
	}
	// Drop the mark that adds the least: old ones may lie further apart.
	drop, least := 0, math.Inf(1)
	for i := 1; i < len(h.marks)-1; i++ {
		gap := (h.marks[i+1].replies - h.marks[i-1].replies) / (h.now.replies - h.marks[i].replies + 1)
		if gap < least {
			drop, least = i, gap
		}
	}
	h.marks = slices.Delete(h.marks, drop, drop+1)
}

// restart forgets the traffic so far.
func (h *history) restart() {
	h.marks = nil
	h.mark()
}

func (h *history) window() ledger     { return h.now.totals.minus(h.marks[0].totals) }
func (h *history) replies() float64   { return h.now.replies - h.marks[0].replies }
func (h *history) age() time.Duration { return h.now.at.Sub(h.marks[0].at) }

// rate returns the requests a second over the latest span, or over a longer one
// if that holds too few to tell.
func (h *history) rate(span time.Duration) float64 {
	const enough = 1000
	from := h.marks[0]
	for _, m := range h.marks {
		if h.now.at.Sub(m.at) >= span && h.now.replies-m.replies >= enough {
			from = m
		}
	}
	return (h.now.replies - from.replies) / max(h.now.at.Sub(from.at).Seconds(), 1e-3)
}

// trim drops the traffic from before a change in its acceptance or its
// categories, and returns it, or nil if there was no change. It keeps at least
// keep of steady traffic.
func (h *history) trim(pools []Profile, keep time.Duration) (dropped ledger) {
	for len(h.marks) > 1 && h.now.replies-h.marks[1].replies > maxReplies && h.now.at.Sub(h.marks[1].at) > keep {
		h.marks = h.marks[1:]
	}
	usual := draftingOf(h.window(), pools)
	cut, highest := 0, changeScore
	for i := 1; i < len(h.marks); i++ {
		earlier, later := h.marks[i].totals.minus(h.marks[0].totals), h.now.totals.minus(h.marks[i].totals)
		before, n := meanAcceptance(earlier, pools, &usual)
		after, m := meanAcceptance(later, pools, &usual)
		score := shareScore(earlier, later)
		if n > 0 && m > 0 {
			score = max(score, math.Abs(after-before)/acceptanceSpread/math.Sqrt(1/n+1/m))
		}
		if score > highest {
			cut, highest, dropped = i, score, earlier
		}
	}
	h.marks = h.marks[cut:]
	return dropped
}

// shareScore says how far the categories' shares differ, on the scale of
// changeScore. It sees a shift even while nothing drafts. A slight drift
// doesn't count, however many requests show it.
func shareScore(a, b ledger) float64 {
	var inA, inB [profiles.NumCategories]float64
	n, m := 0.0, 0.0
	for c := range inA {
		inA[c], inB[c] = a.category(c).replies, b.category(c).replies
		n, m = n+inA[c], m+inB[c]
	}
	if n == 0 || m == 0 {
		return 0
	}
	distance := 0.0 // the share of the traffic that changed category
	for c := range inA {
		distance += math.Abs(inA[c]/n-inB[c]/m) / 2
	}
	const slight = 0.2
	return max(distance-slight, 0) / math.Sqrt(1/n+1/m) * 1.25
}

// drafting is the per-token acceptance of each category, and the replies behind it.
type drafting [profiles.NumCategories]struct{ a, replies float64 }

func draftingOf(l ledger, pools []Profile) (d drafting) {
	for i := range pools {
		for c, t := range l[pools[i].Name] {
			if t.drafted > 0 && t.steps > 0 && pools[i].Depth > 0 {
				d[c].replies += t.replies
				d[c].a += (profiles.TokenAcceptance(t.tokensPerStep(), pools[i].Depth) - d[c].a) * t.replies / d[c].replies
			}
		}
	}
	return d
}

// meanAcceptance is over all of a ledger's traffic, wherever it was sent, so
// that a change of mix doesn't pass for a change of traffic. It also returns
// how many drafted replies it is as exact as.
func meanAcceptance(l ledger, pools []Profile, usual *drafting) (mean, replies float64) {
	sum, weight, variance := 0.0, 0.0, 0.0
	for c, d := range draftingOf(l, pools) {
		if d.replies == 0 {
			d = usual[c]
		}
		if n := l.category(c).replies; n > 0 && d.replies > 0 {
			sum, weight, variance = sum+n*d.a, weight+n, variance+n*n/min(d.replies, n)
		}
	}
	if weight == 0 {
		return 0, 0
	}
	return sum / weight, weight * weight / variance
}
