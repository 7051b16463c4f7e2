// Package app builds a running gateway from its settings, and stops it.
package app

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/draftgate/draftgate/backends"
	"github.com/draftgate/draftgate/gateway"
	"github.com/draftgate/draftgate/internal/admin"
	"github.com/draftgate/draftgate/internal/config"
	"github.com/draftgate/draftgate/internal/keys"
	"github.com/draftgate/draftgate/router"
)

// Options are what an App takes beside its settings.
type Options struct {
	Logger  *slog.Logger       // nil discards
	OnEvent func(router.Event) // may be nil; it must not block
}

// An App is a running gateway.
type App struct {
	log      *slog.Logger
	settings atomic.Pointer[config.Settings]

	router     *router.Router
	dispatcher *gateway.Dispatcher
	fleet      *backends.Fleet
	gateway    *gateway.Gateway
	keys       *keys.Ring
	telemetry  telemetryParts
	state      stateParts

	client, admin *port
	failed        chan error
}

// firstProbes is how long the start waits to hear from the backends, so that the
// first request isn't refused. One that takes longer joins when it answers.
const firstProbes = 2 * time.Second

// Start listens and serves until Shutdown. The context bounds only the start.
func Start(ctx context.Context, settings *config.Settings, options Options) (*App, error) {
	a := &App{log: options.Logger, router: router.New(rand.Uint64()), keys: keys.NewRing(), failed: make(chan error, 2)}
	if a.log == nil {
		a.log = slog.New(slog.DiscardHandler)
	}
	err := a.startTelemetry(ctx)
	if err != nil {
		return nil, err
	}
	if a.client, err = listen(ctx, settings.Listen, "listen"); err != nil {
		return nil, err
	}
	if a.admin, err = listen(ctx, settings.Admin.Listen, "admin.listen"); err != nil {
		a.client.listener.Close()
		return nil, err
	}

	a.dispatcher = gateway.NewDispatcher(a.router, func(e router.Event) {
		a.noteEvent(e)
		if options.OnEvent != nil {
			options.OnEvent(e)
		}
	})
	a.fleet = backends.NewFleet(a.dispatcher, a.log)
	a.gateway = gateway.New(a.gatewayOptions())
	if err := a.apply(ctx, settings); err != nil {
		a.client.listener.Close()
		a.admin.listener.Close()
		a.close()
		return nil, err
	}

	a.startState(ctx, settings)
	a.client.serve(a.gateway, a.log, a.failed)
	a.admin.serve(admin.New(a), a.log, a.failed)
	a.log.Info("serving", "listen", a.Addr(), "admin", a.AdminAddr(), "config", settings.Hash)
	return a, nil
}

// apply puts settings in force, whole or not at all.
func (a *App) apply(ctx context.Context, settings *config.Settings) error {
	set, err := a.fleet.Prepare(backendConfigs(settings))
	if err != nil {
		return err
	}
	a.fleet.Commit(set)
	probing, cancel := context.WithTimeout(ctx, firstProbes)
	defer cancel()
	a.fleet.AwaitProbes(probing)
	a.keys.Set(time.Now(), clientKeys(settings))
	a.gateway.Apply(gatewayConfig(settings, set))
	a.settings.Store(settings)
	for _, warning := range settings.Warnings {
		a.log.Warn(warning)
	}
	return nil
}

// Addr returns the host and port that clients call.
func (a *App) Addr() string { return a.client.listener.Addr().String() }

// AdminAddr returns the admin port's host and port.
func (a *App) AdminAddr() string { return a.admin.listener.Addr().String() }

// Failed delivers the error of a port that has stopped serving by itself.
func (a *App) Failed() <-chan error { return a.failed }

// Status implements admin.Gateway.
func (a *App) Status() admin.Status {
	settings := a.settings.Load()
	return admin.Status{
		Config: admin.ConfigStatus{Hash: settings.Hash, Warnings: settings.Warnings},
		Status: a.router.Status(time.Now()),
		Keys:   a.keys.Usage(),
		State:  a.stateStatus(),
	}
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

// Shutdown takes no new requests, and lets running and queued ones finish until
// timeouts.drain passes or ctx ends. It reports an error if it had to cut any.
func (a *App) Shutdown(ctx context.Context) error {
	drain := a.settings.Load().Timeouts.Drain
	a.log.Info("draining", "timeout", drain)
	a.gateway.BeginShutdown()
	ctx, cancel := context.WithTimeout(ctx, drain)
	defer cancel()
	err := a.client.server.Shutdown(ctx)
	a.client.server.Close()
	// The admin port stays up to the end, so that the drain can be watched.
	a.admin.server.Close()
	a.close()
	if errors.Is(err, context.DeadlineExceeded) && drain > 0 {
		return fmt.Errorf("cut the requests that still ran after timeouts.drain, %s", drain)
	}
	a.log.Info("stopped")
	return nil
}

func (a *App) close() {
	a.stopState()
	a.fleet.Close()
	a.dispatcher.Close()
	a.stopTelemetry()
}
