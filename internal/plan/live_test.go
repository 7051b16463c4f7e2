package plan_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/draftgate/draftgate/internal/plan"
	"github.com/draftgate/draftgate/profiles"
	"github.com/draftgate/draftgate/router"
)

// The speeds of a simulated profile: seconds for a step, tokens that it yields, and
// prompt tokens a second.
type speeds struct{ step, yield, prefill float64 }

// A finalist is a simulated profile. Its tuned speeds may be zero, for none.
type finalist struct {
	name        string
	depth       int
	drafter     string
	irregular   bool
	slots       int
	live, tuned speeds
}

// A box is one simulated server behind a real router, whose profile a Pilot switches.
type box struct {
	t              *testing.T
	finalists      []finalist // it starts on the first
	prompt, output int
	gap            time.Duration // the mean time between requests
	crowding       float64       // the share of a step that each further request adds
	startUp        float64       // the seconds that any prompt takes, besides its tokens
	// prompts gives each prompt's size in place of prompt, if it is set.
	prompts func(*box) int

	router   *router.Router
	random   *rand.Rand
	now      time.Time
	runs     finalist
	running  []reply
	switches []plan.Switch
	spent    map[string]time.Duration // on each profile
}

type reply struct {
	lease   *router.Lease
	outcome router.Outcome
	end     time.Time
}

const (
	boxDwell = 2 * time.Minute
	boxTick  = 100 * time.Millisecond
)

// load puts the server on a profile, and returns the model as the router is told of it.
func (b *box) load(name string) *router.Model {
	model := router.Model{Name: "m"}
	for _, f := range b.finalists {
		pool := router.Pool{Name: f.name, Depth: f.depth, Drafter: f.drafter, Irregular: f.irregular, Fingerprint: f.name, Prior: profiles.Prior{
			StepTime: time.Duration(f.tuned.step * float64(time.Second)), TokensPerStep: f.tuned.yield, PrefillRate: f.tuned.prefill,
		}}
		if f.name == name {
			b.runs, pool.Backends = f, []router.Backend{{ID: "box", URL: "box"}}
		}
		model.Pools = append(model.Pools, pool)
	}
	b.start(b.router.SetPlan(b.now, &router.Plan{Models: []router.Model{model}, MaxWaiting: 1000}))
	b.start(b.router.Observe(b.now, "box", router.Report{State: router.Up, Engine: "llamacpp", Slots: max(b.runs.slots, 1)}))
	return &model
}

// start works out each reply as it begins, with 5% of noise in its times.
func (b *box) start(grants []router.Grant) {
	noisy := func(seconds float64) time.Duration {
		return time.Duration(seconds * (1 + 0.05*b.random.NormFloat64()) * float64(time.Second))
	}
	for _, grant := range grants {
		if grant.Err != nil {
			b.t.Fatal(grant.Err)
		}
		live := b.runs.live
		steps := int(float64(b.output) / live.yield)
		o := router.Outcome{
			PromptTokens: b.prompt, Prefill: noisy(b.startUp + float64(b.prompt)/live.prefill),
			OutputTokens: b.output + 1, Decode: noisy(float64(steps) * live.step * (1 + b.crowding*float64(len(b.running)))),
			Accepted: b.output - steps, Drafted: max(steps*b.runs.depth, b.output-steps),
		}
		b.running = append(b.running, reply{grant.Lease, o, b.now.Add(o.Prefill + o.Decode)})
	}
}

func (b *box) serve() {
	if b.random.Float64() < float64(boxTick)/float64(b.gap) {
		if b.prompts != nil {
			b.prompt = b.prompts(b)
		}
		_, grants, err := b.router.Submit(b.now, router.Request{Model: "m", Category: profiles.Code, PromptTokens: b.prompt})
		if err != nil {
			b.t.Fatal(err)
		}
		b.start(grants)
	}
	if at := slices.IndexFunc(b.running, func(r reply) bool { return r.end.Before(b.now) }); at >= 0 {
		r := b.running[at]
		b.running = slices.Delete(b.running, at, at+1)
		b.start(b.router.Finish(b.now, r.lease, r.outcome))
	}
}

func (b *box) become(state router.State) {
	b.start(b.router.SetResidency(b.now, "box", router.Residency{State: state, Until: b.now.Add(time.Second)}))
}

