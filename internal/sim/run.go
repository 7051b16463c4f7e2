// Package sim runs the production router, and the load balancers that it is
// compared with, over simulated backends in virtual time. A run depends only on
// its inputs and its seed.
package sim

import (
	"container/heap"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/draftgate/draftgate/internal/sim/engine"
)

// A Result is what the clients of one run saw. Times are in seconds, and include
// every wait.
type Result struct {
	Requests int
	Refused  int // by the gateway or a backend; the times leave these out

	Mean, P95       float64
	Settled         float64 // the mean of those that arrive from Workload.Middle on
	FirstToken      float64 // the mean time to it
	TokensPerSecond float64 // all output over all latency

	Fallbacks int // outside a collapse
	// Catches are the replies that the speed pool gave in each collapsing category
	// before it fell back.
	Catches []int

	Switches []Switch // by the Autopilot
}

// A call is a request on its way.
type call struct {
	id           uint64
	conversation int
	turn         int
	prompt       int // tokens, without the system prompt
	arrived      time.Duration
	firstToken   time.Duration
	backend      int
}

// A balancer decides where calls go, and tells the simulation by its send.
type balancer interface {
	arrive(c *call)
	finish(c *call, timings engine.Timings, err error)
	// next returns when tick is due, if it is.
	next() (time.Duration, bool)
	tick()
}

type simulation struct {
	workload *Workload
	fleet    Fleet
	random   *rand.Rand
	balancer balancer

	now      time.Duration
	arrivals arrivals
	backends []*engine.Backend
	load     []int // calls sent to each backend and not yet ended
	calls    map[uint64]*call
	rejected []rejection

	result    Result
	latencies []float64
	settled   int     // requests in Result.Settled
	present   int     // requests that have arrived and not ended
	waited    float64 // the seconds that all requests have spent so far
}

type rejection struct {
	call *call
	err  error
}

// Run serves a workload on a fleet under a policy.
func Run(workload *Workload, fleet Fleet, policy Policy, seed uint64) (Result, error) {
	return RunWithin(workload, fleet, policy, seed, 0)
}

// ErrTooSlow ends a RunWithin.
var ErrTooSlow = errors.New("the mean latency is over the limit")

// RunWithin is Run, but stops as soon as the mean latency is sure to be over a
// limit in seconds. Zero is no limit.
func RunWithin(workload *Workload, fleet Fleet, policy Policy, seed uint64, limit float64) (Result, error) {
	s := &simulation{
		workload: workload, fleet: fleet, random: rand.New(rand.NewPCG(seed, 2)),
		load: make([]int, len(fleet.Backends)), calls: map[uint64]*call{},
	}
	for _, b := range fleet.Backends {
		b.Config.Seed = seed
		backend, err := engine.New(b.Config)
		if err != nil {
			return Result{}, fmt.Errorf("%s: %w", b.ID, err)
		}
		s.backends = append(s.backends, backend)
	}
	var err error
	if s.balancer, err = s.newBalancer(policy); err != nil {
		return Result{}, err
	}
	for i := range workload.Conversations {
		s.schedule(i, 0, 0, workload.Conversations[i].Start)
	}
	budget := limit * float64(workload.Requests())
	for s.step() {
		if limit > 0 && s.waited > budget {
			return Result{}, ErrTooSlow
		}
	}
	s.summarise()
	return s.result, nil
}

func (s *simulation) schedule(conversation, turn, history int, at time.Duration) {
	heap.Push(&s.arrivals, &call{
		id: uint64(conversation)<<20 | uint64(turn), conversation: conversation, turn: turn, arrived: at,
		prompt: history + max(s.workload.Conversations[conversation].Turns[turn].Prompt, 1),
	})
}

