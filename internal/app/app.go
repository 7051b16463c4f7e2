// Package app builds a running gateway from its settings, reloads it, and
// stops it.
package app

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/draftgate/draftgate/gateway"
	"github.com/draftgate/draftgate/internal/admin"
	"github.com/draftgate/draftgate/internal/admin/timeline"
	"github.com/draftgate/draftgate/internal/autopilot"
	"github.com/draftgate/draftgate/internal/config"
	"github.com/draftgate/draftgate/internal/experiment"
	"github.com/draftgate/draftgate/internal/fdlimit"
	"github.com/draftgate/draftgate/internal/fleet"
	"github.com/draftgate/draftgate/internal/history"
	"github.com/draftgate/draftgate/internal/keys"
	"github.com/draftgate/draftgate/router"
)

// Options are what an App takes beside its settings.
type Options struct {
	Logger  *slog.Logger       // nil discards
	OnEvent func(router.Event) // may be nil; it must not block
	// ConfigFile is where the settings came from. It is watched, and Reload
	// reads it. Without one, the settings are for life.
	ConfigFile string
	// RunCommands lets the settings start child processes. Without it, such settings are refused.
	// With it, a history is kept unless the settings turn that off.
	RunCommands bool
	// HistoryDir is where a history goes if the settings name no folder. It may be empty.
	HistoryDir string
	Demo       admin.Demo // nil outside the demo
	Network    Network    // nil for the system's
}

// A Network carries the connections from clients and to fixed backends. Tests use one
// in memory, so that they can run on a virtual clock.
type Network interface {
	Listen(ctx context.Context, network, address string) (net.Listener, error)
	DialContext(ctx context.Context, network, address string) (net.Conn, error)
}

// An App is a running gateway.
type App struct {
	log          *slog.Logger
	settings     atomic.Pointer[config.Settings]
	runsCommands bool

	router     *router.Router
	dispatcher *gateway.Dispatcher
	fleet      *fleet.Fleet
	gateway    *gateway.Gateway
	keys       *keys.Ring
	telemetry  telemetryParts
	state      stateParts
	reloads    reloadParts
	placement  atomic.Pointer[placement]
	autopilot  *autopilot.Autopilot
	history    historyParts
	experiment experiment.Schedule
	live       liveReport

	timeline     timeline.Timeline
	stopTimeline func()
	demo         admin.Demo

	client, admin *port
	failed        chan error
}

// firstProbes is how long the start waits to hear from the backends, so that the
// first request isn't refused. One that takes longer joins when it answers.
const firstProbes = 2 * time.Second

// Start listens and serves until Shutdown. The context bounds only the start.
func Start(ctx context.Context, settings *config.Settings, options Options) (*App, error) {
	a := &App{log: options.Logger, router: router.New(rand.Uint64()), keys: keys.NewRing(), failed: make(chan error, 3)}
	a.demo, a.runsCommands = options.Demo, options.RunCommands
	if a.log == nil {
		a.log = slog.New(slog.DiscardHandler)
	}
	a.history.writer, a.history.defaultDir = history.NewWriter(a.log), options.HistoryDir
	if err := a.startTelemetry(ctx); err != nil {
		a.stopHistory()
		return nil, err
	}
	if err := a.build(ctx, settings, options); err != nil {
		a.release()
		return nil, err
	}
	a.announce(settings, nil)
	a.startState(ctx, settings)
	a.startTimeline()
	a.startLiveReport(a.historyDir())
	a.startSteering()
	a.watch(options.ConfigFile)
	a.client.serve(a.gateway, a.log, a.failed)
	a.admin.serve(admin.New(a), a.log, a.failed)
	a.log.Info("serving", "listen", a.client.address(), "admin", a.admin.address(), "config", settings.Hash)
	return a, nil
}

