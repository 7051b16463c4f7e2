package router

import (
	"time"

	"github.com/draftgate/draftgate/profiles"
)

// This file tells one bad backend from a bad category. A member is blamed for
// bad replies in a row, once a peer has done well on the same kind of text.

// blameMember reports whether this reply shows that the member has collapsed.
func (r *Router) blameMember(now time.Time, m *member, category profiles.Category, reply tally, badness float64) bool {
	p, h := m.pool, &m.health
	switch {
	case badness < 0 && reply.Drafted >= fullSample/2:
		*h = memberHealth{}
		for _, peer := range p.members {
			peer.health.contrasted = peer.health.contrasted || peer.health.categories&(1<<category) != 0
		}
		return false
	case badness <= 0 || p.cells[category].health.peerBad:
		return false
	}
	h.watch.add(badness, reply)
	h.categories |= 1 << category
	if h.watch.score < alarm || !h.contrasted {
		return false
	}
	h.low, h.recent, h.watch = true, h.watch.backing, watch{}
	m.probes = probeState{last: now}
	p.model.epoch++
	for i := range p.cells {
		cell := &p.cells[i].health
		if !cell.low && cell.witness == m && !cell.corroborated {
			cell.settle()
		}
		if cell.last == m {
			cell.lastBad = false
		}
	}
	r.emitMember(now, m, category)
	return true
}

// acquit is for a category that has collapsed in the whole pool, so that bad
// replies in it were not the member's doing.
func (m *member) acquit(category profiles.Category) {
	if m.health.categories == 1<<category {
		m.health = memberHealth{}
	}
	m.health.categories &^= 1 << category
}

// judgeLowMember keeps a collapsed member's replies out of its pool's figures
// until it recovers.
func (r *Router) judgeLowMember(now time.Time, m *member, category profiles.Category, reply tally) {
	h := &m.health
	if m.pool.cells[category].health.low {
		return // a bad reply proves nothing here
	}
	badness := r.badness(m.pool, category, reply, true)
	m.probes.note(badness < 0)
	h.watch.add(-badness, reply)
	switch {
	case h.watch.score >= alarm:
		h.low, h.recent = false, h.watch.backing
		m.pool.model.epoch++
		r.emitMember(now, m, category)
		*h = memberHealth{}
	case h.watch.score == 0:
		h.recent.merge(h.watch.run, lowWindow)
		h.watch = watch{}
	}
}

func (r *Router) emitMember(now time.Time, m *member, category profiles.Category) {
	e := r.healthEvent(now, m.pool, category, m.health.low)
	e.Backend, e.Acceptance, e.TokensPerSecond = m.host.URL, m.health.recent.reported(), m.speed(category, 1)
	if m.health.low {
		e.Alternative, e.AlternativeTokensPerSecond = m.pool.Name, m.pool.speed(category, 1)
	}
	r.emit(e)
}
