package autopilot

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/draftgate/draftgate/backends"
	"github.com/draftgate/draftgate/internal/plan"
	"github.com/draftgate/draftgate/internal/routermode"
	"github.com/draftgate/draftgate/router"
)

func TestLimits(t *testing.T) {
	from := routermode.Preset{Model: "a", Reasoning: "off", Context: 100}
	for want, to := range map[string]routermode.Preset{
		"":          {Model: "a", Reasoning: "off", Context: 200, Depth: 3},
		"weights":   {Model: "b", Reasoning: "off", Context: 100},
		"reasoning": {Model: "a", Reasoning: "on", Context: 100},
		"context":   {Model: "a", Reasoning: "off", Context: 50},
	} {
		if got := (Allow{}).bars(from, to); (got == "") != (want == "") || !strings.Contains(got, want) {
			t.Errorf("%+v: got %q, want a word of %q", to, got, want)
		}
		if got := (Allow{true, true, true}).bars(from, to); got != "" {
			t.Errorf("%+v is barred though allowed: %s", to, got)
		}
	}
}

// fakeGateway is idle, and counts its holds.
type fakeGateway struct{ holds int }

func (*fakeGateway) Config() Config                { return Config{Mode: Switch} }
func (*fakeGateway) Status() router.Status         { return router.Status{} }
func (*fakeGateway) Switched(Record)               {}
func (*fakeGateway) Observe(string, router.Report) {}

func (g *fakeGateway) Hold(string, time.Duration) func() {
	g.holds++
	return func() { g.holds-- }
}

// fakeServer runs "old". Its "broken" never loads, and its "cramped" gets less
// context than it asks for.
func fakeServer() http.HandlerFunc {
	var mu sync.Mutex
	loaded := "old"
	return func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		var order struct{ Model string }
		_ = json.NewDecoder(r.Body).Decode(&order)
		switch r.URL.Path {
		case "/models/load":
			loaded = order.Model
		case "/models/unload":
			loaded = ""
		case "/props":
			fmt.Fprintf(w, `{"default_generation_settings":{"n_ctx":%d}}`, map[bool]int{false: 100, true: 50}[loaded == "cramped"])
		default:
			var list []string
			for _, name := range []string{"old", "new", "broken", "cramped"} {
				status := map[bool]string{false: "unloaded", true: "loaded"}[name == loaded && name != "broken"]
				list = append(list, fmt.Sprintf(`{"id":%q,"status":{"value":%q,"failed":%t}}`, name, status, name == "broken"))
			}
			fmt.Fprintf(w, `{"data":[%s]}`, strings.Join(list, ","))
		}
	}
}

type leaseless struct{ alone }

func (leaseless) Leads() bool { return false }

func TestCarryOut(t *testing.T) {
	for _, c := range []struct {
		to           string
		replicas     Replicas
		result, runs string
	}{
		{"new", alone{}, Done, "new"},
		{"broken", alone{}, RolledBack, "old"},
		{"cramped", alone{}, RolledBack, "old"},
		{"new", leaseless{}, Abandoned, "old"},
	} {
		t.Run(c.to+" "+c.result, func(t *testing.T) {
			server := httptest.NewServer(fakeServer())
			defer server.Close()
			base, _ := url.Parse(server.URL)
			g := &fakeGateway{}
			m := Model{Pools: []plan.Pool{{Name: "old"}, {Name: c.to}}, Presets: []string{"old", c.to}}
			set, err := backends.NewFleet(g, nil).Prepare([]backends.Config{{ID: "b", URL: base, Presets: m.Presets}})
			if err != nil {
				t.Fatal(err)
			}
			b := set.Get("b")
			b.Refresh(t.Context())
			m.Switchable = map[string]*backends.Backend{"b": b}
			a := &Autopilot{gateway: g, replicas: c.replicas, log: slog.New(slog.DiscardHandler), tracks: map[string]*history{}}
			a.fleet(m, Allow{})

			_, err = a.carryOut(t.Context(), m, plan.Switch{Backend: "b", From: "old", To: c.to})
			r, now := a.Status().Switches[0], b.Loadout()
			if r.Result != c.result || (err == nil) != (c.result == Done) || !now.Ready || now.Preset != c.runs || g.holds != 0 {
				t.Errorf("got %+v, %v, with %d holds and %+v", r, err, g.holds, now)
			}
		})
	}
}