// build does the part of Start that can fail.
func (a *App) build(ctx context.Context, settings *config.Settings, options Options) (err error) {
	listenKey, adminKey := "listen", "admin.listen"
	if options.ConfigFile == "" {
		listenKey, adminKey = "--listen", "--admin-listen"
	}
	if a.client, err = listen(ctx, options.Network, settings.Listen, listenKey); err != nil {
		return err
	}
	a.client.limitClients(fdlimit.Get(), a.log)
	if a.admin, err = listen(ctx, options.Network, settings.Admin.Listen, adminKey); err != nil {
		return err
	}
	a.dispatcher = gateway.NewDispatcher(a.router, func(e router.Event) {
		a.noteEvent(e)
		if options.OnEvent != nil {
			options.OnEvent(e)
		}
	})
	a.fleet = a.newFleet(options)
	a.gateway = gateway.New(a.gatewayOptions())
	probing, cancel := context.WithTimeout(ctx, firstProbes)
	defer cancel()
	return a.apply(probing, settings)
}

// apply puts settings in force, whole or not at all. The context bounds the wait
// for new backends' first probes.
func (a *App) apply(ctx context.Context, settings *config.Settings) error {
	if err := settings.RefuseCommands(); err != nil && !a.runsCommands {
		return err
	}
	kept, err := a.historyFor(settings.History)
	if err != nil {
		return err
	}
	if err := a.fleet.Apply(ctx, settings); err != nil {
		return err
	}
	a.setHistory(kept)
	a.setExperiment(settings.Experiment)
	a.history.fleet.startOver()
	a.keys.Set(time.Now(), clientKeys(settings))
	a.client.certificate.Store(settings.TLS)
	a.admin.certificate.Store(settings.Admin.TLS)
	a.settings.Store(settings)
	return nil
}

// Addr returns the host and port that clients call.
func (a *App) Addr() string { return a.client.listener.Addr().String() }

// AdminAddr returns the admin port's host and port.
func (a *App) AdminAddr() string { return a.admin.listener.Addr().String() }

// Failed delivers the error of a port that has stopped serving by itself. Without a
// config file, it also delivers that of models none of which can be loaded.
func (a *App) Failed() <-chan error { return a.failed }

// Status implements admin.Gateway.
func (a *App) Status() admin.Status {
	return a.withHealth(admin.Status{
		Config: *a.reloads.status.Load(),
		Listen: a.Addr(),
		TLS:    a.client.speaksTLS(),
		Status: a.router.Status(time.Now()),
		Keys:   a.keys.Usage(),
		State:  a.stateStatus(),

		Devices:   a.fleet.Devices(),
		Autopilot: a.autopilot.Status(),
		Demo:      a.demoStatus(),
	})
}

// Explain implements admin.Gateway.
func (a *App) Explain(header http.Header, body []byte) (router.Explanation, error) {
	return a.gateway.Explain(header, body)
}

// Access implements admin.Gateway.
func (a *App) Access() admin.Access {
	settings := a.settings.Load()
	return admin.Access{Token: settings.Admin.Token, MaxBody: settings.Limits.Body}
}

// SetDrained implements admin.Gateway.
func (a *App) SetDrained(url string, drained bool) ([]string, error) {
	// A reload could otherwise remove some of the backends halfway through.
	a.reloads.mu.Lock()
	defer a.reloads.mu.Unlock()
	settings := a.placement.Load().settings
	ids, err := settings.BackendIDs(url)
	if err != nil {
		return nil, err
	}
	if len(ids) == 0 {
		var known []string
		for _, m := range settings.Models {
			for _, b := range m.Servers() {
				known = append(known, b.ID)
			}
		}
		slices.Sort(known)
		return nil, fmt.Errorf("%w; choose one of %s", router.ErrUnknownBackend, strings.Join(slices.Compact(known), ", "))
	}
	for _, id := range ids {
		if err := a.Drain(id, drained); err != nil {
			return nil, err
		}
		if drained {
			a.log.Info("backend drained by an operator", "backend", id)
		} else {
			a.log.Info("backend restored by an operator", "backend", id)
		}
	}
	return ids, nil
}
