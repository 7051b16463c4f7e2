package router

import (
	"time"

	"github.com/draftgate/draftgate/profiles"
)

// judgeSpeed starts a fallback where low acceptance has made a pool slower than
// another, and ends it where that no longer holds.
func (r *Router) judgeSpeed(now time.Time, m *model, category profiles.Category) {
	for _, p := range m.pools {
		if !p.cells[category].health.low {
			continue
		}
		if r.plan.FallbackBelow > 0 {
			r.setFallen(now, p, category, p.role == profiles.Speed)
			continue
		}
		// Drafts that are rejected cost the most on a crowded backend.
		load := p.concurrency()
		_, other := p.alternative(category, load)
		switch own := p.speed(category, load); {
		case own == 0 || other == 0:
		case own*1.02 < other:
			r.setFallen(now, p, category, true)
		case own > other*1.1:
			r.setFallen(now, p, category, false)
		}
	}
}

// alternative returns the fastest other pool and its speed. The pool is nil if
// none is usable, and the speed is zero if none is measured.
func (p *pool) alternative(category profiles.Category, concurrency float64) (best *pool, speed float64) {
	for _, other := range p.model.pools {
		if other == p || !other.usable() {
			continue
		}
		if s := other.speed(category, concurrency); best == nil || s > speed {
			best, speed = other, s
		}
	}
	return best, speed
}

func (p *pool) usable() bool {
	for _, m := range p.members {
		if m.host.usable() {
			return true
		}
	}
	return false
}

func (r *Router) setFallen(now time.Time, p *pool, category profiles.Category, fallen bool) {
	c := &p.cells[category]
	if c.health.fallen == fallen {
		return
	}
	c.health.fallen = fallen
	e := r.healthEvent(now, p, category, fallen)
	e.Acceptance, e.TokensPerSecond = c.recent.reported(), p.speed(category, p.concurrency())
	r.emit(e)
}

func (r *Router) healthEvent(now time.Time, p *pool, category profiles.Category, fallen bool) Event {
	e := Event{Time: now, Kind: EventRecovery, Model: p.model.name, Pool: p.Name, Category: category}
	if fallen {
		e.Kind = EventFallback
	}
	e.Inferred = p.cells[category].recent.inferred()
	usual, _ := p.usual(category)
	e.UsualAcceptance = profiles.ReportedAcceptance(usual, p.workingDepth())
	e.Threshold, _ = r.breakEven(p, category)
	if other, speed := p.alternative(category, p.concurrency()); other != nil {
		e.Alternative, e.AlternativeTokensPerSecond = other.Name, speed
	}
	return e
}

// breakEven returns the reported acceptance under which the pool should lose a
// category: the configured one, or that at which another pool is as fast.
func (r *Router) breakEven(p *pool, category profiles.Category) (float64, bool) {
	if threshold := r.threshold(p); threshold > 0 {
		return threshold, true
	}
	load := p.concurrency()
	_, other := p.alternative(category, load)
	curve, ok := p.knownCurve()
	if !ok || other == 0 || p.depth < 1 {
		return 0, false
	}
	return clamp((other*curve.at(load)-1)/float64(p.depth), 0, 1), true
}

// forgetFallbacks is for a new threshold, under which old verdicts don't hold.
func (m *model) forgetFallbacks() {
	for _, p := range m.pools {
		for i := range p.cells {
			p.cells[i].health = cellHealth{usual: p.cells[i].health.usual}
		}
	}
	for _, member := range m.members {
		member.health = memberHealth{}
	}
}
