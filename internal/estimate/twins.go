package estimate

import (
	"iter"
	"slices"

	"github.com/draftgate/draftgate/profiles"
)

// Twins are pools that run one drafter on the very same servers, at different depths. A
// drop in acceptance is the drafter's, so it can't be in one twin and not in another. They
// therefore gather its evidence together, and fall back and recover at once. Otherwise a
// category would have to fail at each depth in turn on its way to the best one.

// twins yields the pool's twins. A numeric threshold holds only the speed pool, so under
// one there are none.
func (p *Pool) twins() iter.Seq[*Pool] {
	return func(yield func(*Pool) bool) {
		if len(p.Backends) == 0 || p.Model.Threshold > 0 {
			return
		}
		for _, b := range p.Backends[0].Backends {
			if p.sharesDrafter(b.Pool) && p.hasServersOf(b.Pool) && !yield(b.Pool) {
				return
			}
		}
	}
}

func (p *Pool) hasServersOf(other *Pool) bool {
	return slices.EqualFunc(p.Backends, other.Backends, func(a, b *Backend) bool { return a.Machine == b.Machine })
}

// shareDrop gives the pool's twins its state of a category's drop. Whether that is a
// fallback depends on their own speed.
func (p *Pool) shareDrop(c profiles.Category) {
	for twin := range p.twins() {
		theirs := &twin.categories[c].drop
		fallen, stranded := theirs.fallen, theirs.stranded
		*theirs = p.categories[c].drop
		theirs.fallen, theirs.stranded = fallen, stranded
		theirs.level, theirs.run = twin.translate(p, theirs.level), twin.translate(p, theirs.run)
	}
}

// translate returns what another pool's replies would have been at this pool's depth.
func (p *Pool) translate(from *Pool, t Tally) Tally {
	acceptance := from.acceptance(t.StepsPerToken())
	t.Steps, t.Accepted = t.Weight*p.stepsAt(acceptance), t.Drafted*profiles.ReportedAcceptance(acceptance, p.workingDepth())
	return t
}
