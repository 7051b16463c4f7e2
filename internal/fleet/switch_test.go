package fleet_test

import (
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/draftgate/draftgate/backends"
	gw "github.com/draftgate/draftgate/gateway"
	"github.com/draftgate/draftgate/internal/app"
	"github.com/draftgate/draftgate/internal/config"
	"github.com/draftgate/draftgate/internal/fleet"
	"github.com/draftgate/draftgate/internal/plan"
	"github.com/draftgate/draftgate/internal/state"
	"github.com/draftgate/draftgate/router"
)

// steered returns a fleet with no autopilot, for the test to order its switches.
func steered(t *testing.T, replicas fleet.Replicas, text string) *fleet.Fleet {
	t.Helper()
	f, _ := steeredBy(t, replicas, text)
	return f
}

func steeredBy(t *testing.T, replicas fleet.Replicas, text string) (*fleet.Fleet, *gw.Dispatcher) {
	t.Helper()
	settings, err := config.Parse("g.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return steer(t, replicas, settings)
}

func steer(t *testing.T, replicas fleet.Replicas, settings *config.Settings) (*fleet.Fleet, *gw.Dispatcher) {
	t.Helper()
	dispatcher := gw.NewDispatcher(router.New(1), nil)
	f := fleet.New(fleet.Options{
		Dispatcher: dispatcher, Logger: slog.New(slog.DiscardHandler), Switched: func(fleet.Record) {}, Loaded: func(string, string, time.Duration, error) {},
		Place: func(placed *config.Settings, _ *backends.Set) {
			dispatcher.Do(func(now time.Time, r *router.Router) []router.Grant { return r.SetPlan(now, app.Plan(placed)) })
		},
	})
	t.Cleanup(f.Close)
	if err := f.Apply(t.Context(), settings); err != nil {
		t.Fatal(err)
	}
	f.Start(replicas)
	return f, dispatcher
}

// switchable returns a model whose pools are all of a server's presets.
func switchable(name string, s *swapper) string {
	return "  - {name: " + name + ", switchable: ['" + s.URL + "'], pools: [{name: " + strings.Join(s.names, "}, {name: ") + "}]}\n"
}

const switching = "autopilot: {mode: switch}\nmodels:\n"

func order(s *swapper, to string) fleet.Order {
	return fleet.Order{Switch: plan.Switch{Backend: s.URL, From: "old", To: to}, By: time.Now()}
}

// A peer is another replica, which never drains.
type peer struct{ holdsLease bool }

func (peer) Contend(bool)                     {}
func (p peer) Leads() bool                    { return !p.holdsLease }
func (peer) Post(state.Notice)                {}
func (peer) Notices() map[string]state.Notice { return map[string]state.Notice{"peer": {}} }

func TestSwitch(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		to             string
		replicas       fleet.Replicas
		result, loaded string
	}{
		{"new", nil, fleet.Done, "old new"},
		{"broken", nil, fleet.RolledBack, "old broken old"},
		{"cramped", nil, fleet.RolledBack, "old cramped old"},
		{"new", peer{holdsLease: true}, fleet.Abandoned, "old"},
	} {
		t.Run(c.to+" "+c.result, func(t *testing.T) {
			s := routerMode(t, "old", c.to)
			s.loadByHand("old")
			f := steered(t, c.replicas, switching+switchable("m", s))
			r := <-f.Switch(order(s, c.to))
			if r.Result != c.result || s.history() != c.loaded || (r.Error != "") != (c.result == fleet.RolledBack) {
				t.Errorf("got %+v, after loading %s", r, s.history())
			}
			runs := c.loaded[strings.LastIndex(c.loaded, " ")+1:]
			if pool := f.Pools()[s.URL]; pool != runs {
				t.Errorf("it would start on %s, and runs %s", pool, runs)
			}
		})
	}
}

func TestASlowSwitchHoldsUpNoOtherModel(t *testing.T) {
	t.Parallel()
	slow, quick := routerMode(t, "old", "slow"), routerMode(t, "old", "new")
	slow.loadByHand("old")
	quick.loadByHand("old")
	f := steered(t, nil, switching+switchable("one", slow)+switchable("two", quick))
	first := f.Switch(order(slow, "slow"))
	await(t, "the slow load to begin", func() bool { return slow.history() == "old slow" })
	if r := <-f.Switch(order(quick, "new")); r.Result != fleet.Done {
		t.Errorf("got %+v", r)
	}
	if underWay, _ := f.Switches(); len(underWay) != 1 || underWay[0].Result != fleet.Loading {
		t.Errorf("under way: %+v", underWay)
	}
	slow.finishLoading("slow")
	if r := <-first; r.Result != fleet.Done {
		t.Errorf("got %+v", r)
	}
}

