package app

import (
	"context"
	"time"

	"github.com/draftgate/draftgate/internal/admin"
	"github.com/draftgate/draftgate/internal/admin/history"
	"github.com/draftgate/draftgate/router"
)

// startHistory samples from the start, so that the dashboard opens on a past.
func (a *App) startHistory() {
	ctx, cancel := context.WithCancel(context.Background())
	a.stopHistory = cancel
	sample := func(now time.Time) { a.history.Sample(now, a.router.Status(now)) }
	sample(time.Now())
	go func() {
		for ticks := time.Tick(history.Every); ; {
			select {
			case <-ticks:
				sample(time.Now())
			case <-ctx.Done():
				return
			}
		}
	}()
}

// History implements admin.Gateway.
func (a *App) History() *history.History { return &a.history }

// Decisions implements admin.Gateway.
func (a *App) Decisions() []router.Decision { return a.router.Decisions() }

// Demo implements admin.Gateway.
func (a *App) Demo() admin.Demo { return a.demo }

func (a *App) demoStatus() *admin.DemoStatus {
	if a.demo == nil {
		return nil
	}
	return new(a.demo.Status())
}
