package app

import (
	"context"
	"time"

	"github.com/draftgate/draftgate/internal/config"
	"github.com/draftgate/draftgate/internal/state"
	"github.com/draftgate/draftgate/router"
)

type stateParts struct{}

func (a *App) startState(context.Context, *config.Settings) {}

func (a *App) stopState() {}

// stateStatus is nil while state lives in memory alone.
func (a *App) stateStatus() *state.Status { return nil }

// Drain implements admin.Gateway.
func (a *App) Drain(backend string, drained bool) (err error) {
	a.dispatcher.Do(func(now time.Time, r *router.Router) (grants []router.Grant) {
		grants, err = r.Drain(now, backend, drained)
		return grants
	})
	return err
}
