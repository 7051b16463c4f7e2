package plan

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/draftgate/draftgate/internal/estimate"
	"github.com/draftgate/draftgate/profiles"
	"github.com/draftgate/draftgate/router"
)

// Options set how a Pilot behaves.
type Options struct {
	// MinDwell is the least time that a backend stays on a profile, counted from
	// when the Pilot first sees it there. Zero means ten minutes.
	MinDwell time.Duration
	// ShortTrials lets a trial that is plainly slower be undone before its dwell is over.
	ShortTrials bool
}

// A Fleet is what a model's status doesn't say of it. The zero Fleet has one
// drafter and nothing to switch.
type Fleet struct {
	Pools []Pool
	// Switchable lists the pools that a backend may be in, by the backend's ID.
	Switchable map[string][]string
}

// A Pool adds to the router.PoolStatus of the same name.
type Pool struct {
	Name      string         `json:"name"`
	Drafter   string         `json:"drafter,omitempty"` // as in router.Pool
	Irregular bool           `json:"irregular,omitempty"`
	Prior     profiles.Prior `json:"-"`
	Slots     int            `json:"slots,omitempty"` // of a backend that joins it; zero takes another pool's
	Keep      bool           `json:"-"`               // a rule needs it, so its last backend must stay
}

// PoolsOf describes a model's pools, and keeps those that an only rule needs.
func PoolsOf(model *router.Model, rules []router.Rule) []Pool {
	var pools []Pool
	for _, p := range model.Pools {
		role := p.Role
		switch deeper := func(o router.Pool) bool { return o.Depth > p.Depth }; {
		case role != "":
		case p.Depth == 0:
			role = profiles.Baseline
		case slices.ContainsFunc(model.Pools, deeper):
			role = profiles.Acceptance
		default:
			role = profiles.Speed
		}
		pools = append(pools, Pool{
			Name: p.Name, Drafter: p.Drafter, Irregular: p.Irregular, Prior: p.Prior,
			Keep: slices.ContainsFunc(rules, func(r router.Rule) bool { return r.Only == p.Name || r.Only == string(role) }),
		})
	}
	return pools
}

func (f *Fleet) pool(name string) Pool {
	if at := slices.IndexFunc(f.Pools, func(p Pool) bool { return p.Name == name }); at >= 0 {
		return f.Pools[at]
	}
	return Pool{Name: name}
}

// A Switch moves one backend between pools.
type Switch struct {
	Backend string `json:"backend"` // its ID
	From    string `json:"from"`
	To      string `json:"to"`
	Kind    Kind   `json:"kind"`
	Reason  string `json:"reason"` // a phrase for the log, with the figures
	// Gain is the predicted share of the mean latency that it saves, with the
	// switches that are to follow it.
	Gain float64 `json:"gain"`
}

// A Kind says why a Switch is made.
type Kind string

// The kinds of Switch.
const (
	Improve  Kind = "improve"  // toward a better mix
	Trial    Kind = "trial"    // to measure a profile, for the first time or again
	Rollback Kind = "rollback" // back from one that turned out slower
)

// A Pilot decides the switches of one model. Call Observe every second or few,
// then Next; carry out a Switch that it returns, and report that with Done. To
// only advise, never call Next. It is not safe for concurrent use.
type Pilot struct {
	dwell       time.Duration
	shortTrials bool
	traffic     estimate.Traffic
	loadTime    estimate.Average // in seconds

	observed time.Time
	fleet    Fleet
	backends []*backend // in the status's order
	pools    map[string]*record
	retries  int // in a row, of drafts that had lost
	bans     map[ban]backoff

	queued   int       // the requests that waited, at halvedAt
	halvedAt time.Time // when the queue was last empty, or half as long as before
	clearing bool      // there is a queue, and it is worth waiting out

	planned time.Time
	model   *Model // nil until there is enough to plan on
	advice  *Advice
	fresh   bool // Next hasn't looked at this plan
	busy    bool // a Switch is under way
	leaving pace // of its backend, before it
}

// A backend is what a Pilot knows of one.
type backend struct {
	id, pool string
	up       bool
	since    time.Time // in its pool
	pace     pace      // beside its pool's
	check    *check    // of its last switch, until that is judged
}

// A record is what a Pilot remembers of a pool.
type record struct {
	served   int64     // replies, since the router began
	occupied time.Time // when it last had a backend
	slots    int       // of a backend, when it last had one that was up
}

// NewPilot returns a Pilot that has seen nothing.
func NewPilot(options Options) *Pilot {
	p := &Pilot{pools: map[string]*record{}, bans: map[ban]backoff{}}
	p.SetOptions(options)
	return p
}

// SetOptions replaces the options, and keeps what was learned.
func (p *Pilot) SetOptions(options Options) {
	p.dwell, p.shortTrials = cmp.Or(options.MinDwell, defaultDwell), options.ShortTrials
	p.traffic.Batch, p.traffic.Memory, p.traffic.RateMemory = minReplies, p.horizon(), p.dwell
}

func (p *Pilot) horizon() time.Duration { return horizon * p.dwell }

// Advice returns the latest plan, or nil while too few replies have been seen.
// It covers the switchable backends, or all of them if none is switchable.
func (p *Pilot) Advice() *Advice { return p.advice }

