package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/draftgate/draftgate/backends"
	"github.com/draftgate/draftgate/internal/config"
	"github.com/draftgate/draftgate/internal/fleet/swap"
	"github.com/draftgate/draftgate/internal/routermode"
	"github.com/draftgate/draftgate/router"
)

// stoppedPatience is how long requests wait for a model that has stopped answering, or that
// someone else has unloaded. A change made by hand passes through both.
const stoppedPatience = 10 * time.Second

// An instance is one model's place on a server. The router knows it as a backend, whether
// or not it is loaded. It is guarded by Fleet.mu.
type instance struct {
	// These follow from the settings.
	backend  config.Backend
	model    string
	server   *server
	profiles []*profile // none once it has left the settings
	tuning   string     // the ID of the one that chose them, if any

	profile    *profile         // the one that it runs, or else last ran or will try first
	reach      *backends.Config // nil unless it is loaded
	open       bool             // the router was last told that it may take requests
	phase      phase
	cancelLoad context.CancelCauseFunc // nil unless its driver is loading it

	loadedAt    time.Time
	closedAt    time.Time // when it last began to drain
	changedAt   time.Time // looks that began before this are out of date
	stoppedAt   time.Time // when it was last found unloaded, and not by the gateway
	otherLoadAt time.Time // since when someone else is seen to load it; else zero
	until       time.Time // when its load should end
	lastLoad    time.Duration
	loads       int
	demand      router.Demand

	preload   bool
	failures  int // in a row, of loads and of processes that didn't last
	notBefore time.Time
	failure   error // of its last load, until one succeeds
	// plainUntil bars the profiles that aren't plain; see Fleet.retreat.
	plainUntil time.Time

	// The following two are for llama-swap; see Fleet.followOnRequest.
	confirmed   bool // the server has listed it as loaded
	staysLoaded bool // beside the others, so that it needs no turn

	order     *order            // the switch that it is to make
	reference routermode.Preset // see instance.bars
	trial     probation
	peerHold  peerHold
}

// A phase is an instance's part in a change that the gateway is making.
type phase uint8

const (
	settled  phase = iota
	awaiting       // to be loaded once another has left
	leaving        // draining, then stopping
	arriving       // loading, or draining first for a switch of its own
)

// loaded reports whether requests can reach it. On llama-swap, the first of them loads it.
func (in *instance) loaded() bool { return in.reach != nil }

// stateKey is what its pool is remembered under. Each tuning has its own, so that a new
// one starts on its winner.
func (in *instance) stateKey() string {
	if in.tuning == "" {
		return in.backend.ID
	}
	return in.backend.ID + "#tuned=" + in.tuning
}

// occupies reports whether it holds memory, or is about to.
func (in *instance) occupies() bool { return in.loaded() || in.phase != settled }

// outdated reports whether it runs something that the settings no longer have.
func (in *instance) outdated() bool { return in.loaded() && in.find(in.profile.name) == nil }

func (in *instance) find(name string) *profile {
	if at := slices.IndexFunc(in.profiles, func(p *profile) bool { return p.name == name }); at >= 0 {
		return in.profiles[at]
	}
	return nil
}

func (in *instance) inPool(pool string) *profile {
	if at := slices.IndexFunc(in.profiles, func(p *profile) bool { return p.pool == pool }); at >= 0 {
		return in.profiles[at]
	}
	return nil
}

// preset returns what the server says of a profile.
func (in *instance) preset(p *profile) (routermode.Preset, bool) {
	if in.server.listing == nil {
		return routermode.Preset{}, false
	}
	return in.server.listing.presets.Find(p.name)
}

// presetName is equal for the instances of a server that run the same process.
func (in *instance) presetName() string {
	preset, _ := in.preset(in.profile)
	return cmp.Or(preset.Name, in.profile.name)
}

// offered returns the profiles that the server has.
func (in *instance) offered() []*profile {
	return slices.DeleteFunc(slices.Clone(in.profiles), func(p *profile) bool {
		_, listed := in.preset(p)
		return !listed && in.server.kind != spawned
	})
}

func (in *instance) onRequest() bool { return in.server.listing != nil && in.server.listing.onRequest }

// measuredLoad returns how long its loads have taken, or zero.
func (in *instance) measuredLoad() time.Duration { return cmp.Or(in.demand.LoadTime, in.lastLoad) }

func (in *instance) loadTime() time.Duration { return cmp.Or(in.measuredLoad(), swap.GuessLoadTime) }

// residency returns what the router should know of an instance.
func (f *Fleet) residency(now time.Time, in *instance) router.Residency {
	switch forbidden := f.forbidsLoads(in.server); {
	case in.phase == arriving:
		return router.Residency{State: router.Loading, Until: in.until}
	case in.phase != settled || in.outdated():
		return router.Residency{State: router.Unloaded, LoadTime: in.loadTime()}
	case in.peerHold.holds(in.server):
		return router.Residency{State: router.Loading, Until: in.peerHold.since.Add(in.loadTime())}
	case in.loaded() && (in.server.seen.err != nil || f.reports.silentFor(now, in.backend.ID) > stoppedPatience):
		return router.Residency{} // Its own probes say why it doesn't serve.
	case in.loaded():
		return router.Residency{State: router.Up}
	case in.server.seen.err != nil:
		return router.Residency{State: router.Down, Detail: in.server.seen.err.Error()}
	case !in.otherLoadAt.IsZero():
		return router.Residency{State: router.Loading, Until: in.otherLoadAt.Add(in.loadTime()), Detail: "it is changing presets"}
	case in.failure != nil && now.Before(in.notBefore):
		return router.Residency{State: router.Down, Detail: explain(in.failure, false), Refusal: f.refusal(in)}
	case len(in.offered()) == 0:
		return router.Residency{State: router.Down, Detail: in.noneLoaded(), Refusal: "its server has none of its presets"}
	case forbidden == "":
		return router.Residency{State: router.Unloaded, LoadTime: in.loadTime()}
	case now.Sub(in.stoppedAt) < stoppedPatience && !in.server.listing.presets.Any(routermode.Loaded):
		return router.Residency{State: router.Loading, Until: in.stoppedAt.Add(stoppedPatience), Detail: "it is changing presets"}
	default:
		return router.Residency{State: router.Down, Detail: in.noneLoaded() + "; " + forbidden, Refusal: "it isn't loaded, and " + forbidden}
	}
}

func (in *instance) noneLoaded() string {
	var names []string
	for _, p := range in.profiles {
		names = append(names, p.name)
	}
	return fmt.Sprintf("none of the pools' presets (%s) is loaded; it has %s",
		strings.Join(names, ", "), strings.Join(in.server.listing.presets.Names(), ", "))
}

// forbidsLoads returns why no replica may load anything on a server, or "".
func (f *Fleet) forbidsLoads(s *server) string {
	switch {
	case s.kind == switchable && f.settings.Autopilot.Mode != config.AutopilotSwitch:
		return "the gateway loads nothing on a switchable server unless autopilot.mode is switch"
	case s.kind == discovered && s.listing != nil && !s.listing.autoloads:
		return "its server was started with --no-models-autoload"
	}
	return ""
}
