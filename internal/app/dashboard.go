package app

import "github.com/draftgate/draftgate/internal/history"

// A liveReport follows the requests as they end, for the dashboard. The zero liveReport is
// ready, and safe for concurrent use.
type liveReport struct{}

// Record takes a request that has ended. It doesn't keep the pointer.
func (l *liveReport) Record(*history.Record) {}

// Event takes something that has happened to the fleet. It doesn't keep the pointer.
func (l *liveReport) Event(*history.Event) {}

// startLiveReport must be called before the first request. dir is the history's folder, or empty.
func (a *App) startLiveReport(dir string) {}

// stopLiveReport may be called without startLiveReport.
func (a *App) stopLiveReport() {}
