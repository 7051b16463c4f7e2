package router

import (
	"slices"
	"time"

	"github.com/draftgate/draftgate/profiles"
)

// A model is the live side of a Model.
type model struct {
	name     string
	pools    []*pool
	members  []*member // of all pools, in the plan's order
	drafters map[string]*drafter

	service       mean // the predicted seconds of a lease
	lengths       lengths
	conversations conversations

	requests  int64 // leases granted; the clock by which estimates go stale
	lastProbe int64 // on that clock
	// epoch counts collapses and recoveries. A conversation's own acceptance
	// says nothing once one has come between its turns.
	epoch int64
	// recast is set when a pool's role changes, until the queue has followed.
	recast bool
}

// A pool is the live side of a Pool.
type pool struct {
	Pool
	model   *model
	index   int // in model.pools
	members []*member
	drafter *drafter

	role  profiles.Role // Role, or else what the depth implies
	depth int           // Depth, or else what replies show
	pace  pace          // of its members together, for those not yet measured

	irregular bool // Irregular, or else what replies show

	cells    [profiles.NumCategories]cell
	overall  tally // the parent of thin cells
	variants variants
}

// A member is a host in one pool, with what was learned of it there.
type member struct {
	pool    *pool
	host    *host
	retired bool // it has left the plan

	pace    pace
	cache   cache
	drafts  draftHistory
	anchors anchors
	health  memberHealth
	probes  probeState
	used    int64 // model.requests at its last lease
	// abandoned counts the clients that waited on it and then left, since its last whole reply.
	abandoned int

	looping, empty, impossible int64 // replies left out of the estimates
}

// SetPlan replaces the plan. Running leases go on, and waiting requests follow
// the new plan. What was learned of a pool is kept unless its Fingerprint
// changed.
func (r *Router) SetPlan(now time.Time, plan *Plan) []Grant {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, h := range r.order {
		for _, m := range h.members {
			m.retired = true
		}
		h.members = nil
	}
	thresholdChanged := plan.FallbackBelow != r.plan.FallbackBelow
	old := r.models
	r.plan, r.order, r.models = plan, nil, make(map[string]*model, len(plan.Models))
	for i := range plan.Models {
		spec := &plan.Models[i]
		m := old[spec.Name]
		if m == nil {
			m = &model{name: spec.Name, conversations: newConversations()}
		}
		r.models[spec.Name] = m
		before := m.members
		r.build(now, m, spec)
		if slices.ContainsFunc(before, func(m *member) bool { return m.retired }) {
			m.forgetRetired()
		}
		if thresholdChanged {
			m.forgetFallbacks()
		}
		m.refresh()
	}
	r.dropHosts(now)
	r.queue.expiry = now // the limit may have changed
	r.expire(now)
	r.review(now)
	return r.collect()
}

func (r *Router) build(now time.Time, m *model, spec *Model) {
	oldPools, oldDrafters := m.pools, m.drafters
	m.pools, m.members, m.drafters = nil, nil, map[string]*drafter{}
	for i, poolSpec := range spec.Pools {
		p := takePredecessor(&oldPools, spec, &poolSpec)
		oldMembers := p.members
		p.Pool, p.model, p.index, p.members = poolSpec, m, i, nil
		m.pools = append(m.pools, p)

		if m.drafters[p.Drafter] == nil {
			m.drafters[p.Drafter] = &drafter{}
		}
		// A drafter's record is as good as the pools that made it.
		if p.drafter != nil && p.drafter == oldDrafters[p.Drafter] {
			*m.drafters[p.Drafter] = *p.drafter
		}
		p.drafter = m.drafters[p.Drafter]

		for _, backend := range poolSpec.Backends {
			h := r.configure(now, backend)
			joined := &member{pool: p, host: h}
			if at := slices.IndexFunc(oldMembers, func(o *member) bool { return o.host == h }); at >= 0 {
				joined = oldMembers[at]
				joined.retired = false
			}
			h.members = append(h.members, joined)
			p.members = append(p.members, joined)
			m.members = append(m.members, joined)
		}
	}
}

