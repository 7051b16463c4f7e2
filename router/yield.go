package router

import (
	"math"

	"github.com/draftgate/draftgate/profiles"
)

// This file holds what the text decides: how many tokens a step yields. It is
// kept as the inverse, steps per token, since that is what time is linear in.

// A tally sums replies' draft figures, favouring recent ones.
type tally struct {
	Weight   float64 `json:"weight,omitempty"`
	Steps    float64 `json:"steps,omitempty"` // steps per token, times weight
	A        float64 `json:"a,omitempty"`     // per-token acceptance, times weight
	Drafted  float64 `json:"drafted,omitempty"`
	Accepted float64 `json:"accepted,omitempty"`
	Inferred float64 `json:"inferred,omitempty"` // the part of Drafted that no engine counted
}

func (t *tally) inferred() bool { return t.Inferred > t.Drafted/2 }

func (t *tally) scale(by float64) {
	*t = tally{t.Weight * by, t.Steps * by, t.A * by, t.Drafted * by, t.Accepted * by, t.Inferred * by}
}

func (t *tally) add(o tally) {
	*t = tally{t.Weight + o.Weight, t.Steps + o.Steps, t.A + o.A, t.Drafted + o.Drafted, t.Accepted + o.Accepted, t.Inferred + o.Inferred}
}

func (t *tally) merge(o tally, window float64) {
	t.scale(fade(o.Weight, window))
	t.add(o)
}

func (t *tally) stepsPerToken(parent, weight float64) float64 {
	return (t.Steps + parent*weight) / (t.Weight + weight)
}

// reported returns accepted / drafted, or zero if nothing was drafted.
func (t *tally) reported() float64 {
	if t.Drafted == 0 {
		return 0
	}
	return t.Accepted / t.Drafted
}

// A cell is what is known of one category in one pool.
type cell struct {
	recent   tally
	variants variants
	health   cellHealth
	probes   probeState
	waiting  int64 // requests of the category since this pool last had one

	replies, drafted, accepted int64 // since the start
	work                       Work

	stepsPerToken float64 // the estimate; see pool.refresh
}

// A drafter holds per-token acceptance by category, over the pools that share a
// draft model. It lets one depth predict another.
type drafter [profiles.NumCategories]mean

// The windows are in replies. They can be long because a sudden change doesn't
// wait for them; see watch.
const (
	cellWindow     = 80
	lowWindow      = 16
	overallWindow  = 200
	variantsWindow = 200
)

func (p *pool) refresh() {
	for c := range p.cells {
		p.refreshCell(profiles.Category(c))
	}
}

// refreshCell leans a cell's replies on the best parent that there is. A parent
// counts for as many replies as it deserves.
func (p *pool) refreshCell(category profiles.Category) {
	c, depth := &p.cells[category], p.workingDepth()
	shared := &p.drafter[category]
	var parent, weight float64
	switch {
	case c.health.low:
		parent, weight = 1, 1e-9
	case p.Prior.ByCategory[category] > 0:
		parent, weight = 1/p.Prior.ByCategory[category], 1
	case !p.irregular && shared.Weight > c.recent.Weight:
		parent, weight = 1/profiles.TokensPerStep(shared.or(0), depth), min(shared.Weight-c.recent.Weight, 4)
	case p.Prior.TokensPerStep > 0:
		parent, weight = p.overall.stepsPerToken(1/p.Prior.TokensPerStep, 3), 0.1
	default:
		parent, weight = p.overall.stepsPerToken(1/profiles.TokensPerStep(guessAcceptance, min(depth, 4)), 0.01), 0.1
	}
	c.stepsPerToken = c.recent.stepsPerToken(parent, weight)
}

// A variant is a request's context length, sampling and thinking, each of which
// moves acceptance within a category.
type variant uint8

const numVariants = 12

func variantOf(req *Request) variant {
	var v variant
	switch {
	case req.PromptTokens >= 32_000:
		v = 8
	case req.PromptTokens >= 4_000:
		v = 4
	}
	if req.Greedy {
		v |= 1
	}
	if req.Thinking {
		v |= 2
	}
	return v
}

// variants holds each variant's steps per token, over what its category
// predicted. They all fade together, so that their average is the error of the
// category's own figure, which is no variant's doing.
type variants struct {
	Each [numVariants]mean `json:"each"`
	All  mean              `json:"all"`
}

func (v *variants) add(which variant, ratio, weight float64) {
	keep := fade(weight, variantsWindow)
	for i := range v.Each {
		v.Each[i].Sum *= keep
		v.Each[i].Weight *= keep
	}
	v.Each[which].add(ratio, weight, math.Inf(1))
	v.All.add(ratio, weight, variantsWindow)
}

// factor returns how a variant differs from the average, leaning on a parent.
func (v *variants) factor(which variant, parent float64) float64 {
	all := v.All.or(1)
	return v.Each[which].lean(parent*all, 10) / all
}

// stepsPerToken predicts the job's yield in this pool.
func (p *pool) stepsPerToken(j *job) float64 {
	c := &p.cells[j.Category]
	steps := c.stepsPerToken
	// A fallback follows the category that the request is filed under, so that
	// the status tells the truth about where traffic goes.
	if !c.health.low {
		if j.oddsSum > 0 {
			steps = 0
			for i, odds := range j.Odds {
				steps += float64(odds) * p.cells[i].stepsPerToken
			}
			steps /= j.oddsSum
		}
		steps *= c.variants.factor(j.variant, p.variants.factor(j.variant, 1))
	}
	if last := &j.lastTurn; last.weight > 0 && last.epoch == p.model.epoch && p.predictedBy(last.pool) {
		own := last.stepsPerToken
		if last.pool != p {
			own = 1 / profiles.TokensPerStep(last.acceptance, p.workingDepth())
		}
		steps += (own - steps) * last.weight * lastTurnTrust
	}
	return min(steps, 1)
}

// lastTurnTrust is how far a conversation's last turn overrides its category.
const lastTurnTrust = 0.7

func (p *pool) predictedBy(other *pool) bool {
	return p == other || p.drafter == other.drafter && !p.irregular && !other.irregular
}

// stepsPerToken corrects the pool's figure where this member differs from it.
func (m *member) stepsPerToken(pools float64) float64 {
	switch {
	case m.drafts.off():
		return 1
	case m.health.low:
		return max(pools, m.health.recent.stepsPerToken(1, 1e-9))
	}
	return pools
}

// concurrency returns how many requests the pool's replies have lately run among.
func (p *pool) concurrency() float64 {
	if p.pace.Step.Weight == 0 {
		return 1
	}
	concurrency, _ := p.pace.Step.centre()
	return concurrency
}

// speed returns a request's tokens per second on the pool's best usable member,
// or zero if none is measured.
func (p *pool) speed(category profiles.Category, concurrency float64) float64 {
	best := 0.0
	for _, m := range p.members {
		if m.host.usable() {
			best = max(best, m.speed(category, concurrency))
		}
	}
	return best
}

func (m *member) speed(category profiles.Category, concurrency float64) float64 {
	curve, ok := m.knownCurve()
	if !ok {
		return 0
	}
	return 1 / (curve.at(concurrency) * m.stepsPerToken(m.pool.cells[category].stepsPerToken))
}
