// Package swap decides when the models of one device take turns. It reads no clock and
// does no I/O, so the gateway and the simulator run the same code.
//
// A swap costs a load now, another to come back, and the prompt cache. So the loaded
// model keeps the device while it has work, and serves its waiting requests in a batch.
// Its turn ends when it falls idle, when the turn has been long enough to pay for the
// swap, or when a request for another model would otherwise wait past the bound.
package swap

import (
	"cmp"
	"slices"
	"time"

	"github.com/draftgate/draftgate/router"
)

const (
	// turnLength is how many times the cost of swapping out and back a busy model keeps
	// the device while others wait. Swaps then take at most a fifth of the time.
	turnLength = 4
	// lingerShare is the part of its reload's cost for which a model that has just fallen
	// idle is kept, in case its client is about to send the next request.
	lingerShare = 0.05
	// leastLinger covers a client that sends the next request at once.
	leastLinger = 50 * time.Millisecond
	// caution stretches predicted times where the bound on a wait depends on them.
	caution = 1.5

	// GuessLoadTime stands in for the load times of a device on which none has been measured.
	GuessLoadTime = 10 * time.Second
)

// Limits are what a device allows. A zero value turns one off.
type Limits struct {
	MaxLoaded  int
	IdleUnload time.Duration
	// MaxWait is how long a request may wait while its model isn't loaded. Any further
	// wait for a slot is the queue's matter.
	MaxWait time.Duration
}

// A Model is one that the device holds, or could.
type Model struct {
	router.Demand
	Loaded   bool
	LoadedAt time.Time
	// ClosedAt is when it last stopped taking requests in order to be unloaded.
	ClosedAt time.Time

	// Preload asks for it to be loaded when there is room, though nobody waits.
	Preload bool
	// NotBefore keeps it from being loaded, as after a failure.
	NotBefore time.Time
	// Outdated asks for it to be unloaded now, because the config no longer has what it runs.
	Outdated bool
	// SwitchBy, unless zero, asks for it to be loaded again with another profile: at the
	// first quiet moment, and at the latest then.
	SwitchBy time.Time

	guessed bool // its LoadTime was zero; see guessLoadTimes
}

// None is the index of no model.
const None = -1

// A Change unloads one model, once its running replies have ended, and then loads one.
// Both are indexes of the models, or None.
type Change struct {
	Unload, Load int
	Reason       Reason
}

// A Reason says why a Change is made.
type Reason string

// The reasons.
const (
	Demand  Reason = "demand"  // requests wait for the model
	Switch  Reason = "switch"  // to another profile of the same model
	Idle    Reason = "idle"    // see Limits.IdleUnload
	Config  Reason = "config"  // the model is outdated, or the device holds too many
	Preload Reason = "preload" // see Model.Preload
)

// Next returns the change to begin now, if there is one. If not, wake is when to ask
// again should nothing else happen, or zero for never. A device makes one change at a time.
func Next(now time.Time, limits Limits, models []Model) (change Change, ok bool, wake time.Time) {
	d := &device{Limits: limits, now: now, models: guessLoadTimes(models), leaving: None}
	for i := range models {
		if models[i].Loaded {
			d.loaded = append(d.loaded, i)
		}
	}
	for _, rule := range []func() (Change, bool){d.followConfig, d.serveWaiting, d.switchProfile, d.unloadIdle, d.preload} {
		if change, ok := rule(); ok {
			return change, true, time.Time{}
		}
	}
	return Change{}, false, d.wake
}

// guessLoadTimes returns a copy in which a load that hasn't been timed takes as long as the
// slowest that has.
func guessLoadTimes(models []Model) []Model {
	var slowest time.Duration
	for i := range models {
		slowest = max(slowest, models[i].LoadTime)
	}
	models = slices.Clone(models)
	for i := range models {
		if m := &models[i]; m.LoadTime == 0 {
			m.LoadTime, m.guessed = cmp.Or(slowest, GuessLoadTime), true
		}
	}
	return models
}

