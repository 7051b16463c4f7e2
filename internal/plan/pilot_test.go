package plan_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/draftgate/draftgate/internal/plan"
	"github.com/draftgate/draftgate/profiles"
	"github.com/draftgate/draftgate/router"
)

const dwell = 4 * time.Second

// A rig plays a router with a deep and a plain pool, whose backends each finish
// a few replies of 100 tokens in every tick.
type rig struct {
	t     *testing.T
	pilot *plan.Pilot
	fleet plan.Fleet
	now   time.Time

	acceptance float64
	steps      map[string]float64 // in ms, by pool
	slow       map[string]float64 // a backend's step in the plain pool
	slowReader string             // a backend whose prefill takes five times as long in the plain pool
	loadTime   time.Duration
	broken     bool
	queue      func(sinceSwitch time.Duration) int

	in       []string // each backend's pool
	since    []time.Time
	expected float64 // the deep pool's tokens per step, when it last ran
	counts   map[string]router.CategoryStatus
	switches []plan.Switch
	times    []time.Time
}

var depths = map[string]int{"deep": 2, "plain": 0}

func newRig(t *testing.T, in ...string) *rig {
	r := &rig{
		t: t, pilot: plan.NewPilot(plan.Options{MinDwell: dwell}), now: time.Unix(1e9, 0), in: in,
		fleet: plan.Fleet{Switchable: map[string][]string{}}, counts: map[string]router.CategoryStatus{},
		acceptance: 0.9, expected: 2.44, steps: map[string]float64{"deep": 1.6, "plain": 1}, loadTime: dwell / 20,
	}
	for i := range in {
		r.fleet.Switchable[fmt.Sprint(i)] = []string{"deep", "plain"}
		r.since = append(r.since, r.now)
	}
	return r
}

func (r *rig) serve() (status router.ModelStatus) {
	if r.queue != nil && len(r.times) > 0 {
		status.Queued = r.queue(r.now.Sub(r.times[len(r.times)-1]))
	}
	for _, name := range []string{"deep", "plain"} {
		pool, c := router.PoolStatus{Name: name, DraftDepth: new(depths[name])}, r.counts[name]
		for i, in := range r.in {
			if in != name {
				continue
			}
			b := router.BackendStatus{ID: fmt.Sprint(i), State: router.Up, Slots: new(1), StepMillis: new(r.steps[name])}
			if step, ok := r.slow[b.ID]; ok && name == "plain" {
				b.StepMillis = &step
			}
			if r.slowReader != "" {
				pool.PrefillRate, b.PrefillRate, c.PromptTokens = new(1e4), new(1e4), c.PromptTokens+1000
			}
			if b.ID == r.slowReader && name == "plain" {
				b.PrefillRate = new(2e3)
			}
			pool.Backends = append(pool.Backends, b)
			steps := int64(100 / profiles.TokensPerStep(r.acceptance, depths[name]))
			c.Samples, c.OutputTokens, c.Steps, c.Drafted = c.Samples+1, c.OutputTokens+101, c.Steps+steps, c.Drafted+steps*int64(depths[name])
		}
		if name == "deep" && len(pool.Backends) > 0 {
			r.expected = profiles.TokensPerStep(r.acceptance, depths[name])
		}
		pool.Expected = map[profiles.Category]float64{c.Category: map[string]float64{"deep": r.expected, "plain": 1}[name]}
		if r.counts[name] = c; c.Samples > 0 {
			pool.Categories, pool.StepMillis = []router.CategoryStatus{c}, new(r.steps[name])
		}
		for _, p := range r.fleet.Pools {
			if p.Name == name && c.Samples == 0 && p.Prior.StepTime > 0 {
				pool.StepMillis = new(p.Prior.StepTime.Seconds() * 1000)
			}
		}
		status.Pools = append(status.Pools, pool)
	}
	return status
}

