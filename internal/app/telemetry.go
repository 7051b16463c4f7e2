package app

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/draftgate/draftgate/gateway"
	"github.com/draftgate/draftgate/internal/admin/timeline"
	"github.com/draftgate/draftgate/router"
	"github.com/draftgate/draftgate/telemetry"
)

type telemetryParts struct {
	*telemetry.Telemetry
	// built is set once the App has all its parts. An export may come sooner.
	built atomic.Bool
}

func (a *App) startTelemetry(ctx context.Context) (err error) {
	a.telemetry.Telemetry, err = telemetry.Start(ctx, a.log, a.telemetryState)
	return err
}

func (a *App) stopTelemetry() { a.telemetry.Shutdown() }

func (a *App) telemetryState() telemetry.State {
	state := telemetry.State{Router: a.router.Status(time.Now())}
	for _, u := range a.keys.Usage() {
		state.Keys = append(state.Keys, telemetry.KeyUsage{
			Name: u.Name, Requests: u.Requests, Limited: u.Limited, InputTokens: u.InputTokens, OutputTokens: u.OutputTokens,
		})
	}
	if h := a.historyStatus(); h != nil {
		state.History = &telemetry.HistoryWrites{Written: h.Written, Dropped: h.Dropped}
	}
	if a.telemetry.built.Load() {
		if shared := a.stateStatus(); shared != nil && shared.Redis != "" {
			state.Redis = &telemetry.Sharing{Up: shared.Connected, Replicas: shared.Replicas}
		}
	}
	return state
}

func (a *App) gatewayOptions() gateway.Options {
	return gateway.Options{
		Dispatcher: a.dispatcher, Logger: a.log, Keys: a.keys, Telemetry: a.telemetry.Telemetry,
		Experiment: &a.experiment, History: requestLog{a},
	}
}

func (a *App) noteEvent(e router.Event) {
	a.telemetry.Event(e)
	a.timeline.Event(e)
	a.noteFallback(e)
}

// noteReload counts a reload, which failed unless err is nil.
func (a *App) noteReload(err error) {
	a.telemetry.Reload(err)
	kind := timeline.Reload
	if err != nil {
		kind = timeline.Refused
	}
	a.timeline.Mark(timeline.Mark{Time: time.Now(), Kind: kind})
}

// Metrics implements admin.Gateway. The admin port, which is built last, calls it once.
func (a *App) Metrics() http.Handler {
	a.telemetry.built.Store(true)
	return a.telemetry.Handler()
}
