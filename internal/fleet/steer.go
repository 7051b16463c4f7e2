package fleet

import (
	"slices"
	"time"

	"github.com/draftgate/draftgate/internal/config"
	"github.com/draftgate/draftgate/internal/fleet/swap"
	"github.com/draftgate/draftgate/internal/routermode"
	"github.com/draftgate/draftgate/router"
)

// otherLoadPatience is how long a device waits for a load that someone else began, before
// the gateway sees it through itself.
const otherLoadPatience = time.Minute

// steer takes a step whenever something may have changed, until Close. Each look at a
// server is such a change, so nothing that depends on time alone is left for long.
func (f *Fleet) steer() {
	for {
		var demand <-chan struct{}
		var due <-chan time.Time
		wake, steers := f.step(time.Now())
		if steers {
			demand = f.options.Dispatcher.Demand()
		}
		if !wake.IsZero() {
			due = time.After(time.Until(wake))
		}
		select {
		case <-f.poke:
		case <-demand:
		case <-due:
		case <-f.ctx.Done():
			return
		}
	}
}

// step follows the servers, and begins the changes that are due. It returns when to step
// again, if it knows, and whether there is anything to steer.
func (f *Fleet) step(now time.Time) (wake time.Time, steers bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.findServers()
	if f.takeSightings(); f.dirty {
		f.arrange()
	}
	f.options.Dispatcher.Do(func(now time.Time, r *router.Router) []router.Grant {
		for _, in := range f.instances {
			in.demand = r.Demand(now, in.backend.ID)
		}
		return nil
	})
	f.forgetOutdated(now)
	f.followServers(now)
	f.replicas.Contend(f.wantsLease())
	for _, d := range f.groupByDevice() {
		if at := f.decide(now, d); !at.IsZero() && (wake.IsZero() || at.Before(wake)) {
			wake = at
		}
	}
	f.sync()
	return wake, len(f.instances) > 0
}

// decide begins a device's next change if it is due, and else returns when to ask again.
func (f *Fleet) decide(now time.Time, d *device) (wake time.Time) {
	var models []swap.Model
	var groups [][]*instance // those behind each of the models
	for _, in := range d.instances {
		if in.phase != settled || in.peerHold.holds(in.server) {
			return wake
		}
	}
	for _, in := range d.instances {
		if !in.otherLoadAt.IsZero() {
			// A preset can be listed as loading for good. The driver's own load finds that out.
			if now.Sub(in.otherLoadAt) > otherLoadPatience && f.mayChange(in.server) {
				in.reference, _ = in.preset(in.profile)
				f.begin(now, &change{reason: swap.Demand, target: in})
			}
			return wake
		}
		if !f.mayChange(in.server) {
			f.endOrder(in, Abandoned, errNotOurs)
			continue
		}
		// Models that run the same preset share one process, and leave together.
		at := slices.IndexFunc(groups, func(g []*instance) bool {
			return in.loaded() && g[0].loaded() && g[0].server == in.server && g[0].presetName() == in.presetName()
		})
		if at < 0 {
			models, groups = append(models, f.describe(now, in)), append(groups, []*instance{in})
			continue
		}
		groups[at] = append(groups[at], in)
		if m := &models[at]; in.demand.LastEnded.After(m.LastEnded) {
			m.LastEnded = in.demand.LastEnded
		}
		models[at].Running += in.demand.Running + in.demand.Waiting
	}
	next, ok, wake := swap.Next(now, d.limits, models)
	if !ok {
		return wake
	}
	c := &change{reason: next.Reason}
	if next.Unload != swap.None {
		c.leaving = groups[next.Unload]
	}
	if next.Load != swap.None {
		c.target = groups[next.Load][0]
	}
	if f.overfills(d, c) { // The device has room, but this server of it has none.
		s := c.target.server
		d.limits.MaxLoaded, d.instances = s.listing.limit, slices.DeleteFunc(d.instances, func(in *instance) bool { return in.server != s })
		return f.decide(now, d)
	}
	if c.reason == swap.Demand || c.reason == swap.Idle {
		// From here on, the requests say which models are wanted.
		for _, in := range d.instances {
			in.preload = in.preload && c.reason == swap.Demand && c.leaving == nil
		}
	}
	f.begin(now, c)
	return time.Time{}
}

// describe tells package swap of an instance.
func (f *Fleet) describe(now time.Time, in *instance) swap.Model {
	m := swap.Model{Demand: in.demand, Loaded: in.loaded(), LoadedAt: in.loadedAt, NotBefore: in.notBefore}
	m.LoadTime, m.ClosedAt = in.measuredLoad(), in.closedAt
	if in.order != nil {
		m.SwitchBy = in.order.By
	}
	switch {
	case in.loaded():
		// A child that lives but no longer answers is started again too.
		hung := in.demand.Running == 0 && f.reports.silentFor(now, in.backend.ID) > stoppedPatience
		m.Outdated = in.server.kind == spawned && (in.outdated() || hung)
	case len(in.offered()) == 0:
		m.Waiting = 0
	default:
		m.Preload = in.preload && !f.retiring.Load() && !f.runsOthers(in.server)
	}
	return m
}

// runsOthers reports whether a server runs a preset that is no instance's. Somebody wants
// it there, so only a request may push it out.
func (f *Fleet) runsOthers(s *server) bool {
	return s.kind != spawned && slices.ContainsFunc(s.listing.presets, func(p routermode.Preset) bool {
		return p.Running() && !slices.Contains(f.loadedOn(s), p.Name)
	})
}

// loadedOn returns the presets that a server runs for its instances.
func (f *Fleet) loadedOn(s *server) (names []string) {
	for _, in := range f.instances {
		if in.server == s && in.loaded() && !slices.Contains(names, in.presetName()) {
			names = append(names, in.presetName())
		}
	}
	return names
}

// mayChange reports whether this replica may load and unload on a server now.
func (f *Fleet) mayChange(s *server) bool {
	switch {
	case s.kind == spawned:
		return true
	case s.seen.err != nil || f.forbidsLoads(s) != "":
		return false
	case s.listing.onRequest:
		return true // Each replica chooses whose requests it lets through.
	}
	// A discovered server would load models without us, so it goes on doing so without Redis.
	return f.replicas.Leads() || s.kind == discovered && len(f.replicas.Notices()) == 0
}

// wantsLease reports whether this replica has anything to change on a shared server. One
// that is stopping leaves that to the others, unless its own requests wait for a load.
func (f *Fleet) wantsLease() bool {
	if f.retiring.Load() && !slices.ContainsFunc(f.instances, func(in *instance) bool { return in.demand.Waiting > 0 }) {
		return false
	}
	return f.settings.Autopilot.Mode == config.AutopilotSwitch ||
		slices.ContainsFunc(f.instances, func(in *instance) bool { return in.server.kind == discovered && !in.onRequest() })
}
