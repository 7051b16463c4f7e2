package estimate

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/draftgate/draftgate/profiles"
)

// This file notices a server that doesn't draft at the depth that a request asks for.
// Stock llama-server ignores the field in silence, and some forks cap it at the depth that
// they started with. Only the draft counts of their replies show it.
//
// Each Machine has a depthRule, which says what depth a request gets. A reply that the
// rule doesn't explain teaches nothing else. A few of those replace the rule with one that
// explains them, and the pools that then draft alike are treated as one.

// A DepthHandling is what a server does with the depth in a request.
type DepthHandling uint8

// The ways to handle it. They are stored as numbers.
const (
	Followed DepthHandling = iota
	Capped
	Ignored
)

// A depthRule is what replies have shown of a server. By the zero rule it does as asked.
type depthRule struct {
	Handling DepthHandling `json:"handling"`
	// Depth is the cap, or the one depth that it drafts at. It is profiles.UnknownDepth
	// if it ignores the request and its drafts vary in length.
	Depth int `json:"depth"`
	// Asked is a depth that it was asked for and didn't give.
	Asked int `json:"asked"`
}

func (r depthRule) sound() bool {
	return r.Handling <= Ignored && r.Depth >= profiles.UnknownDepth && r.Asked >= 0 && max(r.Depth, r.Asked) <= profiles.MaxDepth
}

// draftCounts is what a reply shows of its depth.
type draftCounts struct{ asked, drafted, steps int }

// exceeds reports whether the reply drafted more than a depth allows. A stop string can
// leave a whole draft counted whose tokens are not, which hides as many steps.
func (c draftCounts) exceeds(depth int) bool { return c.drafted > depth*(c.steps+depth+1) }

// fits reports whether every step may have drafted at a depth. The last ones are cut
// short, so as not to pass the token limit.
func (c draftCounts) fits(depth int) bool {
	return !c.exceeds(depth) && c.drafted >= depth*c.steps-depth*(depth+1)/2
}

// fixedDepth returns a depth that all the replies fit, or profiles.UnknownDepth.
func fixedDepth(replies ...draftCounts) int {
	var drafted, steps float64
	for _, c := range replies {
		drafted, steps = drafted+float64(c.drafted), steps+float64(c.steps)
	}
	mean := min(drafted/steps, profiles.MaxDepth)
	for _, depth := range [...]int{int(math.Round(mean)), int(math.Ceil(mean))} {
		if !slices.ContainsFunc(replies, func(c draftCounts) bool { return !c.fits(depth) }) {
			return depth
		}
	}
	return profiles.UnknownDepth
}

// explains reports whether the server's rule accounts for a reply.
func (m *Machine) explains(c draftCounts) bool {
	switch rule := m.rule; {
	case rule.Handling == Ignored && rule.Depth == profiles.UnknownDepth:
		return c.exceeds(c.asked)
	case rule.Handling == Ignored, rule.Handling == Capped && c.asked > rule.Depth:
		return c.fits(rule.Depth)
	}
	// Drafts that stop early, or n-grams that find no match, fall short of any depth.
	return c.fits(c.asked) || !c.exceeds(c.asked) && m.uneven > 0
}

// checkDepth holds a reply against the depth that its request asked for. It reports
// whether the reply drafted as its pool is believed to, so that the pool may learn from it.
func (b *Backend) checkDepth(r *Reply) bool {
	if !b.Pool.Config.DepthInRequest {
		return true
	}
	if b.counted = !r.Uncounted; r.Uncounted {
		return true
	}
	_, steps := r.counts()
	c := draftCounts{r.AskedDepth, r.Drafted, steps}
	if r.VaryingDepth || b.Pool.Config.Irregular || fixedDepth(c) == profiles.UnknownDepth {
		b.uneven = numDepths
	} else if c.drafted > 0 {
		b.uneven = max(b.uneven-1, 0)
	}
	needed, varies := Confirmations, b.rule.Depth == profiles.UnknownDepth
	if varies {
		needed = numDepths // Such drafts are often short by chance.
	}
	if b.explains(c) {
		// A request for the depth that the server has anyway says nothing of the others.
		// Nor does a short draft excuse one that went past a cap.
		b.misses = slices.DeleteFunc(b.misses, func(miss draftCounts) bool {
			pastCap := b.rule.Handling == Capped && miss.exceeds(b.rule.Depth)
			return !pastCap && (varies || miss.asked == c.asked)
		})
		return true
	}
	if b.misses = append(b.misses, c); len(b.misses) >= needed {
		b.setRule(b.ruleFor(b.misses))
	}
	return varies
}

// ruleFor returns the rule that explains some replies.
func (m *Machine) ruleFor(replies []draftCounts) depthRule {
	depth := profiles.UnknownDepth
	if m.uneven == 0 {
		depth = fixedDepth(replies...)
	}
	if at := slices.IndexFunc(replies, func(c draftCounts) bool { return c.exceeds(c.asked) }); at >= 0 {
		return depthRule{Ignored, depth, replies[at].asked}
	}
	if at := slices.IndexFunc(replies, func(c draftCounts) bool { return !c.fits(c.asked) }); at >= 0 && depth != profiles.UnknownDepth {
		return depthRule{Capped, depth, replies[at].asked}
	}
	return depthRule{}
}

