// Package autopilot keeps a fleet on the best mix of profiles. It feeds the router's
// state to the deciders of package plan, shows their advice, and orders their switches
// from package fleet.
package autopilot

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/draftgate/draftgate/internal/fleet"
	"github.com/draftgate/draftgate/internal/plan"
	"github.com/draftgate/draftgate/router"
)

const observeEvery = 500 * time.Millisecond

// Without a configured dwell, a backend stays on a profile for dwellPerCost times what a
// switch costs, so that switches take at most a twentieth of its time.
const (
	dwellPerCost = 20
	leastDwell   = 5 * time.Second
	mostDwell    = 30 * time.Minute
)

// The modes in which an Autopilot does something.
const (
	Advise = "advise"
	Switch = "switch"
)

// A Config is what the settings now are.
type Config struct {
	Mode     string
	MinDwell time.Duration // zero follows from what a switch costs
	Plan     *router.Plan
}

// A Gateway is what an Autopilot watches.
type Gateway interface {
	Config() Config
	Status() router.Status
	// Leads reports whether this replica is the one that switches.
	Leads() bool
}

// A Fleet is what an Autopilot steers; see fleet.Fleet.
type Fleet interface {
	Choices(model string) fleet.Choices
	Switch(fleet.Order) <-chan fleet.Record
	Switches() (underWay, ended []fleet.Record)
}

// An Autopilot runs from Start to Stop.
type Autopilot struct {
	gateway Gateway
	fleet   Fleet
	log     *slog.Logger
	stop    context.CancelFunc
	running sync.WaitGroup

	pilots map[string]*pilot // by model; they belong to steer

	mu    sync.Mutex
	plans []Plan
}

// A pilot decides for one model, whatever the others are doing.
type pilot struct {
	*plan.Pilot
	logged []int // the mix that the log last advised

	ordered <-chan fleet.Record // nil unless a switch is under way
	replies int64               // that the model had served when the last was ordered
}

// Start begins to watch a gateway.
func Start(gateway Gateway, f Fleet, log *slog.Logger) *Autopilot {
	ctx, stop := context.WithCancel(context.Background())
	a := &Autopilot{gateway: gateway, fleet: f, log: log, stop: stop}
	a.running.Go(func() {
		for ticks := time.Tick(observeEvery); ctx.Err() == nil; {
			a.steer(time.Now())
			select {
			case <-ticks:
			case <-ctx.Done():
			}
		}
	})
	return a
}

// Stop orders no more switches.
func (a *Autopilot) Stop() {
	a.stop()
	a.running.Wait()
}

// steer plans for each model, and orders the switches that are due.
func (a *Autopilot) steer(now time.Time) {
	// A switch is ended before the status is read, which then shows its result.
	for _, p := range a.pilots {
		p.collect(now)
	}
	config, plans, pilots := a.gateway.Config(), []Plan{}, map[string]*pilot{}
	for _, status := range a.gateway.Status().Models {
		at := slices.IndexFunc(config.Plan.Models, func(m router.Model) bool { return m.Name == status.Name })
		if at < 0 || config.Mode != Advise && config.Mode != Switch {
			continue // It is off, or a reload came between.
		}
		choices := a.fleet.Choices(status.Name)
		options := plan.Options{MinDwell: config.MinDwell, ShortTrials: config.MinDwell == 0}
		if config.MinDwell == 0 {
			options.MinDwell = min(max(dwellPerCost*choices.Cost, leastDwell), mostDwell)
		}
		p := a.pilots[status.Name]
		if p == nil {
			p = &pilot{Pilot: plan.NewPilot(options)}
		}
		pilots[status.Name] = p
		p.SetOptions(options)

		pools := plan.PoolsOf(&config.Plan.Models[at], config.Plan.Rules)
		for i := range pools {
			pools[i].Slots = choices.Slots[pools[i].Name]
		}
		p.Observe(now, plan.Fleet{Pools: pools, Switchable: choices.Pools}, status)
		plans = append(plans, Plan{Model: status.Name, Advice: p.Advice(), Barred: choices.Barred, Pools: pools})
		a.logAdvice(status.Name, p)
		if choices.Allowed {
			a.order(now, p, &status, options.MinDwell, config.MinDwell == 0)
		}
	}
	a.pilots = pilots
	a.mu.Lock()
	defer a.mu.Unlock()
	a.plans = plans
}

// order passes a pilot's next switch to the fleet. With an automatic dwell, it leaves a model alone
// that nobody uses, and has a trial wait up to a dwell for a cheap moment.
func (a *Autopilot) order(now time.Time, p *pilot, status *router.ModelStatus, dwell time.Duration, autoDwell bool) {
	var replies int64
	for _, pool := range status.Pools {
		for _, c := range pool.Categories {
			replies += c.Samples
		}
	}
	if autoDwell && replies == p.replies {
		return
	}
	s, ok := p.Next(now)
	if !ok {
		return
	}
	order := fleet.Order{Switch: s, By: now}
	if s.Kind == plan.Trial && autoDwell {
		order.By = now.Add(dwell)
	}
	if s.Kind == plan.Trial && s.Gain <= 0 {
		order.Probation = 3 * dwell // It is expected to lose, and to be undone after one.
	}
	p.ordered, p.replies = a.fleet.Switch(order), replies
}

// collect tells the pilot how its switch went, if that has ended.
func (p *pilot) collect(now time.Time) {
	select {
	case r := <-p.ordered:
		p.ordered = nil
		switch took := time.Duration(r.Seconds * float64(time.Second)); r.Result {
		case fleet.Abandoned:
			p.Abandon()
		case fleet.Done:
			p.Done(now, r.Switch, took, nil)
		default:
			p.Done(now, r.Switch, took, errors.New(r.Error))
		}
	default:
	}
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