// run passes so many dwells, and checks the rules that hold for every switch.
func (r *rig) run(dwells int) {
	r.t.Helper()
	for end := r.now.Add(time.Duration(dwells) * dwell); r.now.Before(end); r.now = r.now.Add(dwell / 20) {
		r.pilot.Observe(r.now, r.fleet, r.serve())
		s, ok := r.pilot.Next(r.now)
		if !ok {
			continue
		}
		i := int(s.Backend[0] - '0')
		if r.in[i] != s.From || s.Reason == "" || r.now.Sub(r.since[i]) < dwell {
			r.t.Fatalf("%+v came %s after the backend joined %s", s, r.now.Sub(r.since[i]), r.in[i])
		}
		r.pilot.Observe(r.now.Add(r.loadTime), r.fleet, r.serve())
		if other, ok := r.pilot.Next(r.now.Add(r.loadTime)); ok {
			r.t.Fatalf("%+v came during %+v", other, s)
		}
		r.now = r.now.Add(r.loadTime)
		r.switches, r.times = append(r.switches, s), append(r.times, r.now)
		if r.broken {
			r.pilot.Done(r.now, s, r.loadTime, errors.New("out of memory"))
			continue
		}
		r.in[i], r.since[i] = s.To, r.now
		r.pilot.Done(r.now, s, r.loadTime, nil)
	}
}

func (r *rig) want(in ...string) {
	r.t.Helper()
	if !slices.Equal(r.in, in) {
		r.t.Fatalf("the backends are in %v, want %v, after %+v", r.in, in, r.switches)
	}
}

func (r *rig) wantKinds(kinds ...plan.Kind) {
	r.t.Helper()
	if !slices.EqualFunc(r.switches, kinds, func(s plan.Switch, k plan.Kind) bool { return s.Kind == k }) {
		r.t.Fatalf("switches = %+v, want %v", r.switches, kinds)
	}
}

func TestTriesAProfileOnOneBackendAndThenTrustsIt(t *testing.T) {
	r := newRig(t, "deep", "deep", "deep")
	r.acceptance = 0.1
	r.run(2)
	r.want("plain", "plain", "plain")
	r.wantKinds(plan.Trial, plan.Improve, plan.Improve)
	if got := r.pilot.Advice().String(); got != "keep 3 on plain; one profile is enough" {
		t.Errorf("advice = %q", got)
	}
}

func TestRollsBackASlowerTrialAndStops(t *testing.T) {
	r := newRig(t, "deep", "deep")
	r.acceptance, r.steps["plain"] = 0.3, 3
	r.run(100)
	r.want("deep", "deep")
	r.wantKinds(plan.Trial, plan.Rollback)
}

func TestRollsBackOneBackendThatIsSlowerThanItsPool(t *testing.T) {
	r := newRig(t, "plain", "plain", "deep")
	r.acceptance, r.slow = 0.1, map[string]float64{"2": 5}
	r.run(3)
	r.want("plain", "plain", "deep")
	r.wantKinds(plan.Improve, plan.Rollback)
}

func TestRollsBackOneBackendThatReadsPromptsSlowerThanItsPool(t *testing.T) {
	r := newRig(t, "plain", "plain", "deep")
	r.acceptance, r.slowReader = 0.1, "2"
	r.run(3)
	r.want("plain", "plain", "deep")
	r.wantKinds(plan.Improve, plan.Rollback)
}

func TestBacksOffAfterFailures(t *testing.T) {
	r := newRig(t, "deep")
	r.acceptance, r.broken = 0.1, true
	r.run(30)
	var waits []time.Duration
	for i := range r.times[1:] {
		waits = append(waits, r.times[i+1].Sub(r.times[i])/dwell)
	}
	if !slices.Equal(waits, []time.Duration{2, 4, 8, 12}) {
		t.Errorf("tried at %v, want waits of 2, 4, 8 and 12 dwells", r.times)
	}
}

func TestKeepsAPoolThatARuleNeeds(t *testing.T) {
	r := newRig(t, "deep", "deep")
	model := router.Model{Pools: []router.Pool{{Name: "deep", Depth: 2}, {Name: "plain"}}}
	r.acceptance, r.fleet.Pools = 0.1, plan.PoolsOf(&model, []router.Rule{{Only: "speed"}})
	r.run(20)
	r.want("plain", "deep")
}

