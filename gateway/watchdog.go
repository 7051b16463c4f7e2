package gateway

import (
	"context"
	"errors"
	"sync"
	"time"
)

// errSilent is the cause with which a watchdog cancels an attempt.
var errSilent = errors.New("the backend is silent")

// A watchdog cancels an attempt whose backend is overdue. Each event moves the
// deadline but leaves the timer alone: when that fires early, it is set again.
type watchdog struct {
	cancel context.CancelCauseFunc

	mu     sync.Mutex
	timer  *time.Timer
	due    time.Time // zero while nothing is expected
	wakeAt time.Time // zero while the timer is off
}

// expect gives the backend until limit after since. A zero limit is none.
func (w *watchdog) expect(since time.Time, limit time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if limit == 0 {
		w.due = time.Time{}
		return
	}
	w.due = since.Add(limit)
	if w.wakeAt.IsZero() || w.due.Before(w.wakeAt) {
		w.arm()
	}
}

// pause suspends the deadline until the next call to expect.
func (w *watchdog) pause() { w.expect(time.Time{}, 0) }

func (w *watchdog) arm() {
	w.wakeAt = w.due
	if w.timer == nil {
		w.timer = time.AfterFunc(time.Until(w.due), w.wake)
	} else {
		w.timer.Reset(time.Until(w.due))
	}
}

func (w *watchdog) wake() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.wakeAt = time.Time{}
	switch {
	case w.due.IsZero():
	case time.Now().Before(w.due):
		w.arm()
	default:
		w.cancel(errSilent)
	}
}

// stop ends the watch, and the attempt with it.
func (w *watchdog) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.due = time.Time{}
	if w.timer != nil {
		w.timer.Stop()
	}
	w.cancel(nil)
}
