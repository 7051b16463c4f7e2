package plan

import (
	"fmt"
	"math"
	"slices"
	"time"
)

const (
	// patience is the dwells within which a switch must repay its cost, unless the
	// traffic has already been steady for longer.
	patience = 6
	// For this many dwells after the traffic changes, the mix is tuned for gains as
	// small as fine. From then on it takes coarse, so that switching stops.
	settling     = 12
	fine, coarse = 0.007, 0.03
	// noise is twice the error in a predicted gain that rests on one reply.
	noise = 0.5
	// maxDoublings bounds a wait that doubles, so that a retry does come.
	maxDoublings = 4
)

// A ban keeps a backend, or with no backend all of them, out of a pool.
type ban struct {
	backend, pool string
	slower        bool // else the switch failed
}

type backoff struct {
	until time.Time
	times int
}

// A check is what is needed to judge a switch once replies have come.
type check struct {
	Switch
	served float64 // by the new pool, before it
	pace   float64 // the backend's step over its old pool's
}

// Next returns the switch to make now, if any. After one, it returns no other
// until Done is called.
func (p *Pilot) Next(now time.Time) (Switch, bool) {
	if p.busy || !p.fresh || p.model == nil {
		return Switch{}, false
	}
	// The queue may be waiting for a rescue, so only the others wait for the queue.
	proposals := []func(time.Time, Mix) *Switch{p.rescue}
	if !p.backlog.clearing(now, p.loadTime) {
		p.fresh, proposals = false, append(proposals, p.rollback, p.improvement, p.trial, p.retry)
	}
	today := p.mix(p.model)
	for _, propose := range proposals {
		if s := propose(now, today); s != nil {
			p.busy, p.fresh, p.leaving, s.Gain = true, false, p.pace(p.backend(s.Backend)), round(s.Gain)
			return *s, true
		}
	}
	return Switch{}, false
}

// Done ends a Switch. Took is how long the backend was out of service once it
// had drained. With an error, the caller has put the backend back if it could.
func (p *Pilot) Done(now time.Time, s Switch, took time.Duration, err error) {
	p.busy, p.fresh, p.planned, p.backlog = false, false, time.Time{}, backlog{}
	if err != nil {
		p.forbid(now, ban{backend: s.Backend, pool: s.To}, 4*p.dwell)
		p.forbid(now, ban{pool: s.To}, p.dwell) // the fault may be the profile's
		return
	}
	p.loads++
	p.loadTime += (took - p.loadTime) / time.Duration(min(p.loads, 4))
	delete(p.bans, ban{backend: s.Backend, pool: s.To})
	delete(p.bans, ban{pool: s.To})
	b, to := p.backend(s.Backend), p.pools[s.To]
	if b == nil || to == nil {
		return
	}
	switch s.Kind {
	case Rollback:
		p.forbid(now, ban{backend: s.Backend, pool: s.From, slower: true}, 2*p.dwell)
		b.check = nil
	case Trial:
		if to.served > 0 {
			p.history.restart() // or old replies would outvote the trial's
			p.retries++
		}
		to.tried = true
		fallthrough
	case Improve:
		b.check = &check{Switch: s, served: to.served, pace: p.leaving}
	}
	b.pool, b.since = s.To, now
}

// Abandon ends a Switch that wasn't begun, and holds nothing against it.
func (p *Pilot) Abandon() { p.busy = false }

func (p *Pilot) forbid(now time.Time, b ban, first time.Duration) {
	if p.bans[b] == nil {
		p.bans[b] = &backoff{}
	}
	wait := p.bans[b]
	wait.until = now.Add(first << min(wait.times, maxDoublings))
	wait.times++
}

// may reports whether a backend may join a pool, dwell aside.
func (p *Pilot) may(now time.Time, b *backend, pool string) bool {
	for _, key := range []ban{{b.id, pool, false}, {b.id, pool, true}, {"", pool, false}} {
		if wait := p.bans[key]; wait != nil && now.Before(wait.until) {
			return false
		}
	}
	return p.allowed(b, pool)
}

// free reports whether a backend may leave its pool now.
func (p *Pilot) free(now time.Time, b *backend, today Mix) bool {
	needed := p.fleet.pool(b.pool).Keep && today[p.model.index(b.pool)] <= 1
	return b.up && !needed && now.Sub(b.since) >= p.dwell
}

// trusted reports whether a pool's speed is known well enough to count on.
func (p *Pilot) trusted(profile *Profile) bool {
	return !profile.Predicted && (p.pools[profile.Name].served >= minReplies || p.fleet.pool(profile.Name).Prior.StepTime > 0)
}

// pace returns a backend's step time over its pool's.
func (p *Pilot) pace(b *backend) float64 {
	if b.step == 0 {
		return 1
	}
	return b.step / p.model.Profiles[p.model.index(b.pool)].Step
}

// bestMove returns the single move that m rates highest among those wanted.
func (p *Pilot) bestMove(now time.Time, m *Model, today Mix, wanted func(from, to int) bool) (best *Switch) {
	rated := map[[2]int]bool{}
	for _, b := range p.backends {
		from := m.index(b.pool)
		for to, profile := range m.Profiles {
			if rated[[2]int{from, to}] || b.check != nil || !p.may(now, b, profile.Name) || !p.free(now, b, today) || !wanted(from, to) {
				continue
			}
			rated[[2]int{from, to}] = true
			if gain := m.gain(today, today.moved(from, to, 1)); best == nil || gain > best.Gain {
				best = &Switch{Backend: b.id, From: b.pool, To: profile.Name, Gain: gain}
			}
		}
	}
	return best
}