// Observe takes the model's state, and plans if that is due: plansPerDwell times in
// a dwell, after a switch, and when the traffic changes.
func (p *Pilot) Observe(now time.Time, fleet Fleet, status router.ModelStatus) {
	p.observed = now
	counts, fallbacks := countsOf(&status)
	p.fleet, status.Pools = foldShared(fleet, status.Pools)
	p.traffic.Observe(now, counts, fallbacks)
	// A busy fleet falls behind while a backend loads, so switches cost far less apart
	// than back to back. But a queue that doesn't halve within a load time comes of an
	// overload, which only a switch can end, or of clients that wait for each reply.
	if status.Queued <= p.queued/2 {
		p.queued, p.halvedAt = status.Queued, now
	}
	p.clearing = status.Queued > 0 && now.Sub(p.halvedAt) < p.load()
	p.track(now, &status)
	if p.traffic.Shifted.Equal(now) {
		// What was slower for the old traffic may suit the new.
		p.retries = 0
		maps.DeleteFunc(p.bans, func(b ban, _ backoff) bool { return b.slower })
	}
	if p.traffic.Changed.Equal(now) || now.Sub(p.planned) >= p.dwell/plansPerDwell {
		p.plan(now, &status)
	}
}

// track follows the backends, whoever moves them.
func (p *Pilot) track(now time.Time, status *router.ModelStatus) {
	var backends []*backend
	for _, pool := range status.Pools {
		var served int64
		for _, c := range pool.Categories {
			served += c.Samples
		}
		// The router starts again when a profile is edited, and so must we.
		if r := p.pools[pool.Name]; r == nil || served < r.served {
			p.pools[pool.Name] = &record{occupied: now}
		}
		r := p.pools[pool.Name]
		r.served = served
		for _, s := range pool.Backends {
			b := cmp.Or(p.backend(s.ID), &backend{id: s.ID})
			if b.pool != pool.Name {
				b.pool, b.since, b.check, p.planned = pool.Name, now, nil, time.Time{}
			}
			b.up = s.State == router.Up && s.Breaker != router.Open
			b.pace.step = ratio(valueOr(s.StepMillis, 0), valueOr(pool.StepMillis, 0))
			b.pace.prefill = ratio(prefillRate(pool.PrefillRateAtMean, pool.PrefillRate), prefillRate(s.PrefillRateAtMean, s.PrefillRate))
			if s.State == router.Up { // One that is loading still shows its last pool's slots.
				r.slots = valueOr(s.Slots, guessSlots)
			}
			r.occupied = now
			backends = append(backends, b)
		}
	}
	p.backends = backends
}

func (p *Pilot) plan(now time.Time, status *router.ModelStatus) {
	p.planned, p.model = now, nil
	m := &Model{Traffic: p.traffic.Recent.Classes()}
	for i := range status.Pools {
		profile, r := profileOf(&p.fleet, &status.Pools[i]), p.pools[status.Pools[i].Name]
		profile.Slots = cmp.Or(r.slots, profile.Slots)
		m.Profiles = append(m.Profiles, profile)
	}
	today := p.mix(m)
	if p.traffic.Recent.Replies() < minReplies || today.total() == 0 || !m.fill() {
		return
	}
	// Clients that wait for each reply keep any fleet full without a long queue.
	m.Rate = min(p.traffic.Rate(), maxLoad*m.Capacity(today))

	p.model, p.fresh = m, true
	p.advice = m.describe(today, m.improve(today, p.bounds(today, func(b *backend, pool string) bool {
		return len(p.fleet.Switchable) == 0 || p.allowed(b, pool)
	})))
}

func (m *Model) index(name string) int {
	return slices.IndexFunc(m.Profiles, func(p Profile) bool { return p.Name == name })
}

// mix counts the backends that serve, and one that is being switched.
func (p *Pilot) mix(m *Model) Mix {
	mix := make(Mix, len(m.Profiles))
	for _, b := range p.backends {
		if at := m.index(b.pool); at >= 0 && (b.up || p.busy && p.fleet.Switchable[b.id] != nil) {
			mix[at]++
		}
	}
	return mix
}

func (p *Pilot) backend(id string) *backend {
	if at := slices.IndexFunc(p.backends, func(b *backend) bool { return b.id == id }); at >= 0 {
		return p.backends[at]
	}
	return nil
}

func (p *Pilot) allowed(b *backend, pool string) bool {
	return pool != b.pool && slices.Contains(p.fleet.Switchable[b.id], pool)
}

// bounds returns how far the mix can go by the moves that may permits.
func (p *Pilot) bounds(today Mix, may func(*backend, string) bool) bounds {
	l := bounds{slices.Clone(today), slices.Clone(today)}
	for _, b := range p.backends {
		movable := false
		for to, profile := range p.model.Profiles {
			if b.up && may(b, profile.Name) {
				l.most[to]++
				movable = true
			}
		}
		if movable {
			l.least[p.model.index(b.pool)]--
		}
	}
	for i, profile := range p.model.Profiles {
		if p.fleet.pool(profile.Name).Keep {
			l.least[i] = max(l.least[i], min(today[i], 1))
		}
	}
	return l
}
