package estimate

import (
	"math"
	"slices"

	"github.com/draftgate/draftgate/profiles"
)

// A draftHistory is how deep a backend's latest replies drafted.
type draftHistory struct {
	depths [numDepths]uint8
	next   uint8
	bare   int // replies in a row whose engine counted no drafts
	// varies is set once it has skipped steps or changed its depth by itself. Its counts
	// then give no depth, and a reply without any is no sign that it has stopped.
	varies bool
}

// skipsSteps reports whether a reply had many steps with no draft, as n-grams and a
// p_min cause. A fixed depth skips only the last step or two.
func skipsSteps(drafted, steps int) bool {
	return drafted > 0 && drafted < int(float64(steps)*sparseDrafts)-2
}

func (d *draftHistory) deepest() int { return int(slices.Max(d.depths[:])) }

// off reports whether the backend doesn't draft: it never has, or it has stopped.
func (d *draftHistory) off() bool { return d.bare >= Confirmations || d.bare > 0 && d.deepest() == 0 }

func (d *draftHistory) add(r *Reply, steps int) {
	// An engine that names its depth and drafted nothing found no n-gram to draft.
	d.varies = d.varies || r.VaryingDepth || skipsSteps(r.Drafted, steps) || r.Depth > 0 && r.Drafted == 0
	if r.Drafted == 0 && r.Depth == 0 {
		d.bare++
		return
	}
	d.bare = 0
	d.depths[d.next] = uint8(leastDepth(r, steps))
	d.next = (d.next + 1) % numDepths
}

// HiddenSteps returns how many more steps a reply took than it seems to have, which is its
// tokens less those accepted. llama-server counts all that it accepted of its last draft,
// even if the reply ended sooner, and each token past the end hides a step. The drafted
// tokens show them, given a depth that no step exceeds. A depth of zero shows none.
func HiddenSteps(drafted, seeming, depth int) int {
	if depth <= 0 {
		return 0
	}
	hidden := (drafted+depth-1)/depth - seeming
	if hidden > depth {
		return 0 // One draft can't hide so many, so the depth is wrong.
	}
	return max(hidden, 0)
}

// FixedDepth returns the pool's depth if it is configured and no step is known to draft
// more, or else zero. An inferred depth won't do, since it follows from the steps.
func (p *Pool) FixedDepth() int {
	if p.Config.Depth <= 0 || p.irregular {
		return 0
	}
	return max(p.Depth, 0)
}

// leastDepth returns the shallowest depth that explains a reply's counts. It may be too
// low for a reply of few steps, so it is the deepest of several replies that counts.
func leastDepth(r *Reply, steps int) int {
	// Drafts are cut short near the token limit, so the mean is rounded.
	mean := int(clamp(math.Round(float64(r.Drafted)/float64(steps)), 1, math.MaxUint8))
	if r.Steps > 0 {
		return mean // The engine counted them, so none are hidden.
	}
	// Hidden steps make the mean too deep. A reply that has some ended before the token
	// limit, so all of its drafts are whole.
	for depth := 1; depth < mean; depth++ {
		if r.Drafted%depth == 0 && HiddenSteps(r.Drafted, steps, depth) > 0 {
			return depth
		}
	}
	return mean
}

// depth infers the backend's draft depth. Its history holds only the replies that
// their engine counted, so a zero there is the engine's word.
func (b *Backend) depth() int {
	d := &b.drafts
	switch {
	case d.off():
		return 0
	case d.deepest() == 0 && b.Pool.Config.Role == "" && b.Server.HidesDrafts():
		return 0 // A guess that it drafts would never be corrected.
	case d.varies || d.deepest() == 0:
		return profiles.UnknownDepth
	}
	return d.deepest()
}

// NotDrafting reports whether the backend should draft, and its replies show no drafts.
func (b *Backend) NotDrafting() bool {
	c := &b.Pool.Config
	return b.drafts.bare >= Confirmations && (c.Depth > 0 || c.Role == profiles.Speed || c.Role == profiles.Acceptance)
}

// noteDrafts follows whether a backend drafts, and how deep.
func (b *Backend) noteDrafts(r *Reply, steps int) {
	p := b.Pool
	if p.irregular && r.Drafted == 0 {
		return // An n-gram draft found no match, which is a yield like any other.
	}
	wasOff, varied, depth := b.drafts.off(), b.drafts.varies, b.depth()
	b.drafts.add(r, steps)
	if b.drafts.off() != wasOff {
		b.forgetStep() // A step now means something else.
	}
	if b.drafts.varies != varied || b.depth() != depth {
		p.Model.Refresh()
	}
	if b.NotDrafting() && b.drafts.bare == Confirmations {
		p.Model.Changes = append(p.Model.Changes, Change{Kind: StoppedDrafting, Pool: p, Backend: b})
	}
}
