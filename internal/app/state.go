package app

import (
	"context"
	"time"

	"github.com/draftgate/draftgate/internal/config"
	"github.com/draftgate/draftgate/internal/state"
	"github.com/draftgate/draftgate/router"
)

// stateParts are nil where the settings don't ask for them.
type stateParts struct {
	file    *state.File
	replica *state.Replica
}

// startState needs the plan in force, since only its pools are restored.
func (a *App) startState(ctx context.Context, settings *config.Settings) {
	if path := settings.State.File; path != "" {
		a.state.file = state.OpenFile(path, a.dispatcher, a.fleet, a.log)
	}
	if redis := settings.State.Redis; redis != nil {
		a.state.replica = state.Join(ctx, state.Redis(*redis), a.dispatcher, a.keys, a.log)
	}
}

func (a *App) stopState() {
	if a.state.file != nil {
		a.state.file.Close()
	}
	if a.state.replica != nil {
		a.state.replica.Close()
	}
}

// stateStatus is nil while state lives in memory alone.
func (a *App) stateStatus() *state.Status {
	if a.state == (stateParts{}) {
		return nil
	}
	status := &state.Status{Replicas: 1}
	if a.state.file != nil {
		a.state.file.Report(status)
	}
	if a.state.replica != nil {
		a.state.replica.Report(status)
	}
	return status
}

// Drain implements admin.Gateway.
func (a *App) Drain(backend string, drained bool) (err error) {
	if a.state.replica != nil {
		return a.state.replica.Drain(backend, drained)
	}
	a.dispatcher.Do(func(now time.Time, r *router.Router) (grants []router.Grant) {
		grants, err = r.Drain(now, backend, drained)
		return grants
	})
	return err
}
