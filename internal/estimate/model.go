package estimate

import (
	"cmp"
	"slices"
	"time"

	"github.com/draftgate/draftgate/profiles"
)

// A Model is what is known of one model's pools and traffic. Its owner lays out
// Pools and their Backends, and calls Refresh after each change to them.
type Model struct {
	Name    string
	Pools   []*Pool
	Lengths Lengths
	Pauses  [NumEndings]Pauses
	// Threshold is the reported acceptance under which a speed pool falls back. Zero
	// judges each pool against its own past. See SetThreshold.
	Threshold float64
	// ProbeInterval is how often traffic that has fallen back is probed, beyond its
	// share. Zero means never.
	ProbeInterval time.Duration
	// Frozen takes the priors for the truth, and learns only what the traffic is like.
	Frozen bool

	// These two are for the owner to clear.
	Changes []Change
	Recast  bool // a pool's role has changed

	requests int64 // that were sent

	// rounds is the clock by which estimates age. A round is one request for each
	// backend, or roundLength, so that doubt grows in step with both time and use.
	rounds  float64
	now     time.Time
	service Average // the time that engines take for a request

	// epoch counts drops and recoveries. A conversation's own acceptance says nothing
	// once one has come between its turns.
	epoch int64
}

// A Profile is what the config says of a pool.
type Profile struct {
	Fingerprint string        // changes when what was learned no longer holds
	Role        profiles.Role // empty if it should follow from the depth
	Depth       int           // or profiles.UnknownDepth
	Drafter     string        // equal for pools whose acceptance predicts each other's
	// Irregular is set where one depth doesn't predict another: n-gram drafts, and
	// drafts that stop early.
	Irregular bool
	Prior     profiles.Prior
	// DepthInRequest is set if each request asks for Depth, which a server may not heed.
	DepthInRequest bool
}

// A Pool is what is known of the backends that run one profile.
type Pool struct {
	Model    *Model
	Name     string
	Config   Profile
	Backends []*Backend

	// These are as configured, or else as the replies show.
	Role      profiles.Role
	Depth     int
	irregular bool
	restarted float64 // the Model's rounds when a backend of it last started

	speed      speed // of its backends together, for those not yet measured
	categories [profiles.NumCategories]categoryStats
	variants   variants
	traits     traitEffects
}

// A Backend is what is known of a server in one pool.
type Backend struct {
	ID     string
	Pool   *Pool
	Server Server
	*Machine

	stepCost stepCost
	sameAs   *Pool // see SameAs

	drafts draftHistory
	drop   drop // in all categories
	// forgone is what passing the backend over may have lost; see Backend.WorthTrying.
	forgone   [profiles.NumCategories]float64
	surprised *categoryStats // see Backend.learnStep
	LastSent  int64          // the number of the latest request that it was sent

	// Impossible counts the replies whose counts contradicted each other.
	Impossible int64
}

// A Server tells what its replies don't show.
type Server interface {
	Usable() bool
	// HidesDrafts reports whether its engine never says that it drafts.
	HidesDrafts() bool
}

// Advance lets the estimates age until now.
func (m *Model) Advance(now time.Time) {
	if now.After(m.now) {
		m.rounds += float64(now.Sub(cmp.Or(m.now, now))) / float64(roundLength)
		m.now = now
	}
}

// TypicalService returns the time that engines take for one of the model's requests.
func (m *Model) TypicalService() float64 { return m.service.Or(0) }

// Refresh derives the pools' depths, roles and yields from what is known.
func (m *Model) Refresh() {
	deepest := 0
	for _, p := range m.Pools {
		p.refreshDepth()
		deepest = max(deepest, p.Depth)
	}
	for _, p := range m.Pools {
		was := p.Role
		switch overruled := p.overruled(); {
		case overruled && p.Depth == profiles.UnknownDepth:
			p.Role = ""
		case !overruled && (p.Config.Role != "" || p.Depth == profiles.UnknownDepth):
			p.Role = p.Config.Role
		case p.Depth == 0:
			p.Role = profiles.Baseline
		case p.Depth == deepest:
			p.Role = profiles.Speed
		default:
			p.Role = profiles.Acceptance
		}
		m.Recast = m.Recast || p.Role != was
	}
	for _, p := range m.Pools {
		m.refreshYields(p, 0)
	}
}

