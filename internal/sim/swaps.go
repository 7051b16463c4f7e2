package sim

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/draftgate/draftgate/internal/fleet/swap"
	"github.com/draftgate/draftgate/internal/sim/engine"
	"github.com/draftgate/draftgate/router"
)

// This file runs several models that take turns on one device.

// A SwapCase is a device, its models, and the clients that ask for them. Every model
// runs at the same speed, and those that are loaded together don't slow each other.
type SwapCase struct {
	Name     string
	Hardware engine.Hardware
	// LoadTimes has one for each model. The run begins with none loaded.
	LoadTimes []time.Duration
	Limits    swap.Limits
	Period    time.Duration // for which clients send requests

	traffic func(*swapRun) // schedules the first requests
}

// A SwapResult is what the clients of a SwapCase saw. Times are in seconds.
type SwapResult struct {
	Requests int `json:"requests"`
	// Unserved counts the requests that were refused, or still waited when nothing more would happen.
	Unserved int `json:"unserved"`
	// Cut counts the replies whose model was unloaded under them.
	Cut        int `json:"cut"`
	Loads      int `json:"loads"`
	MostLoaded int `json:"most_loaded"`

	Mean    float64 `json:"mean_s"`
	P95     float64 `json:"p95_s"`
	Longest float64 `json:"longest_s"`
	// LongestWait is from a request's arrival until its model was loaded for it. It leaves
	// out any further wait for a slot.
	LongestWait float64 `json:"longest_wait_s"`
	// LongestReply is the most time that a request spent in an engine.
	LongestReply float64 `json:"longest_reply_s"`
}

// A swapRun is a SwapCase under one policy. Each model has one backend, of the same index.
type swapRun struct {
	*simulation
	*SwapCase
	requests *rand.Rand
	clients  []swapClient // of each conversation
	inMemory []bool
	waiting  []*call // for their model to be loaded
	result   SwapResult
}

// A swapClient is who holds a conversation.
type swapClient struct {
	// model is asked once, when the first request is sent.
	model func() int
	then  func() // if set, is called when the conversation has ended
}

// RunSwaps serves a case with the gateway's router and package swap, or else with
// first-come swapping.
func RunSwaps(c *SwapCase, firstCome bool, seed uint64) (SwapResult, error) {
	fleet := Fleet{Plan: &router.Plan{ProbeInterval: 10 * time.Second, MaxWaiting: math.MaxInt}}
	for i := range c.LoadTimes {
		name, depth := fmt.Sprint("model-", i+1), c.Hardware.Deepest()
		pool := router.Pool{Name: poolName(depth), Depth: depth, Backends: []router.Backend{{ID: name, URL: name, Device: "gpu"}}}
		fleet.Plan.Models = append(fleet.Plan.Models, router.Model{Name: name, Pools: []router.Pool{pool}})
		fleet.Backends = append(fleet.Backends, Backend{ID: name, Config: engine.Config{Hardware: c.Hardware, Depth: depth}})
	}
	s, err := newSimulation(&Workload{Scenario: Mixed}, fleet, seed)
	if err != nil {
		return SwapResult{}, err
	}
	r := &swapRun{simulation: s, SwapCase: c, requests: rand.New(rand.NewPCG(seed, requestStream)), inMemory: make([]bool, len(c.LoadTimes))}
	if s.balancer = newTurnTaker(r); firstCome {
		s.balancer = &firstComeSwapper{swapRun: r, lastUsed: make([]time.Duration, len(c.LoadTimes))}
	}
	c.traffic(r)
	for s.step() {
		r.audit()
	}
	s.summarise()
	r.result.Requests, r.result.Mean, r.result.P95 = s.workload.Requests(), s.result.Mean, s.result.P95
	r.result.Unserved = r.result.Requests - len(s.latencies)
	if len(s.latencies) > 0 {
		r.result.Longest = slices.Max(s.latencies)
	}
	return r.result, nil
}

// audit looks at the engines after each event, whatever the policy believes of them.
func (r *swapRun) audit() {
	loaded := 0
	for model, inMemory := range r.inMemory {
		running, waiting := r.backends[model].Load()
		if inMemory {
			loaded++
		} else {
			r.result.Cut = max(r.result.Cut, running+waiting)
		}
	}
	r.result.MostLoaded = max(r.result.MostLoaded, loaded)
}

func (r *swapRun) modelOf(c *call) int { return r.clients[c.conversation].model() }

