package faults

import (
	"net/http"
	"strings"
	"testing"

	"github.com/draftgate/draftgate/router"
)

func TestBackendDownAtStartJoins(t *testing.T) {
	t.Parallel()
	a := newMock(t, deep.serve, withSlots(3))
	a.health.Store(dead)
	g := start(t, "", fast(a))
	wantUnavailable := func(state router.State) {
		eventually(t, "the backend is "+string(state), func() bool { return g.backend(a).State == state })
		r := g.post(g.fresh())
		wantError(t, r, http.StatusServiceUnavailable, "no backend")
		wantRetryAfter(t, r)
		want(t, "/readyz", g.get(g.url("/readyz")).status, http.StatusServiceUnavailable)
		want(t, "/healthz", g.get(g.url("/healthz")).status, http.StatusOK)
	}
	wantUnavailable(router.Down)
	a.health.Store(http.StatusServiceUnavailable)
	wantUnavailable(router.Loading)

	a.health.Store(http.StatusOK)
	eventually(t, "the gateway is ready", func() bool { return g.get(g.url("/readyz")).ok() })
	g.must(g.fresh())
	if slots := g.backend(a).Slots; slots == nil || *slots != 3 {
		t.Error("its 3 slots weren't discovered")
	}
}

func TestBackendDiesUnderLoad(t *testing.T) {
	each(t, bothModes, func(t *testing.T, mode string) {
		const clients = 40 // far more than the retry budget
		kill := make(chan struct{})
		a := newMock(t, func(c *call) {
			await(c, kill)
			c.reset()
		})
		g := start(t, preferFast, fast(a), base(newMock(t, plain.serve)))
		pending := g.together(t.Context(), clients, mode)
		eventually(t, "all run", func() bool { return hits(a) == clients })
		a.health.Store(dead)
		close(kill)
		for _, p := range pending {
			if r := <-p; !r.ok() {
				t.Errorf("got %v, want success from the other backend", r)
			}
		}
	})
}

func TestGracefulShutdown(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	a := newMock(t, holding(release), withSlots(1))
	g := start(t, "", fast(a))
	pending := g.together(t.Context(), 2, streamed)
	eventually(t, "one runs and one waits", func() bool { return hits(a) == 1 && g.model().Queued == 1 })

	stopped := make(chan error)
	go func() { stopped <- g.stop() }()
	eventually(t, "the drain begins", func() bool { return strings.Contains(g.log.String(), "draining") })
	want(t, "in flight, as the admin port still shows", g.backend(a).InFlight, 1)
	close(release)
	for _, p := range pending {
		r := <-p
		want(t, "the stream succeeds", r.ok(), true)
		wantText(t, r.body, done)
	}
	want(t, "the shutdown's error", <-stopped, nil)
}

func TestShutdownCutsAfterTheDrainLimit(t *testing.T) {
	t.Parallel()
	a := newMock(t, holding(nil))
	g := start(t, "timeouts: {drain: 100ms}", fast(a))
	resp, err := g.open(t.Context(), g.fresh(streamed))
	if err != nil {
		t.Fatal(err)
	}
	if err := g.stop(); err == nil || !strings.Contains(err.Error(), "timeouts.drain") {
		t.Errorf("got %v, want an error that names the limit", err)
	}
	if r := read(resp, nil); r.ok() {
		t.Errorf("the cut stream ended as if it were whole: %v", r)
	}
	eventually(t, "the backend is released", func() bool { return a.running.Load() == 0 })
}
