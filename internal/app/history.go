package app

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/draftgate/draftgate/internal/config"
	"github.com/draftgate/draftgate/internal/experiment"
	"github.com/draftgate/draftgate/internal/history"
	"github.com/draftgate/draftgate/router"
)

const (
	// historyCheck is how long a start or a reload waits to hear whether a new folder can be
	// written to. A disk that takes longer gets the benefit of the doubt.
	historyCheck = 200 * time.Millisecond
	// historyFlush is all that a hung disk can add to a shutdown.
	historyFlush = 2 * time.Second
)

type historyParts struct {
	writer     *history.Writer
	defaultDir string
	fleet      fleetNotes
}

// historyFor returns what the writer is to do under these settings. A history that nobody has
// asked for is left off if it can't be kept, since it must not keep the gateway from serving.
func (a *App) historyFor(h config.History) (history.Settings, error) {
	if h.Disabled || !h.Enabled && !a.runsCommands {
		return history.Settings{}, nil
	}
	s := history.Settings{Dir: h.Dir, Keep: h.Keep, MaxFileSize: h.MaxFileSize, MaxSize: h.MaxSize}
	if s.Dir == "" {
		s.Dir = a.history.defaultDir
	}
	var err error
	if s.Dir == "" {
		err = errors.New("this user has no state folder")
	} else if s.Dir != a.historyDir() {
		err = makeHistoryDir(s.Dir)
	}
	switch {
	case err == nil:
		return s, nil
	case h.Enabled:
		return history.Settings{}, fmt.Errorf("history.dir: %w; name a folder that the gateway may write to", err)
	}
	a.log.Warn("no history is kept, as its folder can't be used", "error", err)
	return history.Settings{}, nil
}

func makeHistoryDir(dir string) error {
	checked := make(chan error, 1)
	go func() {
		err := history.CheckDir(dir)
		if err == nil {
			err = os.MkdirAll(dir, 0o700)
		}
		checked <- err
	}()
	select {
	case err := <-checked:
		if !errors.Is(err, syscall.ENOSPC) { // A full disk may pass, and only costs records.
			return err
		}
	case <-time.After(historyCheck):
	}
	return nil
}

func (a *App) setHistory(s history.Settings) {
	if s.Dir != "" && s.Dir != a.historyDir() {
		a.log.Info("keeping a history", "dir", s.Dir)
	}
	a.history.writer.Set(s)
}

// setExperiment must be called before the settings that hold e are stored.
func (a *App) setExperiment(e config.Experiment) {
	a.experiment.Set(experiment.Settings(e))
	if old := a.settings.Load(); e.Against == "" || old != nil && old.Experiment == e {
		return
	}
	var block any = e.Block
	if e.Block == 0 {
		block = "follows the latency"
	}
	a.log.Info("running an experiment: a control routes the requests for a share of the time", "against", e.Against, "share", e.Share, "block", block)
}

// stopHistory writes the last of the history. The ports must be closed.
func (a *App) stopHistory() {
	deadline := time.Now().Add(historyFlush)
	if a.client != nil && a.historyDir() != "" {
		// Requests that have just been cut take a moment to end, and to leave their records.
		for a.client.running.Load() > 0 && time.Until(deadline) > historyFlush/2 {
			time.Sleep(time.Millisecond)
		}
	}
	a.noteFleet(a.history.fleet.served()...)
	a.history.writer.Close(time.Until(deadline))
}

// requestLog is an App as a gateway.RequestLog.
type requestLog struct{ app *App }

// Record is called as each request ends, whether or not a history is kept.
func (l requestLog) Record(r *history.Record) {
	a := l.app
	a.history.writer.Record(r)
	a.live.Record(r)
	if r.Outcome == history.OK && a.history.fleet.isDue(r.Model, r.Time) {
		go a.noteFleet(r.Model)
	}
}

// noteHistoryEvent stamps an event with the time, and passes it on as requestLog does a record.
func (a *App) noteHistoryEvent(e *history.Event) {
	e.Version, e.Time = history.Version, history.Stamp(time.Now())
	a.history.writer.Event(e)
	a.live.Event(e)
}

// noteFallback picks the fallbacks and their ends out of the router's events.
func (a *App) noteFallback(e router.Event) {
	if !e.ConcernsFallback() {
		return
	}
	noted := history.Event{Kind: string(e.Kind), Model: e.Model, Pool: e.Pool, Backend: e.Backend}
	if e.Backend == "" { // A backend falls back for every category at once.
		noted.Category = e.Category.String()
	}
	a.noteHistoryEvent(&noted)
}

// historyStatus is nil while no history is kept.
func (a *App) historyStatus() *history.Status { return a.history.writer.Status() }

// historyDir is empty while no history is kept.
func (a *App) historyDir() string {
	if status := a.historyStatus(); status != nil {
		return status.Dir
	}
	return ""
}