// step handles the next event. Of simultaneous ones, backends go first, in order.
func (s *simulation) step() bool {
	if len(s.rejected) > 0 {
		r := s.rejected[0]
		s.rejected = s.rejected[1:]
		s.balancer.finish(r.call, engine.Timings{}, r.err)
		return true
	}
	var soonest time.Duration
	var handle func()
	consider := func(at time.Duration, due bool, f func()) {
		if due && (handle == nil || at < soonest) {
			soonest, handle = at, f
		}
	}
	for _, backend := range s.backends {
		at, due := backend.Next()
		consider(at, due, func() { s.advance(backend) })
	}
	if len(s.arrivals) > 0 {
		consider(s.arrivals[0].arrived, true, s.arrive)
	}
	at, due := s.balancer.next()
	consider(at, due, s.balancer.tick)
	if handle == nil {
		return false
	}
	s.waited += max(soonest-s.now, 0).Seconds() * float64(s.present)
	s.now = max(s.now, soonest)
	handle()
	return true
}

func (s *simulation) arrive() {
	s.present++
	s.balancer.arrive(heap.Pop(&s.arrivals).(*call))
}

func (s *simulation) turn(c *call) *Turn {
	return &s.workload.Conversations[c.conversation].Turns[c.turn]
}

// send gives a call to a backend, which queues it silently if it must.
func (s *simulation) send(c *call, backend int) {
	var prompt []engine.Span
	if s.workload.System > 0 {
		prompt = append(prompt, engine.Span{Key: 1, Tokens: s.workload.System})
	}
	c.backend = backend
	err := s.backends[backend].Submit(s.now, engine.Request{
		ID: c.id, Seed: c.id, OutputTokens: s.turn(c).Output,
		Prompt:     append(prompt, engine.Span{Key: uint64(c.conversation) + 2, Tokens: c.prompt}),
		Acceptance: s.workload.Acceptance(&s.workload.Conversations[c.conversation], c.turn, c.arrived),
	})
	if err != nil {
		s.rejected = append(s.rejected, rejection{c, err})
		return
	}
	s.calls[c.id] = c
	s.load[backend]++
}

// refuse ends a call, and with it the rest of its conversation.
func (s *simulation) refuse(c *call) {
	s.present--
	s.result.Refused += len(s.workload.Conversations[c.conversation].Turns) - c.turn
}

func (s *simulation) advance(backend *engine.Backend) {
	for _, event := range backend.Advance(s.now) {
		c := s.calls[event.ID]
		if event.Kind == engine.FirstToken {
			c.firstToken = event.Time
		}
		if event.Kind != engine.Done {
			continue
		}
		delete(s.calls, c.id)
		s.load[c.backend]--
		s.latencies = append(s.latencies, (event.Time - c.arrived).Seconds())
		s.present--
		if c.arrived >= s.workload.Middle() {
			s.settled++
			s.result.Settled += (event.Time - c.arrived).Seconds()
		}
		s.result.FirstToken += (c.firstToken - c.arrived).Seconds()
		s.result.TokensPerSecond += float64(event.Tokens)
		s.balancer.finish(c, event.Timings, nil)
		if turns := s.workload.Conversations[c.conversation].Turns; c.turn+1 < len(turns) {
			s.schedule(c.conversation, c.turn+1, c.prompt+event.Tokens, s.now+turns[c.turn+1].Pause)
		}
	}
}

func (s *simulation) summarise() {
	r, served := &s.result, float64(len(s.latencies))
	r.Requests = len(s.latencies) + r.Refused
	if served == 0 {
		return
	}
	total := 0.0
	for _, latency := range s.latencies {
		total += latency
	}
	slices.Sort(s.latencies)
	r.Mean, r.P95 = total/served, s.latencies[int(0.95*served)]
	r.Settled /= float64(max(s.settled, 1))
	r.FirstToken /= served
	r.TokensPerSecond /= total
}

// arrivals is a heap of the calls that are still to come.
type arrivals []*call

func (a arrivals) Len() int      { return len(a) }
func (a arrivals) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a *arrivals) Push(c any)   { *a = append(*a, c.(*call)) }

func (a arrivals) Less(i, j int) bool {
	return a[i].arrived < a[j].arrived || a[i].arrived == a[j].arrived && a[i].id < a[j].id
}

func (a *arrivals) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}
