package estimate

import (
	"math"
	"slices"

	"github.com/draftgate/draftgate/profiles"
)

// This file gives what fallback.go decided, with the figures behind it.

// A Change is something that operators, or other replicas, should hear of.
type Change struct {
	Kind     ChangeKind
	Pool     *Pool
	Backend  *Backend // nil if it concerns a category of the whole pool
	Category profiles.Category
	Dropped  bool  // or else recovered
	Replies  Tally // behind it

	// The rest is set for a Fallback.
	Stranded         bool // it has ended only because no other pool is faster
	From             int  // the prompt tokens from which it applies
	Usual, BreakEven float64
	Speed            float64 // in tokens per second
	Alternative      string  // the fastest other pool
	AlternativeSpeed float64

	AskedDepth, Depth int // for IgnoresDepth
}

// A ChangeKind says what a Change is of.
type ChangeKind int

// The kinds of Change.
const (
	Fallback ChangeKind = iota // one started or ended
	Verdict                    // a whole category's acceptance dropped or recovered
	StoppedDrafting
	IgnoresDepth // a server ignores or caps the depth in a request
	FollowsDepth // it no longer does
)

func (p *Pool) announce(d *drop, b *Backend, c profiles.Category) {
	change := Change{Kind: Fallback, Pool: p, Backend: b, Category: c, Dropped: d.fallen, Stranded: d.stranded, Replies: d.level, From: d.fromTokens()}
	change.Usual = profiles.ReportedAcceptance(profiles.TokenAcceptance(1/p.categories[c].usualSteps(), p.workingDepth()), p.workingDepth())
	change.BreakEven, _ = p.BreakEven(c)
	change.Speed, change.Alternative, change.AlternativeSpeed = p.speeds(b, c, d.from)
	p.Model.Changes = append(p.Model.Changes, change)
}

// fromTokens is the inverse of lengthClass.
func (d *drop) fromTokens() int {
	if d.from == 0 {
		return 0
	}
	return int(math.Ceil(longPrompt * math.Exp2(float64(d.from-1)/2)))
}

// Accept takes another replica's Verdict. Its replies alone would lead to the same
// one, but only on a replica that had heard all the earlier ones.
func (p *Pool) Accept(c profiles.Category, dropped bool, replies Tally) {
	if d := &p.categories[c].drop; d.active != dropped {
		d.settle()
		d.active, d.from, d.level, d.probes = dropped, 0, replies, probes{}
		p.categoryChanged(c)
		p.shareDrop(c)
		p.Model.compareSpeeds(c)
	}
}

// SetThreshold sets Threshold. What was decided under another doesn't hold.
func (m *Model) SetThreshold(threshold float64) {
	if threshold == m.Threshold {
		return
	}
	m.Threshold = threshold
	for _, p := range m.Pools {
		for c := range p.categories {
			p.categories[c].drop = drop{}
		}
		for _, b := range p.Backends {
			b.drop = drop{}
		}
	}
}

// speeds compares a backend, or with nil the pool, with the fastest of the rest. It
// does so at the pool's usual load, as rejected drafts cost the most on a crowded
// backend, or at another's if that is lighter, as a heavier would only be a guess.
// A speed is zero if it isn't measured.
func (p *Pool) speeds(b *Backend, c profiles.Category, length int) (own float64, fastest string, theirs float64) {
	beside := p.speed.step.typical.Or(0)
	for _, pool := range p.Model.Pools {
		for _, each := range pool.Backends {
			switch speed := each.tokensPerSecond(c, length, min(beside, pool.speed.step.typical.Or(0))); {
			case !each.Server.Usable() || each.sameAs != nil:
			case each == b || b == nil && pool == p:
				own = max(own, speed)
			case fastest == "" || speed > theirs:
				fastest, theirs = pool.Name, speed
			}
		}
	}
	return own, fastest, theirs
}

func (b *Backend) tokensPerSecond(c profiles.Category, length int, beside float64) float64 {
	step, known := b.Step()
	if !known {
		return 0
	}
	return 1 / step.At(beside) / b.stepsIn(length, b.Pool.categories[c].stepsIn(length))
}

// TokensPerSecond returns a lone request's speed, or zero if it isn't measured.
func (b *Backend) TokensPerSecond(c profiles.Category) float64 { return b.tokensPerSecond(c, 0, 0) }

// BreakEven returns the reported acceptance under which the pool should lose a
// category: the configured one, or that at which another pool is as fast.
func (p *Pool) BreakEven(c profiles.Category) (float64, bool) {
	if threshold := p.threshold(); threshold > 0 {
		return threshold, true
	}
	_, _, other := p.speeds(nil, c, 0)
	step, known := p.Step()
	if !known || other == 0 || p.Depth < 1 {
		return 0, false
	}
	return clamp((other*step.At(p.speed.step.typical.Or(0))-1)/float64(p.Depth), 0, 1), true
}

// dropOf returns the drop that covers a request on the backend, or nil.
func (b *Backend) dropOf(r *Request) *drop {
	for _, d := range [...]*drop{&b.Pool.categories[r.Category].drop, &b.drop} {
		if d.covers(r.length) {
			return d
		}
	}
	return nil
}

// Fallen reports whether a request is part of a fallback on the backend.
func (b *Backend) Fallen(r *Request) bool {
	category := &b.Pool.categories[r.Category].drop
	return category.fallen && category.covers(r.length) || b.drop.fallen && b.drop.covers(r.length)
}

// Fallback reports whether the backend is in fallback, and from how many prompt tokens.
func (b *Backend) Fallback() (fallen bool, from int) { return b.drop.fallen, b.drop.fromTokens() }

// poolDrop returns the drop that covers a category on every usable backend of the pool:
// one of theirs if they all have one, and else its own, which may not be active.
func (p *Pool) poolDrop(c profiles.Category) *drop {
	own := &p.categories[c].drop
	at := slices.IndexFunc(p.Backends, func(b *Backend) bool { return b.Server.Usable() && b.drop.active })
	if own.active || at < 0 || p.Backends[at].hasHealthyPeer() {
		return own
	}
	return &p.Backends[at].drop
}

// Recent returns a category's latest replies, with those that are still in doubt. It also
// says whether the category is in fallback throughout the pool, and from how many tokens.
func (p *Pool) Recent(c profiles.Category) (recent Tally, fallen bool, from int) {
	d := p.poolDrop(c)
	if recent = p.categories[c].recent; d.covers(0) {
		recent = d.level
	}
	recent.add(d.run, largestFigure)
	return recent, d.fallen, d.fromTokens()
}
