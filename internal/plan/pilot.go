package plan

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/draftgate/draftgate/profiles"
	"github.com/draftgate/draftgate/router"
)

// Options set how a Pilot behaves.
type Options struct {
	// MinDwell is the least time that a backend stays on a profile, counted from
	// when the Pilot first sees it there. Zero means ten minutes.
	MinDwell time.Duration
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
	Name      string
	Drafter   string // as in router.Pool
	Irregular bool
	Prior     profiles.Prior
	Slots     int  // of a backend that joins it; zero takes another pool's
	Keep      bool // a rule needs it, so its last backend must stay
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
	dwell    time.Duration
	loadTime time.Duration
	loads    int // behind loadTime

	fleet    Fleet
	backends []*backend // in the status's order
	history  history
	backlog  backlog
	pools    map[string]*record
	retries  int // in a row, of drafts that had lost
	fallen   int // categories in fallback
	bans     map[ban]*backoff

	changed time.Time // when the traffic last did, or began
	before  ledger    // the traffic before that change
	planned time.Time
	model   *Model // nil until there is enough to plan on
	advice  *Advice
	fresh   bool    // Next hasn't looked at this plan
	busy    bool    // a Switch is under way
	leaving float64 // the pace of its backend, before it
}

// A backend is what a Pilot knows of one.
type backend struct {
	id, pool string
	up       bool
	since    time.Time // in its pool
	step     float64   // its own, in seconds; zero if unknown
	check    *check    // of its last switch, until that is judged
}

// A record is what a Pilot remembers of a pool.
type record struct {
	yield   [profiles.NumCategories]float64
	share   [profiles.NumCategories]float64 // of the traffic, when that was measured
	slots   int
	served  float64   // replies, since the router began
	vacated time.Time // when it last had a backend
	tried   bool      // a trial of it has begun
}

// remember keeps a profile's yields for when nothing measures them. Those of a
// category that has become rare are left alone: what still bears its label is
// mostly mislabelled, and says nothing of it when it returns.
func (r *record) remember(profile *Profile, traffic []Class, seen drafting) {
	const rare, many = 0.25, 100
	replies := 0.0
	for _, d := range seen {
		replies += d.replies
	}
	for _, class := range traffic {
		if c := class.Category; seen[c].replies > 0 && class.Share >= rare*r.share[c] {
			r.yield[c] = profile.TokensPerStep[c]
			if replies >= many {
				r.share[c] = class.Share
			}
		}
	}
}

// minReplies are needed for a plan, and to trust what was measured of a pool.
const minReplies = 8

// NewPilot returns a Pilot that has seen nothing.
func NewPilot(options Options) *Pilot {
	p := &Pilot{pools: map[string]*record{}, bans: map[ban]*backoff{}}
	p.SetOptions(options)
	return p
}

// SetOptions replaces the options, and keeps what was learned.
func (p *Pilot) SetOptions(options Options) {
	p.dwell = cmp.Or(options.MinDwell, 10*time.Minute)
	if p.loads == 0 {
		// Nobody sets a dwell near the time that a load takes.
		p.loadTime = min(30*time.Second, p.dwell/10)
	}
}

// Advice returns the latest plan, or nil while too few replies have been seen.
// It covers the switchable backends, or all of them if none is switchable.
func (p *Pilot) Advice() *Advice { return p.advice }

// Observe takes the model's state, and plans if that is due: 20 times in a
// dwell, after a switch, and when a category falls back or recovers.
func (p *Pilot) Observe(now time.Time, fleet Fleet, status router.ModelStatus) {
	if p.changed.IsZero() {
		p.changed = now
	}
	p.fleet = fleet
	p.history.add(now, &status)
	p.backlog.see(now, status.Queued)
	p.track(now, &status)
	fallen := 0
	for _, pool := range status.Pools {
		for _, c := range pool.Categories {
			if c.State == router.CategoryFallback {
				fallen++
			}
		}
	}
	if fallen != p.fallen || now.Sub(p.planned) >= p.dwell/20 {
		p.fallen, p.planned = fallen, now
		p.plan(now, &status)
	}
}

