package fleet

import (
	"slices"

	"github.com/draftgate/draftgate/internal/fleet/swap"
)

// A device is a set of instances that take turns.
type device struct {
	name      string
	limits    swap.Limits
	instances []*instance
}

// groupByDevice puts together the instances of a listed device, those of a command's
// device, and otherwise those of one server.
func (f *Fleet) groupByDevice() (devices []*device) {
	for _, in := range f.instances {
		configured, listed := f.settings.Device(in.backend.Device)
		d := &device{name: in.server.id, limits: swap.Limits{IdleUnload: configured.IdleUnload, MaxWait: configured.MaxWait}}
		switch {
		case in.onRequest(): // The gateway can't unload anything there.
			if d.limits.IdleUnload = 0; in.staysLoaded {
				d.name = in.backend.ID
			}
		case listed || in.server.kind == spawned && configured.Name != "":
			d.name, d.limits.MaxLoaded = configured.Name, configured.MaxLoaded
		}
		if at := slices.IndexFunc(devices, func(o *device) bool { return o.name == d.name }); at >= 0 {
			d = devices[at]
		} else {
			devices = append(devices, d)
		}
		d.instances = append(d.instances, in)
	}
	for _, d := range devices {
		d.limits.MaxLoaded = tighter(d.limits.MaxLoaded, d.serversLimit())
		// A request must get its model well before it is refused for waiting.
		d.limits.MaxWait = tighter(d.limits.MaxWait, f.settings.Queue.MaxWait/2)
	}
	return devices
}

// serversLimit returns how many models the device's servers load at most, or zero for any.
func (d *device) serversLimit() (limit int) {
	counted := map[*server]bool{}
	for _, in := range d.instances {
		switch s := in.server; {
		case counted[s]:
		case s.listing == nil:
			counted[s], limit = true, limit+1
		case s.listing.limit == 0:
			return 0
		default:
			counted[s], limit = true, limit+s.listing.limit
		}
	}
	return limit
}

// tighter returns the lower of two limits, of which zero is none.
func tighter[T ~int | ~int64](a, b T) T {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}

// overfills reports whether a change would load more on a server than that allows, where
// the limit of the server's device doesn't prevent it.
func (f *Fleet) overfills(d *device, c *change) bool {
	if c.target == nil || c.target.server.kind == spawned || c.target.onRequest() {
		return false
	}
	s := c.target.server
	shared := slices.ContainsFunc(d.instances, func(in *instance) bool { return in.server != s })
	makesRoom := c.leaving != nil && c.leaving[0].server == s
	return shared && !makesRoom && s.listing.limit > 0 && len(f.loadedOn(s)) >= s.listing.limit
}