func TestATrialThatIsExpectedToLoseIsNotRemembered(t *testing.T) {
	t.Parallel()
	s := routerMode(t, "old", "new")
	s.loadByHand("old")
	f := steered(t, nil, switching+switchable("m", s))
	trial := order(s, "new")
	trial.Probation = time.Hour
	if r := <-f.Switch(trial); r.Result != fleet.Done || f.Pools()[s.URL] != "old" {
		t.Errorf("got %+v, and would start on %v", r, f.Pools())
	}
}

func TestOtherWeightsAreBarredUnlessAllowed(t *testing.T) {
	t.Parallel()
	s := routerMode(t, "old", "new", "other-weights")
	s.loadByHand("old")
	choices := steered(t, nil, switching+switchable("m", s)).Choices("m")
	if got := strings.Join(choices.Pools[s.URL], " "); got != "old new" || len(choices.Barred) != 1 || !strings.Contains(choices.Barred[0], "add weights") {
		t.Errorf("got %+v", choices)
	}
	if choices := steered(t, nil, "autopilot: {allow: [weights]}\nmodels:\n"+switchable("m", s)).Choices("m"); len(choices.Barred) > 0 || choices.Allowed {
		t.Errorf("got %+v", choices)
	}
}

func TestAServerThatRunsNothingIsGivenAPreset(t *testing.T) {
	t.Parallel()
	s := routerMode(t, "broken", "old")
	f := steered(t, nil, switching+switchable("m", s))
	await(t, "a start", func() bool {
		_, ended := f.Switches()
		return len(ended) == 1 && ended[0].Kind == "start" && ended[0].To == "old" && ended[0].Result == fleet.Done
	})
}

func TestAServerThatLeavesTheConfigInMidSwitchKeepsItsPreset(t *testing.T) {
	t.Parallel()
	s := routerMode(t, "old", "new")
	s.loadByHand("old")
	f := steered(t, peer{}, switching+switchable("m", s))
	ended := f.Switch(order(s, "new"))
	await(t, "the drain", func() bool {
		underWay, _ := f.Switches()
		return len(underWay) == 1
	})
	settings, err := config.FromBackends([]string{fixedServer(t, "other")}, "", "")
	if err = errors.Join(err, f.Apply(t.Context(), settings)); err != nil {
		t.Fatal(err)
	}
	if r := <-ended; r.Result != fleet.Abandoned || !strings.Contains(r.Error, "left the config") {
		t.Errorf("got %+v", r)
	}
}

func TestEveryReplicaLetsRequestsThroughToLlamaSwap(t *testing.T) {
	t.Parallel()
	s := llamaSwap(t, "a", "b")
	f, dispatcher := steeredBy(t, peer{holdsLease: true}, "models: [{name: b, pools: [{name: p, backends: ['"+s.URL+"']}]}]")
	dispatcher.Do(func(now time.Time, r *router.Router) []router.Grant {
		_, grants, _ := r.Submit(now, router.Request{Model: "b"})
		return grants
	})
	await(t, "its turn", func() bool { return f.Devices()[0].Models[0].State == router.Up })
}

// A contender holds the lease whenever it wants it.
type contender struct {
	peer
	wants *atomic.Bool
}

func (c contender) Contend(wanted bool) { c.wants.Store(wanted) }
func (c contender) Leads() bool         { return c.wants.Load() }

func TestAStoppingReplicaStillLoadsForItsRequests(t *testing.T) {
	t.Parallel()
	s := routerMode(t, "a", "b")
	c := contender{wants: new(atomic.Bool)}
	f, dispatcher := steeredBy(t, c, "models: [{name: b, pools: [{name: p, backends: ['"+s.URL+"']}]}]")
	await(t, "it to want the lease", c.Leads)
	f.Retire()
	await(t, "it to give up the lease", func() bool { return !c.Leads() })
	dispatcher.Do(func(now time.Time, r *router.Router) []router.Grant {
		_, grants, _ := r.Submit(now, router.Request{Model: "b"})
		return grants
	})
	await(t, "the load", func() bool { return s.history() == "b" })
}