// rescue fills a pool that a rule needs and that has no backend left, not even
// one that is down and may return.
func (p *Pilot) rescue(now time.Time, today Mix) *Switch {
	s := p.bestMove(now, p.model, today, func(_, to int) bool {
		name := p.model.Profiles[to].Name
		return p.fleet.pool(name).Keep && !slices.ContainsFunc(p.backends, func(b *backend) bool { return b.pool == name })
	})
	if s != nil {
		s.Kind, s.Reason = Improve, "a rule needs "+s.To+", which has no backend"
	}
	return s
}

// rollback judges the switches whose backends have had their dwell, and undoes
// one that made things slower.
func (p *Pilot) rollback(now time.Time, today Mix) *Switch {
	m := p.model
	for _, b := range p.backends {
		c := b.check
		if c == nil || !b.up || now.Sub(b.since) < p.dwell {
			continue
		}
		if p.pools[b.pool].served-c.served < minReplies && now.Sub(b.since) < patience*p.dwell {
			continue
		}
		old, here := m.index(c.From), m.index(b.pool)
		if old < 0 || !p.free(now, b, today) || !p.may(now, b, c.From) {
			b.check = nil
			continue
		}
		// The model takes a pool's backends to be alike, and this one may not be.
		gain := m.gain(today, today.moved(here, old, 1))
		was, is := m.meanWork(&m.Profiles[old], 1)*c.pace, m.meanWork(&m.Profiles[here], 1)*p.pace(b)
		if odd := p.pace(b) > 1.25*c.pace; odd && is > was {
			gain = max(gain, (1-was/is)/float64(today.total()))
		}
		if gain > worthwhile/float64(today.total()) && (c.Kind == Trial || gain > worthwhile) {
			return &Switch{
				Backend: b.id, From: b.pool, To: c.From, Kind: Rollback, Gain: gain,
				Reason: fmt.Sprintf("%s turned out slower: going back should give %s", b.pool, change(gain)),
			}
		}
		if b.check = nil; c.Kind == Trial && gain < 0 {
			p.retries = 0
		}
	}
	return nil
}

// improvement returns a step toward the best mix of trusted profiles, if the
// step alone or the whole way there repays its cost.
func (p *Pilot) improvement(now time.Time, today Mix) *Switch {
	m := p.model
	target := m.improve(today, p.limits(today, func(b *backend, pool string) bool {
		return p.may(now, b, pool) && p.trusted(&m.Profiles[m.index(pool)])
	}))
	s := p.bestMove(now, m, today, func(from, to int) bool { return today[from] > target[from] && today[to] < target[to] })
	if s == nil {
		return nil
	}
	moves := 0
	for i := range today {
		moves += max(target[i]-today[i], 0)
	}
	if whole := m.gain(today, target); p.repays(now, s, today, whole, moves) {
		s.Gain = whole
	} else if moves = 1; !p.repays(now, s, today, s.Gain, 1) {
		return nil
	}
	s.Kind = Improve
	s.Reason = fmt.Sprintf("predicted %s after %d of %d backends switch, which repays the cost in %s",
		change(s.Gain), moves, today.total(), p.payback(s, today, s.Gain, moves).Round(time.Second))
	return s
}

// repays reports whether a gain from so many moves like s is beyond doubt, and
// likely to outlast its payback time. Traffic that has only just changed may
// soon change back.
func (p *Pilot) repays(now time.Time, s *Switch, today Mix, gain float64, moves int) bool {
	doubt := noise / math.Sqrt(p.history.replies()) * float64(moves) / float64(today.total())
	age, least := max(p.history.age(), now.Sub(p.changed)), fine
	if now.Sub(p.changed) > settling*p.dwell {
		least = coarse
	}
	return gain > least+doubt && p.payback(s, today, gain, moves) < max(age, min(patience*p.dwell, 30*age))
}

// payback returns how long a gain takes to save the waiting that its moves cause.
func (p *Pilot) payback(s *Switch, today Mix, gain float64, moves int) time.Duration {
	m := p.model
	latency, load := m.Latency(today), p.loadTime.Seconds()
	without := slices.Clone(today)
	without[m.index(s.From)]--
	// The others may be overloaded meanwhile, but only for so long. Their
	// backlog is what they can't serve, and what chance piles up at full load.
	backlog := max(m.Rate-m.Capacity(without), 0)*load/2 + math.Sqrt(m.Rate*load)/2
	cost := load * min(m.Rate*max(m.Latency(without)-latency, 0), backlog)

	// Each conversation on the backend must be read again. Llama-server holds a few
	// dozen, and no more are live than sent a request in the last minute.
	if rate := m.Profiles[m.index(s.To)].PrefillRate; rate > 0 {
		live := min(32, 60*m.Rate/float64(today.total()))
		for _, c := range m.Traffic {
			cost += live * c.Share * c.Cached / rate
		}
	}
	const never = 1e9
	return time.Duration(min(cost*float64(moves)/(gain*latency*m.Rate), never) * float64(time.Second))
}