// A device is the state of one call to Next.
type device struct {
	Limits
	now     time.Time
	models  []Model
	loaded  []int
	leaving int // the model whose turn ends next, while others wait
	wake    time.Time
}

// reached reports whether a time has come, and otherwise asks to be woken for it.
func (d *device) reached(at time.Time) bool {
	if !at.After(d.now) {
		return true
	}
	if d.wake.IsZero() || at.Before(d.wake) {
		d.wake = at
	}
	return false
}

func (d *device) hasRoom() bool { return d.MaxLoaded == 0 || len(d.loaded) < d.MaxLoaded }

func (d *device) followConfig() (Change, bool) {
	if at := slices.IndexFunc(d.models, func(m Model) bool { return m.Loaded && m.Outdated }); at >= 0 {
		return Change{at, None, Config}, true
	}
	if d.MaxLoaded > 0 && len(d.loaded) > d.MaxLoaded {
		return Change{d.leastMissed(d.loaded), None, Config}, true
	}
	return Change{}, false
}

func (d *device) serveWaiting() (Change, bool) {
	var waiting []int
	for i := range d.models {
		if m := &d.models[i]; !m.Loaded && m.Waiting > 0 && d.reached(m.NotBefore) {
			waiting = append(waiting, i)
		}
	}
	if len(waiting) == 0 {
		return Change{}, false
	}
	slices.SortStableFunc(waiting, func(a, b int) int { return d.models[a].waitsSince().Compare(d.models[b].waitsSince()) })
	deadline := d.deadline(waiting)
	next := d.worthiest(waiting)
	if d.hasRoom() {
		return Change{None, next, Demand}, true
	}

	var over []int
	var soonest time.Time
	for _, i := range d.loaded {
		end, ends := d.turnEnd(&d.models[i], &d.models[waiting[0]], deadline)
		switch {
		case !ends:
		case d.reached(end):
			over = append(over, i)
		case soonest.IsZero() || end.Before(soonest):
			soonest, d.leaving = end, i
		}
	}
	if len(over) == 0 {
		return Change{}, false
	}
	return Change{d.leastMissed(over), next, Demand}, true
}

// deadline returns the latest time at which loading can begin if the waiting models,
// oldest first, are each to be loaded within the bound. It is zero without a bound.
func (d *device) deadline(waiting []int) (deadline time.Time) {
	if d.MaxWait == 0 {
		return deadline
	}
	var ahead time.Duration
	for _, i := range waiting {
		m := &d.models[i]
		load := m.LoadTime
		if m.guessed { // It may well be a far larger model.
			load = max(load, d.MaxWait/2)
		}
		if at := m.waitsSince().Add(d.MaxWait - cautious(ahead+load)); deadline.IsZero() || at.Before(deadline) {
			deadline = at
		}
		ahead += m.shortestTurn()
	}
	return deadline
}

// worthiest returns the waiting model that serves the most requests for the time that it
// takes, which lowers the mean wait. The oldest goes first if the others can't wait that long.
func (d *device) worthiest(waiting []int) int {
	best := slices.MinFunc(waiting, func(a, b int) int {
		return cmp.Compare(d.models[a].timePerRequest(), d.models[b].timePerRequest())
	})
	var drain time.Duration
	for _, i := range d.loaded {
		drain = max(drain, d.models[i].Remaining)
	}
	deadline := d.deadline(slices.DeleteFunc(slices.Clone(waiting), func(i int) bool { return i == best }))
	if !deadline.IsZero() && d.now.Add(cautious(drain+d.models[best].shortestTurn())).After(deadline) {
		return waiting[0]
	}
	return best
}

