package sim

import (
	"cmp"
	"time"

	"github.com/draftgate/draftgate/internal/fleet/swap"
	"github.com/draftgate/draftgate/router"
)

// A device stands where internal/fleet does: it asks package swap what to change, drains
// and loads in virtual time, and tells the router which models are in memory.
type device struct {
	*gateway
	limits swap.Limits
	models []*resident
	// loaded is called when a model's load ends, before any request can reach it.
	loaded func(*resident)

	change  *swap.Change  // that is under way
	loading bool          // its drain is over
	due     time.Duration // when that load ends, or else when package swap wants to be asked again
}

// A resident is a backend that its device loads and unloads. Its Demand is the router's latest.
type resident struct {
	swap.Model
	backend int
	takes   time.Duration // to load, in truth
	until   time.Time     // when the router is told that it will serve again; zero unless it is loading
}

func (d *device) id(m *resident) string { return d.fleet.Backends[m.backend].ID }

// next returns when steer is due, should nothing else happen.
func (d *device) next() (time.Duration, bool) { return d.due, d.due > 0 }

// steer takes every step that can be taken now. Call it after each event.
func (d *device) steer() {
	for moved := true; moved; {
		d.publish()
		for _, m := range d.models {
			m.Demand = d.router.Demand(d.clock(), d.id(m))
		}
		switch {
		case d.change == nil:
			moved = d.decide()
		case !d.loading:
			moved = d.drain()
		default:
			moved = d.finishLoad()
		}
	}
}

func (d *device) decide() bool {
	var models []swap.Model
	for _, m := range d.models {
		models = append(models, m.Model)
	}
	change, ok, wake := swap.Next(d.clock(), d.limits, models)
	if d.due = 0; !wake.IsZero() {
		d.due = wake.Sub(origin)
	}
	if !ok {
		return false
	}
	if d.change = &change; change.Unload != swap.None {
		d.models[change.Unload].ClosedAt = d.clock()
	}
	if change.Reason == swap.Switch {
		m := d.models[change.Load]
		m.until = d.clock().Add(m.takes)
	}
	return true
}

func (d *device) drain() bool {
	if d.change.Unload != swap.None {
		leaving := d.models[d.change.Unload]
		if leaving.Running > 0 {
			return false
		}
		leaving.Loaded = false
	}
	if d.change.Load == swap.None {
		d.change = nil
		return true
	}
	m := d.models[d.change.Load]
	d.loading, d.due, m.until = true, d.now+m.takes, d.clock().Add(m.takes)
	return true
}

func (d *device) finishLoad() bool {
	if d.now < d.due {
		return false
	}
	m := d.models[d.change.Load]
	d.change, d.loading = nil, false
	m.Loaded, m.LoadedAt, m.SwitchBy, m.until = true, d.clock(), time.Time{}, time.Time{}
	d.loaded(m)
	d.router.AddLoadTime(d.id(m), m.takes)
	return true
}

func (d *device) publish() {
	for i, m := range d.models {
		residency := router.Residency{State: router.Up}
		switch {
		case !m.until.IsZero():
			residency = router.Residency{State: router.Loading, Until: m.until}
		case !m.Loaded || d.change != nil && d.change.Unload == i:
			residency = router.Residency{State: router.Unloaded, LoadTime: cmp.Or(m.LoadTime, swap.GuessLoadTime)}
		}
		d.deliver(d.router.SetResidency(d.clock(), d.id(m), residency))
	}
}
