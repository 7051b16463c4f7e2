package faults

import (
	"io"
	"net/http"
	"strings"
	"testing"
)

func TestWaitingBodiesAreBounded(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	m := newMock(t, holding(release), withSlots(1))
	g := start(t, "limits: {body: 400kB, waiting: 1MB}\n", fast(m))
	large := func() string { return g.fresh(`"padding":"` + strings.Repeat("x", 300_000) + `"`) }
	// Without a declared length, the body is counted as it comes.
	chunked := func(body string) result {
		return read(http.Post(g.url("/v1/chat/completions"), "application/json", io.MultiReader(strings.NewReader(body))))
	}

	var pending []<-chan result
	for n := 1; n <= 3; n++ {
		pending = append(pending, g.background(t.Context(), large()))
		eventually(t, "the request to arrive", func() bool { return g.model().Queued+g.backend(m).InFlight == n })
	}
	refused := g.post(large())
	wantError(t, refused, http.StatusTooManyRequests, "limits.waiting")
	want(t, "Retry-After is set", refused.header.Get("Retry-After") != "", true)
	wantError(t, chunked(large()), http.StatusTooManyRequests, "limits.waiting")
	pending = append(pending, g.background(t.Context(), g.fresh()))

	close(release)
	for _, done := range pending {
		want(t, "served", (<-done).ok(), true)
	}
	// Nothing stays counted, however a request ended.
	for range 4 {
		wantError(t, chunked(large()+large()), http.StatusRequestEntityTooLarge, "limits.body")
		wantError(t, g.post(large()+"}"), http.StatusBadRequest, "JSON")
		want(t, "a large request", chunked(large()).ok(), true)
	}
}

func TestOversizedHeadersAreRefused(t *testing.T) {
	t.Parallel()
	m := newMock(t, plain.serve)
	g := start(t, "", base(m))
	want(t, "status", g.post(g.fresh(), "X-Padding: "+strings.Repeat("x", 80<<10)).status, http.StatusRequestHeaderFieldsTooLarge)
	want(t, "requests at the backend", hits(m), 0)
}
