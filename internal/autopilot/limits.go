package autopilot

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/draftgate/draftgate/internal/plan"
	"github.com/draftgate/draftgate/internal/routermode"
)

const (
	// idleFor is how long a server may run nothing before it is given a preset. A
	// change made by hand passes through that state.
	idleFor = time.Second
	// reviveAfter is the pause after each of a server's presets has failed to load.
	reviveAfter = 30 * time.Second
)

// Allow lists what a switch may change beside the draft.
type Allow struct{ Weights, Reasoning, Context bool }

// bars returns why a backend may not go from one preset to another, or "".
func (allow Allow) bars(from, to routermode.Preset) string {
	switch {
	case !allow.Weights && (from.Model != to.Model || from.Adapters != to.Adapters):
		return "it has other weights; add weights to autopilot.allow"
	case !allow.Reasoning && from.Reasoning != to.Reasoning:
		return "it reasons differently; add reasoning to autopilot.allow"
	case !allow.Context && to.Context > 0 && to.Context < from.Context:
		return "it has a smaller context; add context to autopilot.allow"
	}
	return ""
}

// A history is what an Autopilot remembers of a switchable backend.
type history struct {
	// chosen is the preset that it was found on, or put on by hand. Limits are set
	// against that one, so that there is a way back from a larger context.
	chosen routermode.Preset
	left   string        // the preset that it was last seen or put on
	took   time.Duration // its last load

	idleSince time.Time
	failed    []string // presets that didn't load since it last ran one
}

// fleet says where each backend may go, and why it may not go elsewhere.
func (a *Autopilot) fleet(m Model, allow Allow) (fleet plan.Fleet, barred []string) {
	fleet = plan.Fleet{Pools: m.Pools, Switchable: map[string][]string{}}
	for _, id := range slices.Sorted(maps.Keys(m.Switchable)) {
		h := cmp.Or(a.tracks[id], &history{})
		a.tracks[id] = h
		loadout := m.Switchable[id].Loadout()
		if current, ok := loadout.Presets.Find(loadout.Preset); ok && loadout.Ready && loadout.Preset != h.left {
			h.chosen, h.left = current, loadout.Preset
			h.chosen.Context = cmp.Or(current.Context, loadout.Context)
		}
		if loadout.Presets == nil {
			continue
		}
		for i, pool := range m.Pools {
			why := ""
			if preset, ok := loadout.Presets.Find(m.Presets[i]); !ok {
				why = fmt.Sprintf("the server has no preset %q", m.Presets[i])
			} else if h.chosen.Name != "" {
				why = allow.bars(h.chosen, preset)
			}
			if why == "" {
				fleet.Switchable[id] = append(fleet.Switchable[id], pool.Name)
			} else {
				barred = append(barred, fmt.Sprintf("%s won't be switched to %s: %s", id, pool.Name, why))
			}
		}
	}
	return fleet, barred
}

// revival returns the switch that gives a preset to a server that runs none: the
// one it last ran, or else the first pool's that loads.
func (a *Autopilot) revival(m Model) (plan.Switch, bool) {
	fleet, _ := a.fleet(m, a.gateway.Config().Allow)
	for _, id := range slices.Sorted(maps.Keys(m.Switchable)) {
		h, loadout := a.tracks[id], m.Switchable[id].Loadout()
		if loadout.Presets == nil || slices.ContainsFunc(loadout.Presets, routermode.Preset.Running) {
			h.idleSince, h.failed = time.Time{}, nil
			continue
		}
		if h.idleSince.IsZero() {
			h.idleSince = time.Now()
		}
		if loadout.Preset != "" && time.Since(h.idleSince) < idleFor || time.Now().Before(h.idleSince) {
			continue
		}
		pools := slices.DeleteFunc(fleet.Switchable[id], func(pool string) bool { return slices.Contains(h.failed, pool) })
		if len(pools) == 0 {
			h.idleSince, h.failed = time.Now().Add(reviveAfter), nil
			continue
		}
		last := slices.IndexFunc(pools, func(pool string) bool { return m.presetOf(pool) == loadout.Preset })
		to := pools[max(last, 0)]
		h.failed = append(h.failed, to)
		return plan.Switch{Backend: id, To: to, Kind: "start", Reason: "no preset was loaded"}, true
	}
	return plan.Switch{}, false
}

func (m Model) presetOf(pool string) string {
	if at := slices.IndexFunc(m.Pools, func(p plan.Pool) bool { return p.Name == pool }); at >= 0 {
		return m.Presets[at]
	}
	return ""
}
