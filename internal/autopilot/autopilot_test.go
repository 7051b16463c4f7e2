package autopilot

import (
	"log/slog"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/draftgate/draftgate/backends"
	"github.com/draftgate/draftgate/internal/plan"
	"github.com/draftgate/draftgate/profiles"
	"github.com/draftgate/draftgate/router"
)

// A servingGateway has one backend, which gives a reply on whatever it has loaded
// each time it is asked for its status. The draft of "old" is mostly rejected, so
// "new", with none, looks worth trying.
type servingGateway struct {
	fakeGateway
	config  Config
	backend *backends.Backend
	newStep float64 // in ms; a step of "old" takes 10
	replies map[string]int64
}

func (g *servingGateway) Config() Config { return g.config }

func (g *servingGateway) Status() router.Status {
	model := router.ModelStatus{Name: "m"}
	for _, p := range []struct {
		name   string
		depth  int
		stepMS float64
	}{{"old", 2, 10}, {"new", 0, g.newStep}} {
		pool := router.PoolStatus{Name: p.name, DraftDepth: &p.depth}
		pool.Expected = map[profiles.Category]float64{0: 100 / float64(100-5*p.depth)}
		if g.backend.Loadout().Preset == p.name {
			pool.Backends = []router.BackendStatus{{ID: "b", State: router.Up, Slots: new(1)}}
			g.replies[p.name]++
		}
		if n := g.replies[p.name]; n > 0 {
			steps := n * int64(100-5*p.depth)
			pool.StepMillis = &p.stepMS
			var c router.CategoryStatus
			c.Samples, c.OutputTokens, c.Steps, c.Drafted = n, 101*n, steps, steps*int64(p.depth)
			pool.Categories = []router.CategoryStatus{c}
		}
		model.Pools = append(model.Pools, pool)
	}
	return router.Status{Models: []router.ModelStatus{model}}
}

// newSteered returns an Autopilot that hasn't started, for the test to steer.
func newSteered(t *testing.T, mode string, newStep float64, log *slog.Logger) (*Autopilot, *servingGateway) {
	t.Helper()
	server := httptest.NewServer(fakeServer())
	t.Cleanup(server.Close)
	base, _ := url.Parse(server.URL)
	g := &servingGateway{newStep: newStep, replies: map[string]int64{}}
	m := Model{Name: "m", Pools: []plan.Pool{{Name: "old"}, {Name: "new"}}, Presets: []string{"old", "new"}}
	set, err := backends.NewFleet(g, nil).Prepare([]backends.Config{{ID: "b", URL: base, Presets: m.Presets}})
	if err != nil {
		t.Fatal(err)
	}
	g.backend = set.Get("b")
	g.backend.Refresh(t.Context())
	m.Switchable = map[string]*backends.Backend{"b": g.backend}
	g.config = Config{Mode: mode, MinDwell: 20 * time.Millisecond, Models: []Model{m}}
	return &Autopilot{gateway: g, replicas: alone{}, log: log, tracks: map[string]*history{}}, g
}

func TestRollsBackASlowerSwitch(t *testing.T) {
	a, g := newSteered(t, Switch, 30, slog.New(slog.DiscardHandler))
	for deadline := time.Now().Add(time.Minute); len(a.Status().Switches) < 2; pause(t.Context(), time.Millisecond) {
		if a.steer(t.Context()); time.Now().After(deadline) {
			t.Fatalf("no rollback: %+v", a.Status())
		}
	}
	back, there := a.Status().Switches[0], a.Status().Switches[1]
	if there.Kind != plan.Trial || there.To != "new" || back.Kind != plan.Rollback || there.Result != Done || back.Result != Done {
		t.Errorf("got %+v, and then %+v", there, back)
	}
	if now := g.backend.Loadout(); !now.Ready || now.Preset != "old" || g.holds != 0 {
		t.Errorf("it ended with %d holds and %+v", g.holds, now)
	}
}

func TestAdviceIsLoggedOnceAndChangesNothing(t *testing.T) {
	var log strings.Builder
	a, g := newSteered(t, Advise, 5, slog.New(slog.NewTextHandler(&log, nil)))
	for range 40 {
		a.steer(t.Context())
		pause(t.Context(), time.Millisecond) // until the next plan is due
	}
	s := a.Status()
	if s.Decides || len(s.Switches) > 0 || g.backend.Loadout().Preset != "old" || strings.Count(log.String(), "run 1 on new") != 1 {
		t.Errorf("got %+v, and the log:\n%s", s, &log)
	}
}