func (p *Pool) refreshDepth() {
	for _, b := range p.Backends {
		if !slices.ContainsFunc(b.Backends, func(o *Backend) bool { return o.Pool.Config.DepthInRequest }) {
			b.rule = depthRule{} // No request is left to check it.
		}
	}
	p.Depth = p.Config.Depth
	p.irregular = p.Config.Irregular || slices.ContainsFunc(p.Backends, func(b *Backend) bool { return b.drafts.varies })
	overruled := p.overruled()
	if overruled {
		p.Depth = profiles.UnknownDepth
	}
	for _, b := range p.Backends {
		b.sameAs = b.findSameAs()
		switch {
		case overruled:
			p.Depth, p.irregular = max(p.Depth, b.rule.Depth), p.irregular || b.rule.Depth == profiles.UnknownDepth
		case p.Config.Depth == profiles.UnknownDepth:
			p.Depth = max(p.Depth, b.depth())
		}
	}
}

// workingDepth is the depth to reckon with: the known one, or a usual one for the role.
func (p *Pool) workingDepth() int {
	switch {
	case p.Depth != profiles.UnknownDepth:
		return p.Depth
	case p.Role == profiles.Acceptance:
		return 1
	case p.Role == profiles.Baseline:
		return 0
	}
	return GuessDepth
}

// Usable reports whether any of the pool's backends can serve.
func (p *Pool) Usable() bool {
	return slices.ContainsFunc(p.Backends, func(b *Backend) bool { return b.Server.Usable() })
}

// Restarted notes that the server may be a new process, in which whatever made
// acceptance drop may be fixed. First contact is no restart.
func (b *Backend) Restarted(firstContact bool) {
	b.drop.probes.followUp, b.Pool.restarted = true, b.Pool.Model.rounds
	for c := range b.Pool.categories {
		b.Pool.categories[c].drop.probes.followUp = true
	}
	b.speed.step.unanswered, b.speed.prefill.unanswered, b.stepCost.unanswered = 0, 0, 0
	b.refusesUntil = time.Time{}
	if b.drafts.varies && !firstContact {
		b.drafts = draftHistory{}
		b.Pool.Model.Refresh()
	}
}

// AddLoadTime takes the seconds that the backend was seen to need for loading its model.
func (b *Backend) AddLoadTime(seconds float64) { b.loadTime.Add(seconds, 1, Confirmations) }

// A Request is what bears on a request's time, wherever it goes.
type Request struct {
	Category profiles.Category
	// Odds are the classifier's probabilities. All zero means that Category is certain.
	Odds     *[profiles.NumCategories]float32
	Variant  Variant
	Traits   Traits
	Output   float64 // predicted tokens
	LastTurn Turn

	length int // see lengthClass
}

// NewRequest returns a Request for a prompt of the gateway's estimated size.
func NewRequest(c profiles.Category, size int, isGreedy, isThinking bool) Request {
	return Request{Category: c, Variant: variantOf(size, isGreedy, isThinking), length: lengthClass(size)}
}

// Sent notes that the backend has been given a request.
func (b *Backend) Sent(r *Request) {
	m := b.Pool.Model
	m.requests++
	m.rounds += 1 / float64(len(m.Pools)*len(b.Pool.Backends))
	b.forgone[r.Category], b.LastSent = 0, m.requests
	b.speed.prefill.unanswered++
	if r.Output >= minOutput {
		b.speed.step.unanswered++
		b.stepCost.unanswered++
	}
	if d := b.dropOf(r); d != nil {
		d.probes.last, d.probes.passed, d.probes.followUp = m.now, 0, false
		b.Pool.shareDrop(r.Category)
	}
}