// RefusedDepth notes that the server refused the depth that it was asked for, and named
// its limit. It is asked for no more than that until it restarts, or for limitHold.
func (b *Backend) RefusedDepth(now time.Time, asked, limit int) {
	if b.Pool.Config.DepthInRequest && asked > limit {
		b.refusesUntil = now.Add(limitHold)
		b.setRule(depthRule{Capped, limit, asked})
	}
}

// setRule replaces the server's rule, and has its pools forget what that makes untrue.
func (b *Backend) setRule(rule depthRule) {
	m, old := b.Pool.Model, b.rule
	depths := make([]int, len(b.Backends))
	for i, each := range b.Backends {
		depths[i] = each.Pool.Depth
	}
	b.rule, b.misses = rule, nil
	if rule.Handling == old.Handling && rule.Depth == old.Depth {
		return
	}
	for _, each := range b.Backends {
		each.drafts, each.drop, each.stepCost = draftHistory{}, drop{}, stepCost{}
		each.Pool.refreshDepth()
	}
	b.speed.step, b.usualCost, b.usualDepth = Curve{}, Average{}, Average{}
	for i, each := range b.Backends {
		if p := each.Pool; p.Depth != depths[i] {
			p.speed.step, p.variants, p.traits = Curve{}, variants{}, traitEffects{}
			for c := range p.categories {
				p.categories[c] = categoryStats{totals: p.categories[c].totals}
			}
		}
	}
	m.epoch++
	m.Refresh()
	m.Recast = true // Other pools may now be open to the requests that wait.

	switch {
	case old.Handling == Followed:
		m.Changes = append(m.Changes, Change{Kind: IgnoresDepth, Pool: b.poolAsking(rule.Asked), Backend: b, AskedDepth: rule.Asked, Depth: rule.Depth})
	case rule.Handling == Followed:
		m.Changes = append(m.Changes, Change{Kind: FollowsDepth, Pool: b.Pool, Backend: b})
	}
}

// poolAsking returns the one of the server's pools that has a depth, or else b's own.
func (b *Backend) poolAsking(depth int) *Pool {
	if at := slices.IndexFunc(b.Backends, func(o *Backend) bool { return o.Pool.Config.Depth == depth }); at >= 0 {
		return b.Backends[at].Pool
	}
	return b.Pool
}

// DepthHandling returns what the server does with the depth of this pool's requests.
func (b *Backend) DepthHandling() DepthHandling {
	if b.rule.Handling == Capped && b.Pool.Config.Depth <= b.rule.Depth {
		return Followed
	}
	return b.rule.Handling
}

// overruled reports whether all of the pool's servers choose its depth for themselves.
func (p *Pool) overruled() bool {
	return len(p.Backends) > 0 && !slices.ContainsFunc(p.Backends, func(b *Backend) bool { return b.DepthHandling() == Followed })
}

// getsRuleDepth reports whether the pool's requests get the depth in the server's rule.
func (b *Backend) getsRuleDepth() bool {
	return b.rule.Handling == Ignored || b.rule.Handling == Capped && b.Pool.Config.Depth >= b.rule.Depth
}

// SameAs returns the pool that stands for this one on the server, which drafts alike in
// both. It returns nil if the pool stands for itself.
func (b *Backend) SameAs() *Pool { return b.sameAs }

// findSameAs picks, of the pools that draft alike, the one whose depth is nearest to the
// truth. That is one that drafts if the server does, and one that can check the rule.
func (b *Backend) findSameAs() *Pool {
	if !b.getsRuleDepth() {
		return nil
	}
	distance := func(o *Backend) int {
		switch c := &o.Pool.Config; {
		case !o.getsRuleDepth() || !c.DepthInRequest:
			return math.MaxInt
		case c.Depth == 0 && b.rule.Depth != 0:
			return math.MaxInt - 1
		case b.rule.Depth == profiles.UnknownDepth:
			return -c.Depth
		default:
			return max(c.Depth-b.rule.Depth, b.rule.Depth-c.Depth)
		}
	}
	nearest := slices.MinFunc(b.Backends, func(x, y *Backend) int { return cmp.Compare(distance(x), distance(y)) })
	if nearest == b || !nearest.getsRuleDepth() {
		return nil
	}
	return nearest.Pool
}

// DepthToAsk returns the depth for the next request, or zero if the pool asks for none.
//
// A server that ignores or caps the depth is asked for one that it didn't give. That costs
// nothing, and the replies show at once when it has been replaced by one that does as
// asked. But replies without draft counts would never show it, so those get their pool's.
// So does a request that counts on its pool's depth, in case the server does follow.
func (b *Backend) DepthToAsk(now time.Time, countsOnDepth bool) int {
	switch c := &b.Pool.Config; {
	case !c.DepthInRequest:
		return 0
	case !b.getsRuleDepth():
		return c.Depth
	case b.rule.Handling == Capped && now.Before(b.refusesUntil):
		return b.rule.Depth
	case b.counted && !countsOnDepth:
		return b.rule.Asked
	default:
		return c.Depth
	}
}
