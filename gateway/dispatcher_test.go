package gateway

import (
	"context"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// occupy takes the first backend's slot with a stream that ends on release.
func occupy(t *testing.T, adjust func(*Config), others ...http.HandlerFunc) (r *rig, release func()) {
	t.Helper()
	gate := make(chan struct{})
	held := atFirst(1, steps(streams(delta), waits(gate), streams(finish, done)), good)
	r = newRig(t, adjust, append([]http.HandlerFunc{held}, others...)...)
	resp, err := r.open(t.Context(), "POST", chatPath, askStream)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { resp.Body.Close() })
	return r, func() {
		t.Helper()
		close(gate)
		if body, err := io.ReadAll(resp.Body); string(body) != delta+finish+done {
			t.Errorf("the held stream gave %q, %v", body, err)
		}
	}
}

func (r *rig) chatLater(body string, header ...string) <-chan answer {
	result := make(chan answer, 1)
	go func() { result <- r.chat(body, header...) }()
	return result
}

func TestQueue(t *testing.T) {
	r, release := occupy(t, func(c *Config) { c.Plan.MaxWaiting = 1 })

	ctx, leave := context.WithCancel(t.Context())
	go r.open(ctx, "POST", chatPath, ask) //nolint:errcheck // It is never answered.
	r.awaitQueue(1)
	leave()
	r.awaitQueue(0)

	waiting := r.chatLater(ask)
	r.awaitQueue(1)
	full := r.chat(ask)
	full.expectError(t, 429, "queue_full")
	if full.header.Get(headerRetryAfter) == "" {
		t.Error("429 came without Retry-After")
	}
	release()
	(<-waiting).expect(t, 200, wholeReply)
	if n := r.hits.Load(); n != 2 {
		t.Errorf("the backend got %d requests, want 2", n)
	}
}

func TestWaitsAreBounded(t *testing.T) {
	r, _ := occupy(t, func(c *Config) { c.Plan.MaxWait = 20 * time.Millisecond })
	r.chat(ask).expectError(t, 503, "queue_timeout")
	r.apply(func(c *Config) { c.Timeouts.Total = 20 * time.Millisecond }, r.mocks...)
	r.chat(ask).expectError(t, 504, "total_timeout")
}

func TestReloadKeepsStreamsAndMovesWaiters(t *testing.T) {
	const other = `{"from":"the other"}`
	r, release := occupy(t, nil, replies(200, other))
	r.apply(nil, r.mocks[0])
	waiting := r.chatLater(ask)
	r.awaitQueue(1)
	r.apply(nil, r.mocks[1])
	(<-waiting).expect(t, 200, other)
	release()
}

func TestNoSlotIsOverbookedOrLost(t *testing.T) {
	var running atomic.Int32
	r := newRig(t, nil, func(w http.ResponseWriter, req *http.Request) {
		if running.Add(1) > 1 {
			t.Error("two requests shared one slot")
		}
		streams(delta, finish)(w, req)
		running.Add(-1)
		streams(done)(w, req)
	})
	var clients sync.WaitGroup
	for range 20 {
		clients.Go(func() {
			for range 5 {
				if a := r.chat(askStream); a.body != delta+finish+done {
					t.Errorf("got %d %q, %v", a.status, a.body, a.err)
				}
			}
		})
	}
	clients.Wait()
}