// restart gives a model a new engine, whose cache is empty.
func (r *swapRun) restart(model int) {
	r.backends[model], _ = engine.New(r.backends[model].Config()) // That config has made one before.
	r.result.Loads++
}

func (r *swapRun) noteWait(c *call) {
	r.result.LongestWait = max(r.result.LongestWait, (r.now - c.arrived).Seconds())
}

// replied lets a client go on.
func (r *swapRun) replied(c *call) {
	r.result.LongestReply = max(r.result.LongestReply, (r.now - c.sent).Seconds())
	if then := r.clients[c.conversation].then; then != nil && c.turn+1 == len(r.workload.Conversations[c.conversation].Turns) {
		then()
	}
}

// A turnTaker is the gateway in front of one device.
type turnTaker struct {
	run *swapRun
	*device
}

func newTurnTaker(r *swapRun) *turnTaker {
	t := &turnTaker{r, &device{gateway: newGateway(r.simulation, Draftgate), limits: r.Limits}}
	t.observe = func(*call, *router.Lease, []router.Event) {}
	for i, takes := range r.LoadTimes {
		t.models = append(t.models, &resident{backend: i, takes: takes})
	}
	t.loaded = func(m *resident) {
		r.restart(m.backend)
		r.waiting = slices.DeleteFunc(r.waiting, func(c *call) bool {
			if r.modelOf(c) == m.backend {
				r.noteWait(c)
			}
			return r.modelOf(c) == m.backend
		})
	}
	t.steer()
	return t
}

func (t *turnTaker) arrive(c *call) {
	model := t.run.modelOf(c)
	if !t.models[model].Loaded || t.change != nil && t.change.Unload == model {
		t.run.waiting = append(t.run.waiting, c)
	}
	req := t.describe(c)
	req.Model = t.fleet.Plan.Models[model].Name
	ticket, grants, err := t.router.Submit(t.clock(), req)
	t.enroll(c, ticket, grants, err)
	t.steer()
}

func (t *turnTaker) finish(c *call, timings engine.Timings, err error) {
	t.gateway.finish(c, timings, err)
	t.run.replied(c)
	t.steer()
}

func (t *turnTaker) next() (time.Duration, bool) {
	at, due := t.gateway.next()
	if own, busy := t.device.next(); busy && (!due || own < at) {
		return own, true
	}
	return at, due
}

func (t *turnTaker) tick() {
	t.gateway.tick()
	t.steer()
}

func (t *turnTaker) steer() {
	t.device.steer()
	for i, m := range t.models {
		t.run.inMemory[i] = m.Loaded || t.loading && t.change.Load == i
	}
}

// A firstComeSwapper sends requests in the order in which they arrive. When the next one's
// model isn't loaded, it makes room by unloading the least recently used, once that is idle.
type firstComeSwapper struct {
	*swapRun
	line     []*call
	lastUsed []time.Duration // by model
	loadEnds time.Duration   // for the head of the line; zero unless its model is loading
}

func (f *firstComeSwapper) arrive(c *call) {
	f.modelOf(c) // The choice is made now, not at the head of the line.
	f.line = append(f.line, c)
	f.tick()
}

func (f *firstComeSwapper) finish(c *call, _ engine.Timings, _ error) {
	f.replied(c)
	f.tick()
}

func (f *firstComeSwapper) next() (time.Duration, bool) { return f.loadEnds, f.loadEnds > 0 }

func (f *firstComeSwapper) tick() {
	for len(f.line) > 0 && f.now >= f.loadEnds {
		c, model := f.line[0], f.modelOf(f.line[0])
		if !f.inMemory[model] {
			if f.makeRoom() {
				f.restart(model)
				f.inMemory[model], f.loadEnds = true, f.now+f.LoadTimes[model]
			}
			return
		}
		f.line, f.loadEnds, f.lastUsed[model] = f.line[1:], 0, f.now
		f.noteWait(c)
		f.send(c, model)
	}
}

func (f *firstComeSwapper) makeRoom() bool {
	var loaded []int
	for model, inMemory := range f.inMemory {
		if inMemory {
			loaded = append(loaded, model)
		}
	}
	if len(loaded) < f.Limits.MaxLoaded {
		return true
	}
	idle := slices.DeleteFunc(loaded, func(model int) bool { return f.load[model] > 0 })
	if len(idle) == 0 {
		return false
	}
	f.inMemory[slices.MinFunc(idle, func(a, b int) int { return cmp.Compare(f.lastUsed[a], f.lastUsed[b]) })] = false
	return true
}
