package plan

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/draftgate/draftgate/internal/estimate"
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
	served int64 // by the new pool, before it
	pace   pace  // of the backend, in its old pool
}

// Next returns the switch to make now, if any. After one, it returns no other
// until Done is called.
func (p *Pilot) Next(now time.Time) (Switch, bool) {
	if p.busy || !p.fresh || p.model == nil {
		return Switch{}, false
	}
	// The queue may be waiting for a rescue, so only the others wait for the queue.
	proposals := []func(time.Time, Mix) *Switch{p.rescue}
	if !p.clearing {
		p.fresh, proposals = false, append(proposals, p.rollback, p.trial, p.improvement)
	}
	today := p.mix(p.model)
	for _, propose := range proposals {
		if s := propose(now, today); s != nil {
			p.busy, p.fresh, p.leaving, s.Gain = true, false, p.backend(s.Backend).pace, round(s.Gain)
			return *s, true
		}
	}
	return Switch{}, false
}

// Done ends a Switch. Took is how long the backend was out of service once it
// had drained. With an error, the caller has put the backend back if it could.
func (p *Pilot) Done(now time.Time, s Switch, took time.Duration, err error) {
	p.busy, p.fresh, p.planned, p.queued = false, false, time.Time{}, math.MaxInt
	if err != nil {
		p.forbid(now, ban{backend: s.Backend, pool: s.To})
		p.bans[ban{pool: s.To}] = backoff{until: now.Add(p.dwell)} // the fault may be the profile's
		return
	}
	p.loadTime.Add(took.Seconds(), 1, estimate.ShortWindow)
	delete(p.bans, ban{backend: s.Backend, pool: s.To})
	b, to := p.backend(s.Backend), p.pools[s.To]
	if b == nil || to == nil {
		return
	}
	b.check = &check{Switch: s, served: to.served, pace: p.leaving}
	if s.Kind == Rollback {
		p.forbid(now, ban{backend: s.Backend, pool: s.From, slower: true})
		b.check = nil
	} else if s.Kind == Trial && to.served > 0 {
		p.retries++
	}
	b.pool, b.since = s.To, now
}

// Abandon ends a Switch that wasn't begun, and holds nothing against it.
func (p *Pilot) Abandon() { p.busy = false }

// load returns how long a backend is expected to take to load a profile.
func (p *Pilot) load() time.Duration {
	return time.Duration(p.loadTime.Or(guessLoadTime*p.dwell.Seconds()) * float64(time.Second))
}

// forbid imposes a ban, for twice as long as the last time.
func (p *Pilot) forbid(now time.Time, b ban) {
	times := p.bans[b].times + 1
	p.bans[b] = backoff{now.Add(p.doubled(times)), times}
}

// doubled returns a dwell that is doubled so many times, up to the horizon.
func (p *Pilot) doubled(times int) time.Duration {
	return p.dwell * time.Duration(min(math.Exp2(float64(times)), horizon))
}

// may reports whether a backend may join a pool, dwell aside.
func (p *Pilot) may(now time.Time, b *backend, pool string) bool {
	for _, key := range []ban{{b.id, pool, false}, {b.id, pool, true}, {"", pool, false}} {
		if now.Before(p.bans[key].until) {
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
		if c == nil || !b.up {
			continue
		}
		if now.Sub(b.since) < p.dwell {
			if s := p.cutShort(b, today); s != nil {
				return s
			}
			continue
		}
		if p.pools[b.pool].served-c.served < minReplies && now.Sub(b.since) < p.horizon() {
			continue
		}
		old, here := m.index(c.From), m.index(b.pool)
		if old < 0 || !p.free(now, b, today) || !p.may(now, b, c.From) {
			b.check = nil
			continue
		}
		// The model takes a pool's backends to be alike, and this one may not be.
		gain := m.gain(today, today.moved(here, old, 1))
		was, is := m.meanWork(m.Profiles[old].at(c.pace), 1), m.meanWork(m.Profiles[here].at(b.pace), 1)
		if odd := leeway*b.pace.step > c.pace.step || leeway*b.pace.prefill > c.pace.prefill; odd && is > was {
			gain = max(gain, (1-was/is)/float64(today.total()))
		}
		if gain > worthwhile/float64(today.total()) && (c.Kind == Trial || gain > worthwhile) {
			return b.goBack(gain)
		}
		if b.check = nil; c.Kind == Trial && gain < 0 {
			p.retries = 0
		}
	}
	return nil
}

// cutShort undoes a trial that is slower by more than a misjudged step could explain.
func (p *Pilot) cutShort(b *backend, today Mix) *Switch {
	m, c := p.model, b.check
	old := m.index(c.From)
	if !p.shortTrials || c.Kind != Trial || old < 0 || !p.allowed(b, c.From) || p.pools[b.pool].served-c.served < minReplies {
		return nil
	}
	if gain := m.gain(today, today.moved(m.index(b.pool), old, 1)); gain > 1-leeway && !p.fleet.pool(b.pool).Keep {
		return b.goBack(gain)
	}
	return nil
}

// goBack returns the Switch that undoes the backend's last one.
func (b *backend) goBack(gain float64) *Switch {
	return &Switch{
		Backend: b.id, From: b.pool, To: b.check.From, Kind: Rollback, Gain: gain,
		Reason: fmt.Sprintf("%s turned out slower: going back should give %s", b.pool, GainPhrase(gain)),
	}
}

// improvement returns a step toward the best mix of trusted profiles, if the
// step alone or the whole way there repays its cost.
func (p *Pilot) improvement(now time.Time, today Mix) *Switch {
	m := p.model
	target := m.improve(today, p.bounds(today, func(b *backend, pool string) bool {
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
		GainPhrase(s.Gain), moves, today.total(), time.Duration(math.Round(p.payback(s, today, s.Gain, moves)))*time.Second)
	return s
}

// repays reports whether a gain from so many moves like s is beyond doubt, and
// likely to outlast its payback time.
func (p *Pilot) repays(now time.Time, s *Switch, today Mix, gain float64, moves int) bool {
	// This is the most by which chance typically moves a category's share.
	doubt := 1 / (2 * math.Sqrt(p.traffic.Recent.Replies())) * float64(moves) / float64(today.total())
	steady, least := now.Sub(p.traffic.Changed), worthwhile
	if steady > p.horizon() {
		least = estimate.Margin // so that switching stops
	}
	return gain > least+doubt && p.payback(s, today, gain, moves) < max(steady, p.horizon()).Seconds()
}

// payback returns the seconds that a gain takes to save the waiting that its moves cause.
func (p *Pilot) payback(s *Switch, today Mix, gain float64, moves int) float64 {
	m := p.model
	latency, load := m.Latency(today), p.load().Seconds()
	without := slices.Clone(today)
	without[m.index(s.From)]--
	// The others may be overloaded meanwhile, but only for so long. Their
	// backlog is what they can't serve, and what chance piles up at full load.
	backlog := max(m.Rate-m.Capacity(without), 0)*load/2 + math.Sqrt(m.Rate*load)/2
	cost := load * min(m.Rate*max(m.Latency(without)-latency, 0), backlog)

	// Each live conversation on the backend must be read again.
	if rate := m.Profiles[m.index(s.To)].PrefillRate; rate > 0 {
		live := conversationPause * m.Rate / float64(today.total())
		for _, c := range m.Traffic {
			cost += live * c.Share * c.Cached / rate
		}
	}
	return cost * float64(moves) / (gain * latency * m.Rate)
}
