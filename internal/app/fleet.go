package app

import (
	"time"

	"github.com/draftgate/draftgate/backends"
	"github.com/draftgate/draftgate/internal/admin/timeline"
	"github.com/draftgate/draftgate/internal/autopilot"
	"github.com/draftgate/draftgate/internal/config"
	"github.com/draftgate/draftgate/internal/fleet"
	"github.com/draftgate/draftgate/internal/history"
	"github.com/draftgate/draftgate/router"
)

// A placement is the settings with each backend in the pools that it now serves.
type placement struct {
	settings *config.Settings
	plan     *router.Plan
}

func (a *App) newFleet(options Options) *fleet.Fleet {
	o := fleet.Options{Dispatcher: a.dispatcher, Logger: a.log, Place: a.place, Switched: a.noteSwitch, Loaded: a.noteLoad}
	if options.ConfigFile == "" { // With a file, a reload can still mend it.
		o.Stranded = func(err error) {
			select {
			case a.failed <- err:
			default:
			}
		}
	}
	if options.Network != nil {
		o.Dial = options.Network.DialContext
	}
	return fleet.New(o)
}

func (a *App) place(placed *config.Settings, set *backends.Set) {
	applied := gatewayConfig(placed, set)
	a.gateway.Apply(applied)
	a.placement.Store(&placement{placed, applied.Plan})
}

func (a *App) noteSwitch(r fleet.Record) {
	a.telemetry.Switch(r.Model, r.To, string(r.Kind), r.Result)
	a.timeline.Mark(timeline.Mark{
		Time: time.Now(), Kind: timeline.Switch, Model: r.Model, Pool: r.To, Backend: r.Backend, Detail: r.Result,
	})
	a.history.fleet.startOver()
	a.noteHistoryEvent(&history.Event{
		Kind: history.Switch, Model: r.Model, Pool: r.To, Backend: r.Backend, From: r.From, Result: r.Result, Seconds: history.Round(r.Seconds),
	})
}

func (a *App) noteLoad(model, backend string, took time.Duration, err error) {
	a.telemetry.Load(model, err)
	result := fleet.Done
	if err != nil {
		result = fleet.Failed
	}
	a.noteHistoryEvent(&history.Event{Kind: history.Load, Model: model, Backend: backend, Result: result, Seconds: took.Round(time.Millisecond).Seconds()})
}

// startSteering needs the state restored, which says what each backend should start on.
func (a *App) startSteering() {
	var replicas fleet.Replicas
	if a.state.replica != nil {
		replicas = a.state.replica
	}
	a.fleet.Start(replicas)
	a.autopilot = autopilot.Start(piloted{a}, a.fleet, a.log)
}

// piloted is an App as an autopilot.Gateway.
type piloted struct{ app *App }

func (p piloted) Status() router.Status { return p.app.router.Status(time.Now()) }
func (p piloted) Leads() bool           { return p.app.state.replica == nil || p.app.state.replica.Leads() }

func (p piloted) Config() autopilot.Config {
	placed := p.app.placement.Load()
	return autopilot.Config{Mode: placed.settings.Autopilot.Mode, MinDwell: placed.settings.Autopilot.MinDwell, Plan: placed.plan}
}
