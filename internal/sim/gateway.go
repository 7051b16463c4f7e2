package sim

import (
	"errors"
	"slices"
	"time"

	"github.com/draftgate/draftgate/internal/openai"
	"github.com/draftgate/draftgate/internal/sim/engine"
	"github.com/draftgate/draftgate/profiles"
	"github.com/draftgate/draftgate/router"
)

// origin is the wall time at which every run begins.
var origin = time.Unix(1e9, 0)

// A gateway stands where the real one does, between clients and the router. The
// router hears only what a request's body and a backend's reply would tell it.
type gateway struct {
	*simulation
	router  *router.Router
	index   map[string]int // of each backend, by ID
	tickets map[router.Ticket]*call
	leases  map[*call]*router.Lease

	oracle, trueLabels bool
	collapsed          bool // as far as the oracle has been told

	// uncaught counts the speed pool's replies since the collapse began, for the
	// categories that have yet to fall back.
	uncaught  map[profiles.Category]int
	speedPool string
}

func newGateway(s *simulation, policy Policy) *gateway {
	oracle := policy != Draftgate
	g := &gateway{
		simulation: s, router: router.New(s.random.Uint64()), oracle: oracle, trueLabels: policy == Oracle, index: map[string]int{},
		tickets: map[router.Ticket]*call{}, leases: map[*call]*router.Lease{}, uncaught: map[profiles.Category]int{},
	}
	plan := s.fleet.Plan
	if oracle {
		plan = s.fleet.oraclePlan(false)
	}
	g.router.SetPlan(origin, plan)
	for i, b := range s.fleet.Backends {
		g.index[b.ID] = i
		config := s.backends[i].Config()
		g.router.Observe(origin, b.ID, router.Report{State: router.Up, Engine: "llamacpp", Slots: config.Slots, Context: config.Context})
	}
	if s.workload.CollapseEnd > 0 && !oracle {
		for _, category := range collapsing {
			g.uncaught[category] = 0
		}
	}
	return g
}

func (g *gateway) clock() time.Time { return origin.Add(g.now) }

func (g *gateway) arrive(c *call) {
	if collapsed := g.workload.collapsed(g.now); g.oracle && collapsed != g.collapsed {
		g.collapsed = collapsed
		g.deliver(g.router.SetPlan(g.clock(), g.fleet.oraclePlan(collapsed)))
	}
	ticket, grants, err := g.router.Submit(g.clock(), g.describe(c))
	g.enroll(c, ticket, grants, err)
}

func (g *gateway) describe(c *call) router.Request {
	conversation, system := &g.workload.Conversations[c.conversation], g.workload.System
	req := router.Request{Model: g.fleet.Plan.Models[0].Name, Category: g.turn(c).Label, PromptTokens: system + c.prompt}
	if g.trueLabels {
		req.Category = conversation.Category
	}
	if system > 0 {
		req.Shared = router.Prefix{Hash: 1, Tokens: system}
	}
	// Like the request scanner, keep only the latest boundaries.
	tokens := system + c.prompt
	for turn := c.turn; turn >= 0 && len(req.Prefixes) < openai.MaxPrefixes; turn-- {
		req.Prefixes = append(req.Prefixes, router.Prefix{Hash: uint64(c.conversation+1)<<20 | uint64(turn), Tokens: tokens})
		if turn > 0 {
			tokens -= conversation.Turns[turn].Prompt + conversation.Turns[turn-1].Output
		}
	}
	slices.Reverse(req.Prefixes)
	return req
}

func (g *gateway) enroll(c *call, ticket router.Ticket, grants []router.Grant, err error) {
	if err != nil {
		g.refuse(c)
	} else {
		g.tickets[ticket] = c
	}
	g.deliver(grants)
}

func (g *gateway) deliver(grants []router.Grant) {
	for _, grant := range grants {
		c := g.tickets[grant.Ticket]
		delete(g.tickets, grant.Ticket)
		if grant.Lease == nil {
			g.refuse(c)
			continue
		}
		g.leases[c] = grant.Lease
		g.send(c, g.index[grant.Lease.Backend])
	}
}

func (g *gateway) finish(c *call, t engine.Timings, err error) {
	lease := g.leases[c]
	delete(g.leases, c)
	if err != nil {
		outcome := router.Outcome{Fault: router.FaultRequest}
		if tooLong, ok := errors.AsType[*engine.ContextError](err); ok {
			outcome = router.Outcome{Fault: router.FaultContext, NeedContext: tooLong.PromptTokens}
		}
		ticket, grants, err := g.router.Retry(g.clock(), lease, outcome)
		g.enroll(c, ticket, grants, err)
		return
	}
	g.deliver(g.router.Finish(g.clock(), lease, router.Outcome{
		PromptTokens: t.PromptTokens, CachedTokens: t.CachedTokens, Prefill: t.PromptTime,
		OutputTokens: t.OutputTokens, Decode: t.OutputTime, Drafted: t.Drafted, Accepted: t.Accepted,
	}))
	g.score(c, lease)
}

// score keeps track of how soon a collapse is caught, and of false alarms.
func (g *gateway) score(c *call, lease *router.Lease) {
	speed := lease.Role == profiles.Speed && g.workload.collapsed(c.arrived)
	if _, open := g.uncaught[lease.Category]; open && speed {
		g.uncaught[lease.Category]++
		g.speedPool = lease.Pool
	}
	for _, event := range g.router.Events() {
		replies, open := g.uncaught[event.Category]
		switch {
		case event.Kind != router.EventFallback:
		case g.workload.CollapseEnd == 0 || c.arrived < g.workload.CollapseStart:
			g.result.Fallbacks++
		case open && event.Pool == g.speedPool && event.Backend == "":
			g.result.Catches = append(g.result.Catches, replies)
			delete(g.uncaught, event.Category)
		}
	}
	// A collapse that ends uncaught counts with all the replies that it got.
	if c.arrived >= g.workload.CollapseEnd {
		for _, category := range collapsing {
			if replies, open := g.uncaught[category]; open {
				g.result.Catches = append(g.result.Catches, replies)
				delete(g.uncaught, category)
			}
		}
	}
}

func (g *gateway) next() (time.Duration, bool) {
	at, due := g.router.NextWake()
	return at.Sub(origin), due
}

func (g *gateway) tick() { g.deliver(g.router.Tick(g.clock())) }