// turnEnd returns when a loaded model should stop taking requests, for the sake of
// another that waits. It reports false until the model has served one.
func (d *device) turnEnd(m, other *Model, deadline time.Time) (end time.Time, ends bool) {
	if m.Waiting > 0 && m.Running == 0 && !m.used() {
		return end, false
	}
	end = later(m.LoadedAt, other.waitsSince()).Add(turnLength * (m.reloadCost() + other.LoadTime))
	if m.idle() && m.used() {
		end = earlier(end, m.LastEnded.Add(max(time.Duration(lingerShare*float64(m.reloadCost())), leastLinger)))
	} else if m.idle() {
		end = d.now
	}
	if !deadline.IsZero() {
		// The last request that it takes may begin just before the end.
		end = earlier(end, deadline.Add(-cautious(max(m.Remaining, m.Service))))
	}
	if m.Waiting > 0 && !m.Since.After(m.LoadedAt) {
		// It was loaded for these. Where the bound is too tight to keep, the device still
		// spends as long serving as loading.
		end = later(end, m.LoadedAt.Add(m.LoadTime))
	}
	return end, true
}

// leastMissed returns the model whose absence should cost least: one that is cheap to
// load again, has little to do, and hasn't been used for long.
func (d *device) leastMissed(among []int) int {
	missed := func(i int) float64 {
		m := &d.models[i]
		cost := m.reloadCost().Seconds()
		if !m.idle() {
			return float64(m.Running + m.Waiting)
		}
		return cost / (cost + d.now.Sub(m.lastActive()).Seconds())
	}
	return slices.MinFunc(among, func(a, b int) int { return cmp.Compare(missed(a), missed(b)) })
}

// switchProfile takes a model that has been idle for as long as a switch costs to be
// likely to stay so. One that is about to leave gets its profile with its next load.
func (d *device) switchProfile() (Change, bool) {
	for _, i := range d.loaded {
		m := &d.models[i]
		if m.SwitchBy.IsZero() || i == d.leaving {
			continue
		}
		if d.reached(m.SwitchBy) || m.idle() && d.reached(m.lastActive().Add(m.reloadCost())) {
			return Change{i, i, Switch}, true
		}
	}
	return Change{}, false
}

func (d *device) unloadIdle() (Change, bool) {
	for _, i := range d.loaded {
		if m := &d.models[i]; d.IdleUnload > 0 && m.idle() && d.reached(m.lastActive().Add(d.IdleUnload)) {
			return Change{i, None, Idle}, true
		}
	}
	return Change{}, false
}

func (d *device) preload() (Change, bool) {
	for i := range d.models {
		m := &d.models[i]
		if m.Loaded || !m.Preload || !d.hasRoom() {
			continue
		}
		// One that has crashed keeps its place while it backs off.
		return Change{None, i, Preload}, d.reached(m.NotBefore)
	}
	return Change{}, false
}

func (m *Model) idle() bool            { return m.Running+m.Waiting == 0 }
func (m *Model) used() bool            { return m.LastEnded.After(m.LoadedAt) }
func (m *Model) lastActive() time.Time { return later(m.LoadedAt, m.LastEnded) }

// waitsSince counts from the end of its last turn, if that left requests behind. Else a model
// with a backlog would always be the most overdue: it would starve the others, and cut
// every turn so short that the device spent half its time loading.
func (m *Model) waitsSince() time.Time { return later(m.Since, m.ClosedAt) }

// reloadCost is what its next request pays if it is unloaded now.
func (m *Model) reloadCost() time.Duration { return m.LoadTime + m.CacheTime }

// shortestTurn is how long a waiting model keeps the device at the least, with its load.
func (m *Model) shortestTurn() time.Duration {
	return m.LoadTime + min(m.Work, m.LoadTime) + m.Service
}

func (m *Model) timePerRequest() time.Duration {
	return (m.LoadTime + m.Work) / time.Duration(m.Waiting)
}

func cautious(d time.Duration) time.Duration { return time.Duration(caution * float64(d)) }

func earlier(a, b time.Time) time.Time { return slices.MinFunc([]time.Time{a, b}, time.Time.Compare) }
func later(a, b time.Time) time.Time   { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }
