// Package autopilot keeps a fleet on the best mix of profiles. It feeds the
// router's state to the deciders of package plan, shows their advice, and carries
// out their switches through llama-server's router mode.
//
// It stores nothing. What a backend runs is always read from the backend, so a
// gateway that dies in the middle of a switch leaves nothing to repair.
package autopilot

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/draftgate/draftgate/backends"
	"github.com/draftgate/draftgate/internal/plan"
	"github.com/draftgate/draftgate/internal/state"
	"github.com/draftgate/draftgate/router"
)

const (
	observeEvery = 500 * time.Millisecond
	pollEvery    = 25 * time.Millisecond // during a switch
)

// The modes in which an Autopilot does something.
const (
	Advise = "advise"
	Switch = "switch"
)

// A Config is what the settings and the fleet now are.
type Config struct {
	Mode     string
	MinDwell time.Duration
	Allow    Allow
	Models   []Model
}

// A Model is one model's fleet.
type Model struct {
	Name       string
	Pools      []plan.Pool
	Presets    []string // of each of Pools
	Switchable map[string]*backends.Backend
}

// A Gateway is what an Autopilot watches and steers.
type Gateway interface {
	Config() Config
	Status() router.Status
	// Hold keeps requests from a backend until release is called. Those with
	// nowhere else to go wait, for about the expected time. Holds may overlap.
	Hold(backend string, expected time.Duration) (release func())
	// Switched is told of each switch that has ended.
	Switched(Record)
}

// Replicas are the other gateways of the same fleet; see state.Replica.
type Replicas interface {
	Contend(wanted bool)
	Leads() bool
	Post(state.Notice)
	Notices() map[string]state.Notice
}

// alone stands in for Replicas where there is no Redis.
type alone struct{}

func (alone) Contend(bool)                     {}
func (alone) Leads() bool                      { return true }
func (alone) Post(state.Notice)                {}
func (alone) Notices() map[string]state.Notice { return nil }

// An Autopilot runs from Start to Stop.
type Autopilot struct {
	gateway  Gateway
	replicas Replicas
	log      *slog.Logger
	stop     context.CancelFunc
	tasks    sync.WaitGroup
	retired  atomic.Bool

	// These belong to steer.
	pilots map[string]*pilot   // by model
	tracks map[string]*history // by backend

	mu     sync.Mutex
	status Status
	notice state.Notice
}

type pilot struct {
	*plan.Pilot
	logged []int // the mix that the log last advised
}

// Start begins to watch a gateway. Replicas is nil without Redis.
func Start(gateway Gateway, replicas Replicas, log *slog.Logger) *Autopilot {
	a := &Autopilot{gateway: gateway, replicas: replicas, log: log, pilots: map[string]*pilot{}, tracks: map[string]*history{}}
	ctx, stop := context.WithCancel(context.Background())
	a.stop = stop
	if replicas == nil {
		a.replicas = alone{}
	} else {
		a.tasks.Go(func() { a.follow(ctx) })
	}
	a.tasks.Go(func() {
		for a.steer(ctx); pause(ctx, observeEvery); {
			a.steer(ctx)
		}
	})
	return a
}

// Retire begins no more switches, and gives up one that is still draining.
func (a *Autopilot) Retire() { a.retired.Store(true) }

// Stop gives up a switch that is draining, and leaves a load to the server.
func (a *Autopilot) Stop() {
	a.stop()
	a.tasks.Wait()
}

// steer plans for each model, and makes at most one switch.
func (a *Autopilot) steer(ctx context.Context) {
	config := a.gateway.Config()
	a.replicas.Contend(config.Mode == Switch && !a.retired.Load())
	plans := []Plan{}
	if config.Mode == Advise || config.Mode == Switch {
		plans = a.observe(config)
	}
	a.mu.Lock()
	a.status.Plans = plans
	a.mu.Unlock()
	if !a.decides() {
		return
	}
	for _, m := range config.Models {
		p := a.pilots[m.Name]
		if p == nil || len(m.Switchable) == 0 {
			continue
		}
		s, ok := a.revival(m)
		if ok {
			_, _ = a.carryOut(ctx, m, s) // The outcome is recorded.
			return
		}
		if s, ok = p.Next(time.Now()); !ok {
			continue
		}
		if r, err := a.carryOut(ctx, m, s); r.Result == Abandoned {
			p.Abandon()
		} else {
			p.Done(time.Now(), s, r.took, err)
		}
		return
	}
}

func (a *Autopilot) decides() bool {
	return a.gateway.Config().Mode == Switch && !a.retired.Load() && a.replicas.Leads()
}

func (a *Autopilot) observe(config Config) []Plan {
	plans, pilots := []Plan{}, map[string]*pilot{}
	for _, status := range a.gateway.Status().Models {
		at := slices.IndexFunc(config.Models, func(m Model) bool { return m.Name == status.Name })
		if at < 0 {
			continue // A reload came between.
		}
		m, options := config.Models[at], plan.Options{MinDwell: config.MinDwell}
		p := a.pilots[m.Name]
		if p == nil {
			p = &pilot{Pilot: plan.NewPilot(options)}
		}
		pilots[m.Name] = p
		p.SetOptions(options)
		fleet, barred := a.fleet(m, config.Allow)
		p.Observe(time.Now(), fleet, status)
		plans = append(plans, Plan{Model: m.Name, Advice: p.Advice(), Barred: barred})
		a.logAdvice(m.Name, p)
	}
	a.pilots = pilots
	return plans
}

// logAdvice speaks when the planned mix changes. Its figures change all the time.
func (a *Autopilot) logAdvice(model string, p *pilot) {
	advice := p.Advice()
	if advice == nil || len(advice.Profiles) < 2 {
		return
	}
	var mix []int
	for _, share := range advice.Profiles {
		mix = append(mix, share.Planned)
	}
	if !slices.Equal(mix, p.logged) {
		p.logged = mix
		a.log.Info("the plan changed", "model", model, "advice", advice.String())
	}
}

// pause reports whether ctx outlasted d.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
