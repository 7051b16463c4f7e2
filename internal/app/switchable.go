package app

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/draftgate/draftgate/backends"
	"github.com/draftgate/draftgate/internal/admin/history"
	"github.com/draftgate/draftgate/internal/autopilot"
	"github.com/draftgate/draftgate/internal/config"
	"github.com/draftgate/draftgate/internal/plan"
	"github.com/draftgate/draftgate/profiles"
	"github.com/draftgate/draftgate/router"
)

// unseenLoad is how long a load is expected to take when someone else began it.
const unseenLoad = 30 * time.Second

// placement puts each switchable backend in the pool whose preset it has loaded.
type placement struct {
	mu       sync.Mutex
	settings *config.Settings // nil until the first are applied
	set      *backends.Set
	changing map[string]func() // releases the hold on a backend that is between presets

	config atomic.Pointer[autopilot.Config]
	holds  map[string]int // by backend; guarded by the dispatcher
}

// place gives the gateway its settings, with the backends where they now belong.
func (a *App) place(settings *config.Settings, set *backends.Set) {
	a.placement.mu.Lock()
	a.placement.settings, a.placement.set = settings, set
	a.placement.mu.Unlock()
	a.replace()
}

// replace follows a change in what the backends run.
func (a *App) replace() {
	p := &a.placement
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.settings == nil {
		return
	}
	placed := *p.settings
	placed.Models = slices.Clone(placed.Models)
	changing := map[string]func(){}
	for i := range placed.Models {
		m := &placed.Models[i]
		m.Pools = slices.Clone(m.Pools)
		for _, b := range m.Switchable {
			loadout := p.set.Get(b.ID).Loadout()
			join(m, b, loadout)
			if loadout.Changing && changing[b.ID] == nil {
				changing[b.ID] = a.hold(b.ID, unseenLoad)
			}
		}
	}
	applied := gatewayConfig(&placed, p.set)
	a.gateway.Apply(applied)
	p.config.Store(autopilotConfig(&placed, applied.Plan, p.set))
	for _, release := range p.changing {
		release()
	}
	p.changing = changing
}

// join adds a backend to its pool, and fills in the depths that its presets show.
// One that was never seen to run a preset is listed under the first pool.
func join(m *config.Model, b config.Backend, loadout backends.Loadout) {
	at := max(slices.IndexFunc(m.Pools, func(p config.Pool) bool { return p.Preset == loadout.Preset }), 0)
	m.Pools[at].Backends = append(slices.Clip(m.Pools[at].Backends), b)
	for i := range m.Pools {
		pool := &m.Pools[i]
		if preset, ok := loadout.Presets.Find(pool.Preset); ok && pool.Depth == profiles.UnknownDepth {
			pool.Depth = preset.Depth
		}
	}
}

func autopilotConfig(s *config.Settings, routing *router.Plan, set *backends.Set) *autopilot.Config {
	allows := func(word string) bool { return slices.Contains(s.Autopilot.Allow, word) }
	c := &autopilot.Config{Mode: s.Autopilot.Mode, MinDwell: s.Autopilot.MinDwell, Allow: autopilot.Allow{
		Weights: allows(config.AllowWeights), Reasoning: allows(config.AllowReasoning), Context: allows(config.AllowContext),
	}}
	for i, m := range s.Models {
		model := autopilot.Model{
			Name: m.Name, Pools: plan.PoolsOf(&routing.Models[i], routing.Rules), Presets: presetsOf(m),
			Switchable: map[string]*backends.Backend{},
		}
		for _, b := range m.Switchable {
			model.Switchable[b.ID] = set.Get(b.ID)
			for j, name := range model.Presets {
				preset, _ := set.Get(b.ID).Loadout().Presets.Find(name)
				model.Pools[j].Slots = max(model.Pools[j].Slots, preset.Slots)
			}
		}
		c.Models = append(c.Models, model)
	}
	return c
}

func presetsOf(m config.Model) (names []string) {
	for _, p := range m.Pools {
		names = append(names, p.Preset)
	}
	return names
}

// hold holds a backend until every holder has released it.
func (a *App) hold(backend string, expected time.Duration) (release func()) {
	holds := a.placement.holds
	a.dispatcher.Do(func(now time.Time, r *router.Router) []router.Grant {
		if holds[backend]++; holds[backend] > 1 {
			return nil
		}
		return r.Hold(now, backend, now.Add(expected))
	})
	return func() {
		a.dispatcher.Do(func(now time.Time, r *router.Router) []router.Grant {
			if holds[backend]--; holds[backend] > 0 {
				return nil
			}
			delete(holds, backend)
			return r.Hold(now, backend, time.Time{})
		})
	}
}

func (a *App) startAutopilot() {
	var replicas autopilot.Replicas
	if a.state.replica != nil {
		replicas = a.state.replica
	}
	a.autopilot = autopilot.Start(piloted{a}, replicas, a.log)
}

// piloted is an App as an autopilot.Gateway.
type piloted struct{ app *App }

func (p piloted) Config() autopilot.Config { return *p.app.placement.config.Load() }
func (p piloted) Status() router.Status    { return p.app.router.Status(time.Now()) }

func (p piloted) Hold(backend string, expected time.Duration) func() {
	return p.app.hold(backend, expected)
}

func (p piloted) Switched(r autopilot.Record) {
	p.app.telemetry.Switch(r.Model, r.To, string(r.Kind), r.Result)
	p.app.history.Mark(history.Mark{
		Time: time.Now(), Kind: history.Switch, Model: r.Model, Pool: r.To, Backend: r.Backend, Detail: r.Result,
	})
}
