package app

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/draftgate/draftgate/backends"
	"github.com/draftgate/draftgate/internal/admin"
	"github.com/draftgate/draftgate/internal/admin/health"
	"github.com/draftgate/draftgate/internal/history"
	"github.com/draftgate/draftgate/internal/report"
)

// preloadSpan is how much of the history from before the start is on the dashboard.
const preloadSpan = 24 * time.Hour

// A liveReport follows the requests as they end, for the dashboard. The zero liveReport is
// ready, and safe for concurrent use.
type liveReport struct {
	health health.Tracker

	// mu guards builder and state. No request waits for it: while it is held, records and
	// events go to the backlog.
	mu      sync.Mutex
	builder report.Builder
	state   admin.Report // all but the builder's figures

	backlogMu sync.Mutex
	records   []history.Record
	events    []history.Event

	stopped atomic.Bool
}

// Record takes a request that has ended. It doesn't keep the pointer.
func (l *liveReport) Record(r *history.Record) {
	l.health.Record(r)
	if l.mu.TryLock() {
		defer l.mu.Unlock()
		l.catchUp()
		l.builder.Record(r)
		return
	}
	l.backlogMu.Lock()
	defer l.backlogMu.Unlock()
	l.records = append(l.records, *r)
}

// Event takes something that has happened to the fleet. It doesn't keep the pointer.
func (l *liveReport) Event(e *history.Event) {
	l.backlogMu.Lock()
	l.events = append(l.events, *e)
	l.backlogMu.Unlock()
	if l.mu.TryLock() {
		defer l.mu.Unlock()
		l.catchUp()
	}
}

// catchUp empties the backlog. Its caller holds mu.
func (l *liveReport) catchUp() {
	l.backlogMu.Lock()
	defer l.backlogMu.Unlock()
	for i := range l.records {
		l.builder.Record(&l.records[i])
	}
	for i := range l.events {
		l.builder.Event(&l.events[i])
	}
	l.records, l.events = l.records[:0], l.events[:0]
}

func (l *liveReport) report() admin.Report {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.catchUp()
	r := l.state
	r.Report = l.builder.Report()
	r.Period.Since, r.DamagedLines = l.state.Period.Since, l.state.DamagedLines
	return r
}

// start preloads what a history's folder holds from before now, in the background.
func (l *liveReport) start(now time.Time, dir string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state.Period.Since = now; dir == "" {
		return
	}
	l.state.Loading = true
	go func() {
		since := now.Add(-preloadSpan)
		skipped, err := history.Read([]string{dir}, since, preloader{l, now.Truncate(time.Microsecond)})
		l.mu.Lock()
		defer l.mu.Unlock()
		l.state.Loading, l.state.DamagedLines = false, skipped.Damaged
		if err != nil {
			l.state.LoadError = err.Error()
		} else {
			l.state.Period.Since = since
		}
	}()
}

// A preloader passes on what happened before a time. What follows is counted as it happens,
// and may be in the files already.
type preloader struct {
	live   *liveReport
	before time.Time
}

func (p preloader) Record(r *history.Record) {
	if r.Time.Before(p.before) && !p.live.stopped.Load() {
		p.live.mu.Lock()
		defer p.live.mu.Unlock()
		p.live.catchUp()
		p.live.builder.Record(r)
	}
}

func (p preloader) Event(e *history.Event) {
	if e.Time.Before(p.before) && !p.live.stopped.Load() {
		p.live.Event(e)
	}
}

// startLiveReport must be called before the first request. dir is the history's folder, or empty.
func (a *App) startLiveReport(dir string) { a.live.start(time.Now(), dir) }

// stopLiveReport doesn't wait for a preload, which a slow disk could hold up.
func (a *App) stopLiveReport() { a.live.stopped.Store(true) }

// Report implements admin.Gateway.
func (a *App) Report() admin.Report { return a.live.report() }

// withHealth adds to a status what follows from the requests.
func (a *App) withHealth(s admin.Status) admin.Status {
	now, set := time.Now(), a.gateway.Backends()
	s.Health = new(a.live.health.Status(now, health.Fleet{
		Models: s.Models, Devices: s.Devices, Switching: s.Autopilot.Switching, ConfigLoaded: s.Config.LoadedAt,
		Trouble: func(id string) backends.Trouble {
			if b := set.Get(id); b != nil {
				return b.Trouble()
			}
			return backends.Trouble{}
		},
	}))
	s.History = a.historyStatus()
	if block := a.experiment.At(now); block.Against != "" {
		s.Experiment = &admin.Turn{Against: block.Against, Control: block.Control, Settling: block.Settling, BlockSeconds: block.Seconds}
	}
	return s
}
