package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/draftgate/draftgate/internal/config"
	"github.com/draftgate/draftgate/internal/plan"
)

// This file is what the autopilot sees of the fleet: where each backend may go, and the
// orders that send it there.

// Choices are the switches that a model's backends can make.
type Choices struct {
	Pools  map[string][]string // that each may be in, by the backend's ID
	Slots  map[string]int      // that a backend would have, by pool; zero if unknown
	Barred []string            // the switches that won't be made, and why
	// Cost is the most that one costs, in load time and lost cache.
	Cost time.Duration
	// Allowed is set if this replica may make them now.
	Allowed bool
}

// Choices says where a model's backends may go.
func (f *Fleet) Choices(model string) Choices {
	f.mu.Lock()
	defer f.mu.Unlock()
	c := Choices{Pools: map[string][]string{}, Slots: map[string]int{}}
	for _, in := range f.instances {
		if in.model != model || in.server.listing == nil || len(in.profiles) < 2 {
			continue
		}
		c.Cost, c.Allowed = max(c.Cost, in.loadTime()+in.demand.CacheTime), c.Allowed || f.maySwitch(in)
		for _, p := range in.profiles {
			if why := f.bars(in, p); why != "" {
				c.Barred = append(c.Barred, fmt.Sprintf("%s won't be switched to %s: %s", in.backend.ID, p.pool, why))
				continue
			}
			preset, _ := in.preset(p)
			if p.command != nil {
				preset.Slots = p.command.Slots
			}
			c.Pools[in.backend.ID], c.Slots[p.pool] = append(c.Pools[in.backend.ID], p.pool), max(c.Slots[p.pool], preset.Slots)
		}
	}
	return c
}

func (f *Fleet) maySwitch(in *instance) bool {
	return f.settings.Autopilot.Mode == config.AutopilotSwitch && !f.retiring.Load() && f.mayChange(in.server)
}

// bars returns why an instance may not run a profile, or "". A preset is compared with the
// one that the instance was found on, first given, or put on by hand. So there is always a
// way back from a larger context.
func (f *Fleet) bars(in *instance, p *profile) string {
	from := in.reference
	switch to, listed := in.preset(p); {
	case !p.plain && time.Now().Before(in.plainUntil):
		return "the model kept crashing with drafts or tuned settings"
	case in.server.kind == spawned:
	case !listed:
		return fmt.Sprintf("the server has no preset %q", p.name)
	case from.Name == "" || len(in.profiles) == 1:
	case !f.allows(config.AllowWeights) && (from.Model != to.Model || from.Adapters != to.Adapters):
		return "it has other weights; add weights to autopilot.allow"
	case !f.allows(config.AllowReasoning) && from.Reasoning != to.Reasoning:
		return "it reasons differently; add reasoning to autopilot.allow"
	case !f.allows(config.AllowContext) && to.Context > 0 && to.Context < from.Context:
		return "it has a smaller context; add context to autopilot.allow"
	}
	return ""
}

func (f *Fleet) allows(change string) bool {
	return slices.Contains(f.settings.Autopilot.Allow, change)
}

// checkContext catches what the arguments can't show: a server that fits the context to
// its memory may give a switch less than it had.
func (f *Fleet) checkContext(in *instance, got int) error {
	if o := in.order; o != nil && o.From != "" && in.profile.pool == o.To {
		if had := in.reference.Context; got > 0 && got < had && !f.allows(config.AllowContext) {
			return fmt.Errorf("it came up with a context of %d, down from %d; add context to autopilot.allow", got, had)
		}
	} else if in.reference.Name == "" {
		in.reference, _ = in.preset(in.profile)
		in.reference.Name = in.profile.name
	}
	return nil
}

// checkUnchanged asks the server afresh, since a drain can take long.
func (f *Fleet) checkUnchanged(in *instance) (err error) {
	var now *listing
	s := in.server
	f.unlocked(func() {
		ctx, cancel := context.WithTimeout(f.ctx, lookLimit)
		defer cancel()
		now, err = s.driver.look(ctx)
	})
	if err != nil {
		return err
	}
	if preset, _ := now.presets.Find(in.profile.name); !preset.Ready() {
		return errors.New("its preset was changed meanwhile")
	}
	return nil
}

// An Order asks for a backend to be switched to another pool.
type Order struct {
	plan.Switch
	// By is when to stop waiting for a cheap moment: one at which the backend is idle, or
	// has to be loaded anyway.
	By time.Time
	// Probation is how long after the switch a restart would still begin on the old pool.
	Probation time.Duration
}

// An order is an Order that has been taken.
type order struct {
	Order
	record *Record     // nil until it has begun
	ended  chan Record // has room for its end
}

// A probation is the time for which a switch isn't remembered.
type probation struct {
	from  string
	until time.Time
}

// Switch takes an order, and returns where its record will come once it has ended.
func (f *Fleet) Switch(o Order) <-chan Record {
	f.mu.Lock()
	defer f.mu.Unlock()
	ended := make(chan Record, 1)
	in := f.find(o.Backend)
	if in == nil || in.order != nil || in.phase != settled || in.profile.pool != o.From || !f.maySwitch(in) {
		ended <- Record{Switch: o.Switch, Result: Abandoned}
		return ended
	}
	in.order = &order{Order: o, ended: ended}
	in.reference.Context = cmp.Or(in.reference.Context, f.reports.get(o.Backend).Context)
	signal(f.poke)
	return ended
}

// startOrder is the switch that gives a preset to a server that runs none.
func startOrder(in *instance) *order {
	start := plan.Switch{Backend: in.backend.ID, To: in.profile.pool, Kind: "start", Reason: "no preset was loaded"}
	return &order{Order: Order{Switch: start}, ended: make(chan Record, 1)}
}

// Pools returns the pool on which each backend with a choice should start next time, by a
// key that begins with its ID.
func (f *Fleet) Pools() map[string]string {
	f.mu.Lock()
	defer f.mu.Unlock()
	pools := map[string]string{}
	for _, in := range f.instances {
		switch id := in.stateKey(); {
		case len(in.profiles) < 2:
		case in.order != nil && in.order.From != "":
			pools[id] = in.order.From
		case time.Now().Before(in.trial.until):
			pools[id] = in.trial.from
		default:
			pools[id] = in.profile.pool
		}
	}
	return pools
}

// Resume has the backends that aren't loaded start on the pools that Pools once gave.
func (f *Fleet) Resume(pools map[string]string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, in := range f.instances {
		if p := in.inPool(pools[in.stateKey()]); p != nil && !in.occupies() && in.otherLoadAt.IsZero() {
			in.profile, f.dirty = p, true
		}
	}
	f.sync()
}
