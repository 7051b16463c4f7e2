package sim

import (
	"slices"

	"github.com/draftgate/draftgate/profiles"
	"github.com/draftgate/draftgate/router"
)

// A Share is a part of some requests.
type Share struct{ Part, Of int }

// A scorer judges the router's fallbacks against the truth: how soon a collapse is
// caught, which alarms are false, and what becomes of the traffic that is healthy.
type scorer struct {
	workload *Workload
	result   *Result

	// uncaught counts the replies since the collapse began, for each thing that has
	// collapsed and has yet to fall back.
	uncaught  map[collapsed]int
	order     []collapsed // of its keys, so that runs repeat
	speedPool string
}

// collapsed names either a backend, or a category in the speed pool.
type collapsed struct {
	backend  string
	category profiles.Category
}

// newScorer expects no fallbacks of an oracle, which is told of a collapse.
func newScorer(s *simulation, oracle bool) *scorer {
	sc := &scorer{workload: s.workload, result: &s.result, uncaught: map[collapsed]int{}}
	switch {
	case oracle || s.workload.CollapseEnd == 0:
	case s.workload.Scenario == BadBackend:
		sc.order = []collapsed{{backend: s.fleet.Backends[s.workload.Upset.Backend].ID}}
	default:
		for _, category := range collapsing {
			sc.order = append(sc.order, collapsed{category: category})
		}
	}
	for _, key := range sc.order {
		sc.uncaught[key] = 0
	}
	return sc
}

// score takes a reply, and the events that followed it.
func (sc *scorer) score(c *call, lease *router.Lease, events []router.Event) {
	w := sc.workload
	sc.countHealthy(c, lease)
	if w.collapsed(c.arrived) {
		sc.countCollapsed(c, lease)
	}
	for _, event := range events {
		switch {
		case event.Kind != router.EventFallback:
		case w.CollapseEnd == 0 || c.arrived < w.CollapseStart:
			sc.result.Fallbacks++
		case event.Backend != "":
			sc.catch(collapsed{backend: event.Backend})
		case event.Pool == sc.speedPool:
			sc.catch(collapsed{category: event.Category})
		}
	}
	// A collapse that ends uncaught counts with all the replies that it got.
	if c.arrived >= w.CollapseEnd {
		for _, key := range sc.order {
			sc.catch(key)
		}
	}
}

// countCollapsed counts a reply that could have shown the router the collapse.
func (sc *scorer) countCollapsed(c *call, lease *router.Lease) {
	key := collapsed{category: lease.Category}
	switch {
	case sc.workload.Scenario == BadBackend:
		key = collapsed{backend: lease.Backend}
	case lease.Role != profiles.Speed, sc.workload.Scenario == LongPrompts && c.prompt <= longPrompt:
		return
	}
	if _, open := sc.uncaught[key]; open {
		sc.uncaught[key]++
		sc.speedPool = lease.Pool
	}
}

func (sc *scorer) catch(key collapsed) {
	if replies, open := sc.uncaught[key]; open {
		sc.result.Catches = append(sc.result.Catches, replies)
		delete(sc.uncaught, key)
	}
}

// countHealthy follows the traffic that a partial collapse should leave alone.
func (sc *scorer) countHealthy(c *call, lease *router.Lease) {
	w := sc.workload
	kept := lease.Role == profiles.Speed
	switch {
	case c.arrived >= w.CollapseEnd:
		return
	case w.Scenario == BadBackend:
		kept = kept && c.backend != w.Upset.Backend
	case w.Scenario != LongPrompts, c.prompt > longPrompt, !slices.Contains(collapsing, w.Conversations[c.conversation].Category):
		return
	}
	share := &sc.result.HealthyBefore
	if w.collapsed(c.arrived) {
		share = &sc.result.HealthyDuring
	}
	share.Of++
	if kept {
		share.Part++
	}
}
