package app

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/draftgate/draftgate/internal/history"
	"github.com/draftgate/draftgate/profiles"
	"github.com/draftgate/draftgate/router"
)

// This file puts each model's pools and learned speeds into the history, for a replay.

// The gap between a model's Fleet events doubles from the first of these to the second,
// because its speeds change most while they are being learned.
const shortestFleetGap, longestFleetGap = 5 * time.Second, 10 * time.Minute

// fleetNotes say when each model that has served a request is due for a Fleet event.
type fleetNotes struct {
	mu     sync.Mutex
	models map[string]fleetNote
}

type fleetNote struct {
	due time.Time
	gap time.Duration
}

// isDue is asked after each whole reply. If it says yes, the next gap begins.
func (n *fleetNotes) isDue(model string, now time.Time) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	note := n.models[model]
	if now.Before(note.due) {
		return false
	}
	if n.models == nil {
		n.models = map[string]fleetNote{}
	}
	gap := min(max(2*note.gap, shortestFleetGap), longestFleetGap)
	n.models[model] = fleetNote{time.Now().Add(gap), gap}
	return true
}

// startOver is for when the pools have changed.
func (n *fleetNotes) startOver() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for model := range n.models {
		n.models[model] = fleetNote{}
	}
}

func (n *fleetNotes) served() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Collect(maps.Keys(n.models))
}

// noteFleet makes a Fleet event for each of the models.
func (a *App) noteFleet(models ...string) {
	for _, m := range a.router.Status(time.Now()).Models {
		if slices.Contains(models, m.Name) {
			a.noteHistoryEvent(&history.Event{Kind: history.Fleet, Model: m.Name, Pools: historyPools(&m)})
		}
	}
}

func historyPools(m *router.ModelStatus) (pools []history.Pool) {
	cacheTokens := map[string]int{}
	for _, c := range m.Caches {
		cacheTokens[c.Backend] = valueOr(c.Capacity, 0)
	}
	for _, p := range m.Pools {
		pool := history.Pool{
			Name: p.Name, Depth: valueOr(p.DraftDepth, profiles.UnknownDepth),
			StepMillis: valueOr(p.StepMillis, 0), StepSlopeMillis: valueOr(p.StepSlopeMillis, 0), PrefillRate: valueOr(p.PrefillRate, 0),
		}
		for _, b := range p.Backends {
			pool.Backends = append(pool.Backends, history.Backend{
				ID: b.ID, Slots: valueOr(b.Slots, 0), Context: valueOr(b.Context, 0),
				StepMillis: valueOr(b.StepMillis, 0), PrefillRate: valueOr(b.PrefillRate, 0), CacheTokens: cacheTokens[b.ID],
			})
		}
		pools = append(pools, pool)
	}
	return pools
}

func valueOr[T any](figure *T, unknown T) T {
	if figure == nil {
		return unknown
	}
	return *figure
}
