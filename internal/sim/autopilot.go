package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/draftgate/draftgate/internal/fleet/swap"
	"github.com/draftgate/draftgate/internal/plan"
	"github.com/draftgate/draftgate/internal/sim/engine"
	"github.com/draftgate/draftgate/router"
)

const (
	// LoadTime is how long a drained backend takes to change profile.
	LoadTime = 30 * time.Second
	// lookEvery is how often the autopilot reads the router's status.
	lookEvery = 5 * time.Second
)

// A Switch is one that the autopilot made, and when it began.
type Switch struct {
	At time.Duration
	plan.Switch
}

// An autopilot is a gateway that may switch any backend to any of its
// hardware's depths. The decisions are those of serve, with its default dwell.
type autopilot struct {
	*gateway
	pilot   *plan.Pilot
	choices plan.Fleet
	depths  map[string]int // by pool

	look      time.Duration // when the pilot next observes
	switching *plan.Switch
	device    *device // of the backend that is switching, or last did
}

func newAutopilot(s *simulation) *autopilot {
	a := &autopilot{gateway: newGateway(s, Draftgate), pilot: plan.NewPilot(plan.Options{}), depths: map[string]int{}}
	s.fleet.Backends = slices.Clone(s.fleet.Backends)
	var names []string
	for _, step := range s.fleet.Backends[0].Config.Hardware.Steps {
		names = append(names, poolName(step.Depth))
		a.depths[poolName(step.Depth)] = step.Depth
	}
	a.choices.Switchable = map[string][]string{}
	for _, b := range s.fleet.Backends {
		a.choices.Switchable[b.ID] = names
	}
	a.regroup()
	return a
}

// regroup tells the router which pool each backend is in. Empty pools stay, so
// that what was learned of them does.
func (a *autopilot) regroup() {
	next := *a.fleet.Plan
	model := router.Model{Name: next.Models[0].Name}
	for _, step := range a.fleet.Backends[0].Config.Hardware.Steps {
		pool := router.Pool{Name: poolName(step.Depth), Depth: step.Depth}
		for _, b := range a.fleet.Backends {
			if b.Config.Depth == step.Depth {
				pool.Backends = append(pool.Backends, router.Backend{ID: b.ID, URL: b.ID})
			}
		}
		model.Pools = append(model.Pools, pool)
	}
	next.Models = []router.Model{model}
	a.deliver(a.router.SetPlan(a.clock(), &next))
}

func (a *autopilot) next() (time.Duration, bool) {
	at, due := a.gateway.next()
	own, busy := a.look, len(a.arrivals) > 0
	if a.switching != nil {
		own, busy = a.device.next()
	}
	if busy && (!due || own < at) {
		return own, true
	}
	return at, due
}

func (a *autopilot) tick() {
	a.gateway.tick()
	if a.switching == nil && a.now >= a.look {
		a.decide()
	}
	a.steer()
}

func (a *autopilot) finish(c *call, timings engine.Timings, err error) {
	a.gateway.finish(c, timings, err)
	a.steer()
}

func (a *autopilot) steer() {
	if a.switching != nil {
		a.device.steer()
	}
}

// decide orders the pilot's next switch, if it has one, to be made at once.
func (a *autopilot) decide() {
	a.look = a.now + lookEvery
	a.pilot.Observe(a.clock(), a.choices, a.router.Status(a.clock()).Models[0])
	s, ok := a.pilot.Next(a.clock())
	if !ok {
		return
	}
	a.switching = &s
	a.result.Switches = append(a.result.Switches, Switch{a.now, s})
	backend := &resident{Model: swap.Model{Loaded: true, SwitchBy: a.clock()}, backend: a.index[s.Backend], takes: LoadTime}
	a.device = &device{gateway: a.gateway, models: []*resident{backend}, loaded: a.rejoin}
}

// rejoin replaces the backend with a new one, whose cache is empty.
func (a *autopilot) rejoin(m *resident) {
	s := *a.switching
	a.switching = nil
	config := a.backends[m.backend].Config()
	config.Depth = a.depths[s.To]
	backend, err := engine.New(config)
	if err == nil {
		a.backends[m.backend], a.fleet.Backends[m.backend].Config = backend, config
		a.regroup()
	}
	a.pilot.Done(a.clock(), s, LoadTime, err)
}

func poolName(depth int) string { return fmt.Sprint("depth-", depth) }