// forgetRetired drops what points at members that have left the plan, which would
// keep their pools in memory and their doubts open.
func (m *model) forgetRetired() {
	turns := &m.conversations.turns
	for hash := range turns.places {
		switch t, _ := turns.get(hash); {
		case t.member.retired:
			turns.remove(hash)
		case !slices.Contains(m.pools, t.yield.pool):
			t.yield = turnYield{}
		}
	}
	for _, p := range m.pools {
		for i := range p.cells {
			h := &p.cells[i].health
			if h.witness != nil && h.witness.retired {
				h.settle()
			}
			if h.last != nil && h.last.retired {
				h.last, h.lastBad = nil, false
			}
		}
	}
}

// dropHosts forgets the hosts that have left the plan, but for their running leases.
func (r *Router) dropHosts(now time.Time) {
	for id, h := range r.hosts {
		if len(h.members) > 0 {
			continue
		}
		// No bulletin will take other replicas' load off its device any more.
		h.device.add(now, -h.peers.sum.InFlight)
		h.peers, h.drained = peers{}, false
		if len(h.running) == 0 {
			delete(r.hosts, id)
		}
	}
}

// takePredecessor returns the old pool that spec continues, under the same name
// or a new one, or else a new pool.
func takePredecessor(old *[]*pool, model *Model, spec *Pool) *pool {
	at := slices.IndexFunc(*old, func(p *pool) bool {
		if p.Fingerprint != spec.Fingerprint {
			return false
		}
		if p.Name == spec.Name {
			return true
		}
		nameGone := !slices.ContainsFunc(model.Pools, func(o Pool) bool { return o.Name == p.Name })
		return nameGone && slices.Equal(p.Backends, spec.Backends)
	})
	if at < 0 {
		return &pool{}
	}
	p := (*old)[at]
	*old = slices.Delete(*old, at, at+1)
	return p
}

// configure returns the host of a backend, set up as the plan says.
func (r *Router) configure(now time.Time, backend Backend) *host {
	h := r.host(backend.ID)
	if len(h.members) > 0 {
		return h // another model has listed it
	}
	r.order = append(r.order, h)
	if backend.Device != h.Device {
		h.device.add(now, -h.load())
		h.device = r.devices[backend.Device]
		if h.device == nil {
			h.device = &device{}
		}
		if backend.Device != "" {
			r.devices[backend.Device] = h.device
		}
		h.device.add(now, h.load())
	}
	h.Backend = backend
	return h
}

// refresh derives the pools' depths, roles and yields from what is known.
func (m *model) refresh() {
	deepest := 0
	for _, p := range m.pools {
		p.depth = p.Depth
		if p.Depth == profiles.UnknownDepth {
			for _, member := range p.members {
				p.depth = max(p.depth, member.depth())
			}
		}
		p.irregular = p.Irregular || slices.ContainsFunc(p.members, func(m *member) bool { return m.drafts.sparse })
		deepest = max(deepest, p.depth)
	}
	for _, p := range m.pools {
		was := p.role
		switch {
		case p.Role != "" || p.depth == profiles.UnknownDepth:
			p.role = p.Role
		case p.depth == 0:
			p.role = profiles.Baseline
		case p.depth == deepest:
			p.role = profiles.Speed
		default:
			p.role = profiles.Acceptance
		}
		m.recast = m.recast || p.role != was
		p.refresh()
	}
}

// is reports whether a rule or pin means this pool by name.
func (p *pool) is(name string) bool { return p.Name == name || string(p.role) == name }

func (m *model) has(name string) bool {
	return slices.ContainsFunc(m.pools, func(p *pool) bool { return p.is(name) })
}

// workingDepth is the depth to reckon with: the known one, or a usual one for
// the role.
func (p *pool) workingDepth() int {
	switch {
	case p.depth != profiles.UnknownDepth:
		return p.depth
	case p.role == profiles.Speed:
		return 3
	case p.role == profiles.Acceptance:
		return 1
	case p.role == profiles.Baseline:
		return 0
	}
	return 2
}

// memberOf returns the host's place in a model, or nil.
func (h *host) memberOf(m *model) *member {
	for _, member := range h.members {
		if member.pool.model == m {
			return member
		}
	}
	return nil
}