// track follows the backends, whoever moves them.
func (p *Pilot) track(now time.Time, status *router.ModelStatus) {
	known := map[string]*backend{}
	for _, b := range p.backends {
		known[b.id] = b
	}
	p.backends = nil
	for _, pool := range status.Pools {
		served := p.history.last.pool(pool.Name).replies
		// The router starts again when a profile is edited, and so must we.
		if r := p.pools[pool.Name]; r == nil || served < r.served {
			p.pools[pool.Name] = &record{vacated: now}
		}
		r := p.pools[pool.Name]
		r.served = served
		for _, s := range pool.Backends {
			b := cmp.Or(known[s.ID], &backend{id: s.ID})
			if b.pool != pool.Name {
				b.pool, b.since, b.check, p.planned = pool.Name, now, nil, time.Time{}
			}
			b.up, b.step = s.State == router.Up && s.Breaker != router.Open, 0
			if s.StepMillis != nil {
				b.step = *s.StepMillis / 1000
			}
			r.vacated = now
			p.backends = append(p.backends, b)
		}
	}
}

func (p *Pilot) plan(now time.Time, status *router.ModelStatus) {
	m := &Model{}
	for i := range status.Pools {
		pool := p.fleet.pool(status.Pools[i].Name)
		profile, r := profileOf(pool, &status.Pools[i]), p.pools[pool.Name]
		r.slots = cmp.Or(profile.Slots, r.slots)
		profile.Slots = r.slots
		for c := range profile.TokensPerStep {
			profile.TokensPerStep[c] = cmp.Or(r.yield[c], pool.Prior.ByCategory[c], pool.Prior.TokensPerStep)
		}
		m.Profiles = append(m.Profiles, profile)
	}
	if dropped := p.history.trim(m.Profiles, patience*p.dwell); dropped != nil {
		// One change may be found twice, the second time more exactly.
		if p.before == nil || now.Sub(p.changed) >= p.dwell {
			p.before = dropped
		}
		p.changed, p.retries = now, 0
		// What was slower for the old traffic may suit the new.
		maps.DeleteFunc(p.bans, func(b ban, _ *backoff) bool { return b.slower })
	}
	p.model = nil
	today := p.mix(m)
	if p.history.replies() < minReplies || today.total() == 0 || !m.fill() {
		return
	}
	window := p.history.window()
	m.Traffic = trafficOf(window)
	for i := range m.Profiles {
		profile := &m.Profiles[i]
		m.learnYield(profile, window)
		p.pools[profile.Name].remember(profile, m.Traffic, draftingOf(window, m.kin(profile)))
	}
	// Clients that wait for each reply keep any fleet full without a long queue,
	// and near full load the model would turn small differences into large ones.
	m.Rate = min(p.history.rate(p.dwell), busiest*m.Capacity(today))

	p.model, p.fresh = m, true
	if len(p.fleet.Switchable) == 0 {
		p.advice = m.describe(today, m.improve(today, p.keeping(unlimited(len(today), today.total()), today)))
		return
	}
	p.advice = m.describe(today, m.improve(today, p.limits(today, p.allowed)))
}

// busiest is the highest load that is planned for.
const busiest = 0.9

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

// limits returns how far the mix can go by the moves that may permits.
func (p *Pilot) limits(today Mix, may func(*backend, string) bool) limits {
	l := limits{slices.Clone(today), slices.Clone(today)}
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
	return p.keeping(l, today)
}

func (p *Pilot) keeping(l limits, today Mix) limits {
	for i, profile := range p.model.Profiles {
		if p.fleet.pool(profile.Name).Keep {
			l.least[i] = max(l.least[i], min(today[i], 1))
		}
	}
	return l
}