func TestFillsAPoolThatARuleNeeds(t *testing.T) {
	r := newRig(t, "deep", "deep")
	r.fleet.Pools = []plan.Pool{{Name: "plain", Keep: true}}
	r.run(20)
	r.want("plain", "deep")
}

func TestMovesOnlySwitchableBackends(t *testing.T) {
	r := newRig(t, "deep", "deep")
	r.acceptance = 0.1
	delete(r.fleet.Switchable, "0")
	r.run(20)
	r.want("deep", "plain")
}

func TestAdvisesWithNothingToSwitch(t *testing.T) {
	r := newRig(t, "deep", "plain")
	r.fleet = plan.Fleet{}
	r.run(3)
	r.wantKinds()
	if got := r.pilot.Advice().String(); !strings.HasPrefix(got, "run 2 on deep: ") {
		t.Errorf("advice = %q", got)
	}
}

func TestOneBackendLeavesACollapseAndComesBack(t *testing.T) {
	r := newRig(t, "deep")
	r.run(10)
	r.want("deep")
	r.acceptance, r.switches, r.times = 0.1, nil, nil
	r.run(2)
	r.want("plain")

	r.run(20)
	r.wantKinds(r.switches[0].Kind, plan.Trial, plan.Rollback, plan.Trial, plan.Rollback, plan.Trial, plan.Rollback)
	if first, last := r.times[1].Sub(r.times[0]), r.times[5].Sub(r.times[4]); last < 3*first {
		t.Errorf("the first retry waited %s, and the third only %s", first, last)
	}
	r.acceptance = 0.9
	r.run(20)
	r.want("deep")
	if last := r.times[len(r.times)-1]; r.now.Sub(last) < 2*dwell {
		t.Errorf("still switching: %+v", r.switches)
	}
}

func TestSwitchesOnlyWhenTheGainRepaysTheLoad(t *testing.T) {
	for _, test := range []struct {
		loadTime time.Duration
		want     []string
	}{{dwell / 20, []string{"plain", "plain", "plain"}}, {100 * dwell, []string{"plain", "plain", "deep"}}} {
		r := newRig(t, "plain", "deep", "deep")
		r.acceptance, r.loadTime = 0.3, test.loadTime
		r.run(2)
		if test.loadTime > dwell {
			r.run(3)
		}
		r.want(test.want...)
	}
}

func TestWaitsForTheQueueThatASwitchLeaves(t *testing.T) {
	const load = dwell / 10
	for name, test := range map[string]struct {
		queue func(loads float64) int
		wait  time.Duration
	}{
		"none":         {func(float64) int { return 0 }, 0},
		"clearing":     {func(loads float64) int { return int(30 / math.Pow(4, loads)) }, 5 * load / 2},
		"barely":       {func(loads float64) int { return 1000 - int(2*loads) }, load},
		"steady":       {func(float64) int { return 30 }, load},
		"overwhelming": {func(loads float64) int { return 30 + int(10*loads) }, load},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "plain", "deep", "deep")
			r.acceptance, r.loadTime = 0.1, load
			r.queue = func(since time.Duration) int { return test.queue(float64(since) / float64(load)) }
			r.run(3)
			r.want("plain", "plain", "plain")
			if waited := r.times[1].Sub(r.times[0]) - load; waited < test.wait || waited > test.wait+load/2 {
				t.Errorf("the second switch waited %s, want %s", waited, test.wait)
			}
		})
	}
}

func TestACollapseTriesABaselineWhosePriorIsTooSlow(t *testing.T) {
	r := newRig(t, "deep")
	r.fleet.Pools = []plan.Pool{{Name: "plain", Prior: profiles.Prior{StepTime: 1600 * time.Microsecond}}}
	r.run(10)
	r.wantKinds()
	r.acceptance = 0.1
	r.run(2)
	r.want("plain")
	r.wantKinds(plan.Trial)
}
