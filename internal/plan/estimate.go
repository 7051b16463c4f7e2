package plan

import (
	"cmp"
	"math"
	"slices"

	"github.com/draftgate/draftgate/profiles"
	"github.com/draftgate/draftgate/router"
)

// Guesses, for what nothing has measured.
const (
	guessAcceptance = 0.8
	guessDraftCost  = 0.25 // of a step without a draft, for each drafted token
	guessSlots      = 32   // for a backend that the router doesn't cap
)

// profileOf returns a pool's costs as far as the router knows them.
func profileOf(pool Pool, status *router.PoolStatus) Profile {
	p := Profile{Name: status.Name, Depth: profiles.UnknownDepth, Drafter: pool.Drafter, Irregular: pool.Irregular, Slots: pool.Slots}
	if status.DraftDepth != nil {
		p.Depth = *status.DraftDepth
	}
	if status.StepMillis != nil {
		p.Step = *status.StepMillis / 1000
	}
	if status.StepSlopeMillis != nil {
		p.Slope = *status.StepSlopeMillis / 1000
	}
	if status.PrefillRate != nil {
		p.PrefillRate = *status.PrefillRate
	}
	for _, b := range status.Backends {
		if b.Slots != nil {
			p.Slots = *b.Slots
		} else if b.State == router.Up {
			p.Slots = guessSlots
		}
	}
	p.Predicted = p.Step <= 0
	return p
}

// workingDepth is the depth to reckon with.
func (p *Profile) workingDepth() int {
	if p.Depth == profiles.UnknownDepth {
		return 2
	}
	return p.Depth
}

// fill gives the profiles that lack them the costs that the measured ones
// suggest. It reports false if none is measured.
func (m *Model) fill() bool {
	for i := range m.Profiles {
		p := &m.Profiles[i]
		near := m.nearest(p)
		if len(near) == 0 {
			return false
		}
		if p.Predicted {
			p.Step = predictStep(p.workingDepth(), near)
			// Further requests cost by the tokens that a step verifies for them.
			p.Slope = near[0].Slope * float64(p.workingDepth()+1) / float64(near[0].workingDepth()+1)
		}
		for _, other := range near {
			p.PrefillRate, p.Slots = cmp.Or(p.PrefillRate, other.PrefillRate), cmp.Or(p.Slots, other.Slots)
		}
	}
	return true
}

// nearest returns the measured profiles, those most like p first.
func (m *Model) nearest(p *Profile) []*Profile {
	var near []*Profile
	for i := range m.Profiles {
		if !m.Profiles[i].Predicted {
			near = append(near, &m.Profiles[i])
		}
	}
	distance := func(o *Profile) float64 {
		d := math.Abs(float64(o.workingDepth() - p.workingDepth()))
		if o.Depth == 0 || p.Depth != 0 && (o.Drafter != p.Drafter || o.Irregular != p.Irregular) {
			d += profiles.MaxDepth // drafting at all has a cost of its own
		}
		return d
	}
	slices.SortStableFunc(near, func(a, b *Profile) int { return cmp.Compare(distance(a), distance(b)) })
	return near
}

// predictStep follows the line through the two nearest depths, within what is
// plausible: a drafted token costs something, and no more than a whole step.
func predictStep(depth int, near []*Profile) float64 {
	k, from := float64(depth), float64(near[0].workingDepth())
	scaled := func(draftCost float64) float64 { return near[0].Step * (1 + draftCost*k) / (1 + draftCost*from) }
	for _, other := range near[1:] {
		if to := float64(other.workingDepth()); to != from {
			step := near[0].Step + (other.Step-near[0].Step)*(k-from)/(to-from)
			cheap, dear := scaled(0.02), scaled(1)
			return min(max(step, min(cheap, dear)), max(cheap, dear))
		}
	}
	return scaled(guessDraftCost)
}

// trafficOf returns the classes in a ledger. A thin class's sizes lean on the
// whole traffic's.
func trafficOf(l ledger) []Class {
	const lean = 5 // replies
	var all tally
	for c := range profiles.NumCategories {
		all = all.plus(l.category(c), 1)
	}
	var traffic []Class
	for c := range profiles.NumCategories {
		if own := l.category(c); own.replies > 0 {
			t := own.plus(all, lean/all.replies)
			traffic = append(traffic, Class{
				Category: profiles.Category(c), Share: own.replies / all.replies,
				Prompt: t.prompt / t.replies, Cached: t.cached / t.replies, Output: t.output / t.replies,
			})
		}
	}
	return traffic
}

// kin returns the profiles whose acceptance predicts p's, with p among them.
func (m *Model) kin(p *Profile) []Profile {
	return slices.DeleteFunc(slices.Clone(m.Profiles), func(o Profile) bool {
		return o.Name != p.Name && (p.Irregular || o.Irregular || o.Drafter != p.Drafter || o.Depth == 0)
	})
}

// learnYield sets a profile's tokens per step from a ledger. Where that says
// nothing it keeps what the profile has, and failing that it guesses.
func (m *Model) learnYield(p *Profile, l ledger) {
	// All depths of a drafter give one figure, so that chance doesn't favour one
	// depth. A pool's own replies take over as they grow to this many and more.
	const trust = 200
	shared := draftingOf(l, m.kin(p))
	sum, replies := 0.0, 0.0
	for _, d := range shared {
		sum, replies = sum+d.a*d.replies, replies+d.replies
	}
	for c, own := range l[p.Name] {
		yield := &p.TokensPerStep[c]
		switch {
		case p.Depth == 0:
			*yield = 1
		case own.steps > 0 && (own.drafted == 0 || shared[c].replies == 0):
			*yield = own.tokensPerStep()
		case shared[c].replies > 0:
			*yield = profiles.TokensPerStep(shared[c].a, p.workingDepth())
			if own.steps > 0 {
				*yield += (own.tokensPerStep() - *yield) * own.replies / (own.replies + trust)
			}
		case *yield > 0:
		case replies > 0:
			*yield = profiles.TokensPerStep(sum/replies, p.workingDepth())
		default:
			*yield = profiles.TokensPerStep(guessAcceptance, p.workingDepth())
		}
	}
}