func (b *box) run(t *testing.T, dwells int) {
	b.t, b.router, b.random, b.now, b.spent = t, router.New(1), rand.New(rand.NewPCG(1, 2)), time.Unix(1e9, 0), map[string]time.Duration{}
	pilot := plan.NewPilot(plan.Options{MinDwell: boxDwell, ShortTrials: true})
	fleet := plan.Fleet{Pools: plan.PoolsOf(b.load(b.finalists[0].name), nil), Switchable: map[string][]string{}}
	for i, f := range b.finalists {
		fleet.Pools[i].Slots, fleet.Switchable["box"] = max(f.slots, 1), append(fleet.Switchable["box"], f.name)
	}
	var next plan.Switch
	switching := false
	for tick := range dwells * int(boxDwell/boxTick) {
		b.now = b.now.Add(boxTick)
		b.spent[b.runs.name] += boxTick
		switch b.serve(); {
		case switching && len(b.running) == 0:
			b.load(next.To)
			b.become(router.Up)
			pilot.Done(b.now, next, time.Second, nil)
			b.switches, switching = append(b.switches, next), false
		case !switching && tick%60 == 0:
			pilot.Observe(b.now, fleet, b.router.Status(b.now).Models[0])
			if next, switching = pilot.Next(b.now); switching {
				b.become(router.Loading)
			}
		}
	}
}

func TestFinalistsAreVerifiedLive(t *testing.T) {
	plain, mtp := speeds{0.01, 1, 2000}, speeds{0.015, 2.5, 2000}
	for name, test := range map[string]struct {
		box
		want []plan.Kind
		ends string
	}{
		"better in prefill alone, and never measured": {
			box{prompt: 8000, output: 10, gap: 12 * time.Second, finalists: []finalist{
				{name: "no-draft", live: plain},
				{name: "no-draft-ubatch2048", live: speeds{0.01, 1, 3000}},
			}},
			[]plan.Kind{plan.Trial}, "no-draft-ubatch2048",
		},
		"better in prefill alone, which tune didn't see": {
			box{prompt: 8000, output: 20, gap: 12 * time.Second, finalists: []finalist{
				{name: "mtp-3", depth: 3, live: mtp, tuned: mtp},
				{name: "mtp-3-ubatch2048", depth: 3, live: speeds{0.015, 2.5, 3000}, tuned: speeds{0.015, 2.5, 1900}},
			}},
			[]plan.Kind{plan.Trial}, "mtp-3-ubatch2048",
		},
		"better under load, and slower alone": {
			box{prompt: 100, output: 300, gap: 2200 * time.Millisecond, crowding: 0.1, finalists: []finalist{
				{name: "mtp-3-slots1", depth: 3, slots: 1, live: mtp, tuned: mtp},
				{name: "mtp-3", depth: 3, slots: 4, live: speeds{0.017, 2.5, 2000}, tuned: speeds{0.017, 2.5, 2000}},
			}},
			[]plan.Kind{plan.Trial}, "mtp-3",
		},
		"more slots that only slow each other": {
			box{prompt: 100, output: 300, gap: 4 * time.Second, crowding: 1.5, finalists: []finalist{
				{name: "mtp-3-slots1", depth: 3, slots: 1, live: mtp, tuned: mtp},
				{name: "mtp-3", depth: 3, slots: 4, live: speeds{0.021, 2.5, 2000}, tuned: speeds{0.017, 2.5, 2000}},
			}},
			[]plan.Kind{plan.Trial, plan.Rollback}, "mtp-3-slots1",
		},
		"better in p_min, on text that tune didn't have": {
			box{prompt: 100, output: 300, gap: 8 * time.Second, finalists: []finalist{
				{name: "mtp-3", depth: 3, live: mtp, tuned: mtp},
				{name: "mtp-3-pmin30", depth: 3, irregular: true, live: speeds{0.011, 2.3, 2000}, tuned: speeds{0.0145, 2.3, 2000}},
			}},
			[]plan.Kind{plan.Trial}, "mtp-3-pmin30",
		},
		"tuned on a machine that was twice as busy": {
			box{prompt: 100, output: 300, gap: 8 * time.Second, finalists: []finalist{
				{name: "mtp-3", depth: 3, live: mtp, tuned: speeds{0.03, 2.5, 1000}},
				{name: "mtp-2", depth: 2, live: speeds{0.011, 2.2, 2000}, tuned: speeds{0.027, 2.2, 1000}},
			}},
			[]plan.Kind{plan.Trial}, "mtp-2",
		},
		"a prefill rate that proves wrong": {
			box{prompt: 8000, output: 20, gap: 12 * time.Second, finalists: []finalist{
				{name: "mtp-3", depth: 3, live: mtp, tuned: mtp},
				{name: "mtp-3-split-tensor", depth: 3, live: speeds{0.01, 2.5, 1200}, tuned: speeds{0.01, 2.5, 2500}},
			}},
			[]plan.Kind{plan.Trial, plan.Rollback}, "mtp-3",
		},
		"a winner that no acceptance could save": {
			box{prompt: 100, output: 300, gap: 15 * time.Second, finalists: []finalist{
				{name: "mtp-3", depth: 3, live: speeds{0.08, 2.5, 2000}, tuned: mtp},
				{name: "no-draft", live: plain, tuned: plain},
			}},
			[]plan.Kind{plan.Trial}, "no-draft",
		},
	} {
		t.Run(name, func(t *testing.T) {
			test.run(t, 10)
			sameKind := func(s plan.Switch, kind plan.Kind) bool { return s.Kind == kind }
			if test.runs.name != test.ends || !slices.EqualFunc(test.switches, test.want, sameKind) {
				t.Errorf("it ends on %s after %+v; want %s after %v", test.runs.name, test.switches, test.ends, test.want)
			}
		})
	}
}

