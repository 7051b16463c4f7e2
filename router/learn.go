package router

import (
	"math"
	"time"

	"github.com/draftgate/draftgate/internal/estimate"
)

// A sample is a whole reply, as replicas tell each other of it.
type sample struct {
	Outcome
	estimate.Setting
}

func (s *sample) reply() *estimate.Reply {
	return &estimate.Reply{
		Setting: s.Setting, PromptTokens: s.PromptTokens, CachedTokens: s.CachedTokens, OutputTokens: s.OutputTokens,
		Prefill: s.Prefill.Seconds(), Decode: s.Decode.Seconds(), Elapsed: s.Elapsed.Seconds(),
		Drafted: s.Drafted, Accepted: s.Accepted, Steps: s.Steps, Depth: s.Depth,
		Looping: s.Looping, Uncounted: s.Uncounted, CacheUnknown: s.CacheUnknown, VaryingDepth: s.VaryingDepth, Loaded: s.Loaded,
		OwnDrafts: s.OwnDrafts,
	}
}

// succeed learns from a lease whose reply is whole.
func (r *Router) succeed(now time.Time, lease *Lease, outcome *Outcome, concurrency float64) {
	held := &lease.held
	j, m, h := held.job, held.member, held.member.host
	s := sample{*outcome, estimate.Setting{
		Category: j.Category, Variant: j.text.Variant, Traits: j.text.Traits, Size: j.PromptTokens,
		Concurrency: concurrency, Continued: j.continued, BestTurn: j.text.LastTurn.Best, AskedDepth: held.asked,
		Wall: now.Sub(held.started) - outcome.Blocked, Queued: h.noteQueueing(now, held, outcome) || held.overbooked,
	}}
	if h.lastReply.After(held.started) {
		s.Shared = min(float64(h.lastReply.Sub(held.started))/float64(now.Sub(held.started)), 1)
	}
	h.lastReply = now
	h.noteCacheSaving(m, outcome)
	lease.noteCacheUse(outcome)
	if r.noteCrowding(now, lease, outcome) {
		return // The load did this, not the text.
	}
	if outcome.CacheUnknown {
		s.AssumedCached = int(held.cached)
	}

	record(&r.journal, &r.journal.body.Replies, sharedReply{m.source(), s})
	drafted := r.learn(now, m, &s)
	if held.turn != nil && drafted.Pool != nil {
		held.turn.drafted = drafted
	}
}

// learn takes a reply from a member, this replica's or another's.
func (r *Router) learn(now time.Time, m *member, s *sample) estimate.Turn {
	m.pool.model.Advance(now)
	drafted := m.Learn(s.reply())
	m.host.noteOverhead(m)
	r.publish(now, m)
	return drafted
}

// noteOverhead sets how many requests a host may have beyond its slots. A request that
// is on the network, or waits behind other clients, keeps none of them busy. So to send
// no more than it has slots would leave a distant backend idle part of the time. A
// configured number of slots is a limit all the same.
func (h *host) noteOverhead(m *member) {
	h.ahead = 0
	if h.Slots == 0 && m.ownOverhead() > 0 {
		h.ahead = int(min(math.Ceil(float64(h.report.Slots)*m.OverheadShare()), math.MaxInt16))
	}
}

// noteCrowding looks for an engine whose drafts break above some concurrency, so that
// its replies come back empty with nothing accepted. It reports whether this one did.
func (r *Router) noteCrowding(now time.Time, lease *Lease, outcome *Outcome) bool {
	m := lease.held.member
	if outcome.Empty {
		m.empty++
	}
	if outcome.Drafted <= 0 || lease.held.peak <= 1 {
		return false
	}
	broken := outcome.Empty && outcome.Accepted == 0
	if m.host.crowded.Add(now, broken, lease.held.peak) {
		slots, _ := m.host.crowded.Limit(now)
		r.emit(Event{
			Time: now, Kind: EventCrowded, Model: lease.Model, Pool: m.pool.Name,
			Backend: m.host.URL, Category: lease.Category, Slots: slots,
		})
	}
	return broken
}

// noteQueueing looks for a server that doesn't tell its slots and has only one, so that
// requests can wait here for the best backend and not there. It reports whether this
// one waited there: it could have begun long before the last reply ended, and didn't.
func (h *host) noteQueueing(now time.Time, held *reservation, outcome *Outcome) (waited bool) {
	if h.Slots+h.report.Slots == 0 && !h.parallel && outcome.Decode > 0 && !outcome.Loaded {
		overlap := h.lastReply.Sub(now.Add(-outcome.Decode))
		h.parallel = overlap > outcome.Decode/2
		if waited = overlap < jitter && h.lastReply.Sub(held.started).Seconds() > held.prefill; waited {
			h.queueing.Add(now, true, 2)
		}
	}
	_, limited := h.queueing.Limit(now)
	h.serial = limited && !h.parallel
	return waited
}
