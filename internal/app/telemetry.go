package app

import (
	"context"
	"net/http"

	"github.com/draftgate/draftgate/gateway"
	"github.com/draftgate/draftgate/router"
	"github.com/draftgate/draftgate/telemetry"
)

type telemetryParts struct{}

func (a *App) startTelemetry(context.Context) error { return nil }

func (a *App) stopTelemetry() {}

func (a *App) gatewayOptions() gateway.Options {
	return gateway.Options{Dispatcher: a.dispatcher, Logger: a.log, Keys: a.keys}
}

func (a *App) noteEvent(e router.Event) { telemetry.LogEvent(a.log, e) }

// noteReload counts a reload, which failed unless err is nil.
func (a *App) noteReload(error) {}

// Metrics implements admin.Gateway.
func (a *App) Metrics() http.Handler { return http.NotFoundHandler() }
