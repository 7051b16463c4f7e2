package app

import (
	"context"
	"time"

	"github.com/draftgate/draftgate/internal/admin"
	"github.com/draftgate/draftgate/internal/admin/timeline"
	"github.com/draftgate/draftgate/router"
)

// startTimeline samples from the start, so that the dashboard opens on a past.
func (a *App) startTimeline() {
	ctx, cancel := context.WithCancel(context.Background())
	a.stopTimeline = cancel
	sample := func(now time.Time) { a.timeline.Sample(now, a.router.Status(now)) }
	sample(time.Now())
	go func() {
		for ticks := time.Tick(timeline.Every); ; {
			select {
			case <-ticks:
				sample(time.Now())
			case <-ctx.Done():
				return
			}
		}
	}()
}

// Timeline implements admin.Gateway.
func (a *App) Timeline() *timeline.Timeline { return &a.timeline }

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
