package router

import (
	"time"

	"github.com/draftgate/draftgate/profiles"
)

// This file tells one bad backend from a bad category. A member is blamed for
// bad replies in a row, once its peers have done well on the same kind of text.

// memberHealth is the state of a backend against the others of its pool.
type memberHealth struct {
	low        bool
	watch      watch
	recent     tally  // while low
	categories uint16 // those of the bad replies, as a bit set
	contrasts  int    // peers' good replies in those, since their last bad one
}

// contrasted reports whether peers do well where the member doesn't. One good
// reply can't show that, as it may be a prompt filed under the wrong category.
func (h *memberHealth) contrasted() bool { return h.contrasts >= 2 }

// contrast sets a member's reply against its peers' bad ones of that category.
func (m *member) contrast(category profiles.Category, good bool) {
	for _, peer := range m.pool.members {
		switch h := &peer.health; {
		case peer == m || h.categories&(1<<category) == 0:
		case good:
			h.contrasts++
		default:
			h.contrasts = 0
		}
	}
}

// blameMember reports whether this reply shows that the member has collapsed.
func (r *Router) blameMember(now time.Time, m *member, category profiles.Category, reply tally, badness float64) bool {
	p, h := m.pool, &m.health
	switch {
	case badness < 0 && reply.Drafted >= fullSample/2:
		*h = memberHealth{}
		m.contrast(category, true)
		return false
	case badness <= 0:
		return false
	}
	m.contrast(category, false)
	if p.cells[category].health.peerBad {
		return false
	}
	h.watch.add(badness, reply)
	h.categories |= 1 << category
	if h.watch.score < alarm || !h.contrasted() {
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
func (r *Router) acquit(now time.Time, m *member, category profiles.Category) {
	if m.health.categories == 1<<category {
		if m.health.low {
			m.health.low = false
			r.emitMember(now, m, category)
		}
		m.health = memberHealth{}
	}
	m.health.categories &^= 1 << category
}

// speaksFor reports whether a low member's replies must decide on a low
// category, because no other is left that could show its recovery.
func (m *member) speaksFor(category profiles.Category) bool {
	return m.pool.cells[category].health.low && !m.hasHealthyPeer()
}

// judgeLowMember keeps a collapsed member's replies out of its pool's figures
// until it recovers.
func (r *Router) judgeLowMember(now time.Time, m *member, category profiles.Category, reply tally) {
	h := &m.health
	if m.pool.cells[category].health.low {
		return // a bad reply proves nothing here
	}
	if r.secondDoubt(now, m, category, reply) {
		return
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

// secondDoubt counts a low member's bad reply against its category too, once a
// healthy peer keeps giving bad ones: the member may have been blamed for the
// start of a wider collapse. It reports whether that confirmed one.
func (r *Router) secondDoubt(now time.Time, m *member, category profiles.Category, reply tally) bool {
	h := &m.pool.cells[category].health
	badness := r.badness(m.pool, category, reply, false)
	if badness <= 0 || h.watch.score < doubt || !h.lastBad || h.last == m {
		return false
	}
	h.corroborated = true
	if h.watch.add(badness, reply); h.watch.score < alarm {
		return false
	}
	r.flip(now, m, category)
	return true
}

func (r *Router) emitMember(now time.Time, m *member, category profiles.Category) {
	e := r.healthEvent(now, m.pool, category, m.health.low)
	e.Backend, e.Acceptance, e.TokensPerSecond = m.host.URL, m.health.recent.reported(), m.speed(category, 1)
	if m.health.low {
		e.Alternative, e.AlternativeTokensPerSecond = m.pool.Name, m.pool.speed(category, 1)
	}
	r.emit(e)
}
