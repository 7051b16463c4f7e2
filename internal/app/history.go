package app

import (
	"time"

	"github.com/draftgate/draftgate/internal/history"
	"github.com/draftgate/draftgate/router"
)

type historyParts struct{}

// noteRequest is called as each request ends, whether or not a history is kept.
func (a *App) noteRequest(r *history.Record) {
	a.live.Record(r)
}

// noteHistoryEvent stamps an event with the time, and passes it on as noteRequest does.
func (a *App) noteHistoryEvent(e *history.Event) {
	e.Version, e.Time = history.Version, time.Now().UTC().Truncate(time.Microsecond)
	a.live.Event(e)
}

// noteFallback picks the fallbacks and recoveries out of the router's events.
func (a *App) noteFallback(e router.Event) {
	kind := history.Fallback
	if e.Kind == router.EventRecovery {
		kind = history.Recovery
	} else if e.Kind != router.EventFallback {
		return
	}
	a.noteHistoryEvent(&history.Event{Kind: kind, Model: e.Model, Pool: e.Pool, Backend: e.Backend, Category: e.Category.String()})
}

// historyStatus is nil while no history is kept.
func (a *App) historyStatus() *history.Status { return nil }
