package state

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/draftgate/draftgate/gateway"
	"github.com/draftgate/draftgate/internal/keys"
	"github.com/draftgate/draftgate/profiles"
	"github.com/draftgate/draftgate/router"
)

// A rig is the inside of a gateway with one backend, "gpu0", and one key, "team".
type rig struct {
	*gateway.Dispatcher
	t      *testing.T
	router *router.Router
	keys   *keys.Ring
	log    *slog.Logger

	mu   sync.Mutex
	text strings.Builder
}

func newRig(t *testing.T) *rig {
	g := &rig{t: t, router: router.New(1), keys: keys.NewRing()}
	g.Dispatcher, g.log = gateway.NewDispatcher(g.router, nil), slog.New(slog.NewTextHandler(g, nil))
	t.Cleanup(g.Close)
	g.keys.Set(time.Now(), []keys.Key{{Name: "team", Key: "sk-team", RequestsPerMinute: 10}})
	g.plan("gpu0")
	return g
}

func (g *rig) plan(backend string) {
	pool := router.Pool{Name: "fast", Fingerprint: "f1", Backends: []router.Backend{{ID: backend, Slots: 1}}}
	g.Do(func(now time.Time, r *router.Router) []router.Grant {
		return r.SetPlan(now, &router.Plan{MaxWaiting: 8, Models: []router.Model{{Name: "m", Pools: []router.Pool{pool}}}})
	})
	g.Observe(backend, router.Report{State: router.Up})
}

func (g *rig) Write(p []byte) (int, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.text.Write(p)
}

func (g *rig) wantLogged(text string, times int) {
	g.t.Helper()
	g.mu.Lock()
	defer g.mu.Unlock()
	if n := strings.Count(g.text.String(), text); n != times {
		g.t.Errorf("%q was logged %d times, want %d:\n%s", text, n, times, g.text.String())
	}
}

// start takes the slot, and returns a function that frees it with a reply.
func (g *rig) start() (finish func()) {
	var lease *router.Lease
	g.Do(func(now time.Time, r *router.Router) []router.Grant {
		_, grants, err := r.Submit(now, router.Request{
			Model: "m", Category: profiles.Code, PromptTokens: 40, Prefixes: []router.Prefix{{Hash: 1 << 63, Tokens: 40}},
		})
		if len(grants) != 1 {
			g.t.Fatalf("got no lease: %v", err)
		}
		lease = grants[0].Lease
		return nil
	})
	return func() {
		g.Do(func(now time.Time, r *router.Router) []router.Grant {
			return r.Finish(now, lease, router.Outcome{
				PromptTokens: 40, Prefill: 20 * time.Millisecond, OutputTokens: 251, Decode: time.Second, Drafted: 200, Accepted: 150,
			})
		})
	}
}

func (g *rig) pool() router.PoolStatus { return g.router.Status(time.Now()).Models[0].Pools[0] }

func (g *rig) wantSamples(want int64) {
	g.t.Helper()
	var samples, accepted int64
	for _, c := range g.pool().Categories {
		samples, accepted = samples+c.Samples, accepted+c.Accepted
	}
	if samples != want || accepted != 150*want {
		g.t.Errorf("%d replies with %d accepted tokens are known, want %d with 150 each", samples, accepted, want)
	}
}

func (g *rig) wantBackend(state router.State, inFlight int) {
	g.t.Helper()
	if b := g.pool().Backends[0]; b.State != state || b.InFlight != inFlight {
		g.t.Errorf("the backend is %s with %d in flight, want %s with %d", b.State, b.InFlight, state, inFlight)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// fixture returns what a released version wrote. Never write these files again.
func fixture(t *testing.T, name string) string { return read(t, filepath.Join("testdata", name)) }