func TestPrefillIsComparedAtOnePromptSize(t *testing.T) {
	changeAtTheSwitch := func(before, after int) func(*box) int {
		return func(b *box) int { return []int{before, after}[min(len(b.switches), 1)] }
	}
	mixed := func(b *box) int { return []int{20, 200, 2000, 12000}[b.random.IntN(4)] }
	first := speeds{0.015, 2.5, 2000}
	for name, test := range map[string]struct {
		prompts func(*box) int
		second  speeds
		want    []plan.Kind
	}{
		"a faster profile gets the short prompts": {changeAtTheSwitch(8000, 50), speeds{0.012, 2.5, 2000}, []plan.Kind{plan.Trial}},
		"a slower profile gets the long prompts":  {changeAtTheSwitch(50, 2000), speeds{0.02, 2.5, 2000}, []plan.Kind{plan.Trial, plan.Rollback}},
		"a faster reader gets all sizes":          {mixed, speeds{0.016, 2.5, 3000}, []plan.Kind{plan.Trial}},
		"a slower reader gets all sizes":          {mixed, speeds{0.014, 2.5, 1300}, []plan.Kind{plan.Trial, plan.Rollback}},
	} {
		t.Run(name, func(t *testing.T) {
			b := box{prompts: test.prompts, startUp: 0.1, output: 200, gap: 8 * time.Second, finalists: []finalist{
				{name: "first", depth: 3, live: first},
				{name: "second", depth: 3, live: test.second},
			}}
			b.run(t, 10)
			if !slices.EqualFunc(b.switches, test.want, func(s plan.Switch, kind plan.Kind) bool { return s.Kind == kind }) {
				t.Errorf("got %+v, want %v", b.switches, test.want)
			}
		})
	}
}

func TestNgramsBesideADrafterMayYieldMoreThanItsDepth(t *testing.T) {
	mtp := speeds{0.015, 2.5, 2000}
	b := box{prompt: 100, output: 300, gap: 8 * time.Second, finalists: []finalist{
		{name: "mtp-3", depth: 3, live: mtp, tuned: mtp},
		{name: "mtp+ngram-mod-1", depth: 1, irregular: true, live: speeds{0.025, 6, 2000}, tuned: speeds{0.025, 4, 2000}},
	}}
	if b.run(t, 4); b.runs.name != "mtp+ngram-mod-1" {
		t.Errorf("it ends on %s after %+v", b.runs.name, b.switches)
	}
}

func TestSeveralDraftsThatLostAreRetriedNoMoreThanOne(t *testing.T) {
	lost := func(losers ...string) (onLosers time.Duration) {
		b := box{prompt: 100, output: 300, gap: 8 * time.Second, finalists: []finalist{{name: "no-draft", live: speeds{0.01, 1, 2000}}}}
		for _, name := range losers {
			b.finalists = append(b.finalists, finalist{name: name, drafter: name, depth: 3, irregular: true, live: speeds{0.025, 2, 2000}})
		}
		b.run(t, 100)
		return 100*boxDwell - b.spent["no-draft"]
	}
	// Each of the further two needs a first trial.
	if one, three := lost("a"), lost("a", "b", "c"); one == 0 || three > one+3*boxDwell {
		t.Errorf("one loser ran for %s, and three for %s", one, three)
	}
}
