package estimate

import (
	"cmp"

	"github.com/draftgate/draftgate/profiles"
)

// This file holds what the text decides: how many tokens a step yields. That is
// kept as its inverse, steps per token, which is what time is linear in.
//
// It has levels, each of which refines the one before: the drafter and the category,
// then the request's Variant and Traits, then the conversation's last Turn. A drop in
// acceptance overrides them for the traffic that it explains; see fallback.go.

// yield is the Quantity of steps per token.
var yield = Quantity{Noise: noise, Drift: yieldDrift, Memory: yieldMemory}

// A Tally sums replies' draft figures.
type Tally struct {
	Weight   float64 `json:"weight,omitempty"`
	Steps    float64 `json:"steps,omitempty"` // steps per token, times weight
	A        float64 `json:"a,omitempty"`     // per-token acceptance, times weight
	Drafted  float64 `json:"drafted,omitempty"`
	Accepted float64 `json:"accepted,omitempty"`
	Inferred float64 `json:"inferred,omitempty"` // the part of Drafted that no engine counted
}

// add takes more replies, and lets the earlier ones fade to fit a window.
func (t *Tally) add(o Tally, window float64) {
	keep := fade(o.Weight, window)
	*t = Tally{
		t.Weight*keep + o.Weight, t.Steps*keep + o.Steps, t.A*keep + o.A,
		t.Drafted*keep + o.Drafted, t.Accepted*keep + o.Accepted, t.Inferred*keep + o.Inferred,
	}
}

// StepsPerToken is 1 for no replies.
func (t *Tally) StepsPerToken() float64 { return (t.Steps + tiny) / (t.Weight + tiny) }

// Reported returns accepted / drafted, as engines report it, or zero without drafts.
func (t *Tally) Reported() float64 { return t.Accepted / max(t.Drafted, tiny) }

// MostlyInferred reports whether the figures were worked out from speed alone.
func (t *Tally) MostlyInferred() bool { return t.Inferred > t.Drafted/2 }

// categoryStats is what is known of one category in one pool.
type categoryStats struct {
	steps    Mean   // per token, from this pool's replies outside any drop
	expected belief // that, with what the drafter's other pools and the prior say
	// specific is set once expected rests on this category and not just on others.
	specific bool
	recent   Tally    // the replies behind steps, to show
	mix      traitMix // of those replies
	drop     drop
	totals   Totals
	served   float64 // the Model's rounds at its last reply
}

// Totals sums a category's replies in a pool since the start.
type Totals struct {
	Replies  int64  `json:"replies"`
	Drafted  int64  `json:"drafted"`
	Accepted int64  `json:"accepted"`
	Tokens   Tokens `json:"work,omitzero"`
}

// Tokens is the part of Totals that takes time.
type Tokens struct {
	PromptTokens int64 `json:"prompt_tokens"`
	CachedTokens int64 `json:"cached_tokens"`
	OutputTokens int64 `json:"output_tokens"`
	Steps        int64 `json:"steps"`
}

// Totals returns the sums of a category's replies.
func (p *Pool) Totals(c profiles.Category) Totals { return p.categories[c].totals }

// acceptance returns the per-token acceptance that gives so many steps per token.
// Where the depth varies it is the share of tokens that came from drafts.
func (p *Pool) acceptance(steps float64) float64 {
	if p.irregular {
		return 1 - steps
	}
	return profiles.TokenAcceptance(1/steps, p.workingDepth())
}

// stepsAt is the inverse of acceptance.
func (p *Pool) stepsAt(acceptance float64) float64 {
	if p.irregular {
		return max(1-acceptance, tiny)
	}
	return 1 / profiles.TokensPerStep(acceptance, p.workingDepth())
}

// sharesDrafter reports whether another pool's acceptance predicts this one's.
func (p *Pool) sharesDrafter(other *Pool) bool {
	return p != other && p.Config.Drafter == other.Config.Drafter && !p.irregular && !other.irregular &&
		p.workingDepth() > 0 && other.workingDepth() > 0
}

func (p *Pool) ownBelief(c profiles.Category) (belief, bool) {
	steps := &p.categories[c].steps
	return belief{steps.Value, steps.Variance(yield, p.Model.rounds)}, steps.Weight > 0
}

// refreshYields follows a reply, which bears on all of its pool and all of its category.
func (m *Model) refreshYields(from *Pool, category profiles.Category) {
	for _, p := range m.Pools {
		var overall Average
		for c := range p.categories {
			overall.Add(p.categories[c].steps.Value, p.categories[c].steps.Weight, largestFigure)
		}
		guess := cmp.Or(p.Config.Prior.TokensPerStep, profiles.TokensPerStep(GuessAcceptance, min(p.workingDepth(), GuessDepth+1)))
		for c := range profiles.Category(profiles.NumCategories) {
			if p == from || c == category {
				p.refreshYield(c, overall.Or(1/guess))
			}
		}
	}
}

// refreshYield combines a category's own replies with the best of what else is
// known: another depth of the same drafter, the prior, or the pool's other categories.
func (p *Pool) refreshYield(c profiles.Category, overall float64) {
	stats, prior := &p.categories[c], &p.Config.Prior
	// The pool's categories differ from each other, and each drifts too.
	parent := belief{overall, 2 * square(yieldDrift)}
	if tokens := prior.ByCategory[c]; tokens > 0 {
		parent = belief{1 / tokens, square(yieldDrift)}
	}
	stats.specific = cmp.Or(prior.ByCategory[c], prior.TokensPerStep) > 1
	for _, other := range p.Model.Pools {
		if theirs, ok := other.ownBelief(c); ok && p.sharesDrafter(other) && theirs.variance < parent.variance {
			// One depth predicts another only about as well as one reply does.
			parent = belief{p.stepsAt(other.acceptance(theirs.value)), theirs.variance + stats.steps.replyVariance(yield)}
			stats.specific = true
		}
	}
	stats.expected = parent
	if own, ok := p.ownBelief(c); ok {
		stats.expected, stats.specific = own.and(parent), true
	}
	if p.Depth == 0 {
		stats.expected = belief{1, 0}
	}
}

// stepsIn returns the steps per token of a category's prompts of a length class.
func (s *categoryStats) stepsIn(length int) float64 {
	if s.drop.covers(length) {
		return s.drop.level.StepsPerToken()
	}
	return s.expected.value
}

// TokensPerStep predicts a category's yield in the pool. Until it has served the category
// on a running backend, it follows the drops and recoveries of the pool that served it
// last, if they share a drafter.
func (p *Pool) TokensPerStep(c profiles.Category) float64 {
	latest, unmeasured := p, !p.Usable() || p.categories[c].served <= p.restarted
	for _, other := range p.Model.Pools {
		if unmeasured && p.sharesDrafter(other) && other.categories[c].served > latest.categories[c].served {
			latest = other
		}
	}
	if latest != p && (latest.poolDrop(c).covers(0) || p.poolDrop(c).covers(0)) {
		return 1 / p.stepsAt(latest.acceptance(1/latest.TokensPerStep(c)))
	}
	if d := p.poolDrop(c); d.covers(0) {
		return 1 / d.level.StepsPerToken()
	}
	return 1 / p.categories[c].expected.value
}

// A Turn is how well a conversation's last reply drafted. The zero Turn is unknown.
type Turn struct {
	Pool               *Pool // that served it
	acceptance, weight float64
	epoch              int64
	// Best is the highest per-token acceptance of the conversation's turns so far.
	Best float64
}

// StepsPerToken predicts a request's yield in the pool.
func (p *Pool) StepsPerToken(r *Request) float64 {
	stats, length := &p.categories[r.Category], r.length
	steps := stats.stepsIn(length)
	// A fallback follows the category that the request is filed under, so that the
	// status tells the truth about where traffic goes.
	if !stats.drop.covers(length) {
		var blend Average
		for c, odds := range r.Odds {
			blend.Add(p.categories[c].stepsIn(length), float64(odds), largestFigure)
		}
		steps = blend.Or(steps) * p.variants.factor(r.Variant)
		// A trait's effect may come from other categories, and this one may have no room for it.
		fewest := min(steps, p.stepsAt(1))
		steps = max(steps*p.traits.factor(stats.mix.offsets(r.Traits)), fewest)
	}
	if last := &r.LastTurn; last.Pool != nil && last.epoch == p.Model.epoch && (last.Pool == p || p.sharesDrafter(last.Pool)) {
		steps += (p.stepsAt(last.acceptance) - steps) * last.weight * lastTurnTrust
	}
	return min(steps, 1)
}

// StepsPerToken corrects the pool's figure for a request where this backend differs.
func (b *Backend) StepsPerToken(r *Request, pools float64) float64 { return b.stepsIn(r.length, pools) }

func (b *Backend) stepsIn(length int, pools float64) float64 {
	switch {
	case b.drafts.off():
		return 1
	case b.drop.covers(length):
		return max(pools, b.drop.level.StepsPerToken())
	}
	return pools
}

// absorb adds replies that are part of no drop to a category's estimate.
func (p *Pool) absorb(c profiles.Category, replies Tally) {
	stats := &p.categories[c]
	for left := min(replies.Weight, LongWindow); left > 0; left-- {
		if stats.steps.Add(yield, p.Model.rounds, Sample{Value: replies.StepsPerToken(), Weight: min(left, 1)}) {
			stats.recent, stats.mix = Tally{}, traitMix{}
		}
	}
	stats.recent.add(replies, LongWindow/2)
}
