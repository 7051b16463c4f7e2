package faults

import (
	"net/http"
	"strings"
	"testing"
)

const keysConfig = `keys:
  - {name: low, key: low-secret}
  - {name: high, key: high-secret, priority: 5}
  - {name: thrifty, key: thrifty-secret, tokens_per_minute: 20}
`

func bearer(name string) string { return "Authorization: Bearer " + name + "-secret" }

func TestKeysGuardEveryModelRoute(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	close(release)
	m := newMock(t, holding(release))
	g := start(t, keysConfig, fast(m))
	wantError(t, g.post(g.fresh()), http.StatusUnauthorized, "key is needed")
	wantError(t, g.post(g.fresh(), bearer("wrong")), http.StatusUnauthorized, "not one of")
	wantError(t, g.get(g.url("/v1/models")), http.StatusUnauthorized, "key is needed")
	wantError(t, g.get(g.url("/v1/models/any")), http.StatusUnauthorized, "key is needed")
	want(t, "/readyz", g.get(g.url("/readyz")).status, http.StatusOK)
	want(t, "requests that reached the backend", hits(m), 0)

	g.must(g.fresh(), bearer("low"))
	g.must(g.fresh(), "X-Api-Key: low-secret")
	for _, c := range m.seen() {
		want(t, "credentials at the backend", c.Header.Get("Authorization")+c.Header.Get("X-Api-Key"), "")
	}
	want(t, "a secret in the status", strings.Contains(g.get(g.adminURL("/api/status")).body, "-secret"), false)
}

func TestStreamsSpendTokensToo(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	close(release)
	g := start(t, keysConfig, fast(newMock(t, holding(release))))
	g.must(g.fresh(`"stream":true`), bearer("thrifty"))
	refused := g.post(g.fresh(), bearer("thrifty"))
	wantError(t, refused, http.StatusTooManyRequests, "tokens_per_minute")
	want(t, "the limit", refused.header.Get("X-Ratelimit-Limit-Tokens"), "20")
	want(t, "what remains", refused.header.Get("X-Ratelimit-Remaining-Tokens"), "0")
	want(t, "Retry-After is set", refused.header.Get("Retry-After") != "", true)
	g.must(g.fresh(), bearer("low"))
}

func TestHigherPriorityKeyGoesFirst(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	m := newMock(t, holding(release), withSlots(1))
	g := start(t, keysConfig, fast(m))
	var pending []<-chan result
	for i, name := range []string{"low", "low", "high"} {
		pending = append(pending, g.background(t.Context(), g.fresh(`"user":"`+name+`"`), bearer(name)))
		eventually(t, "the request to arrive", func() bool { return g.model().Queued+g.backend(m).InFlight == i+1 })
	}
	close(release)
	for _, done := range pending {
		want(t, "served", (<-done).ok(), true)
	}
	want(t, "the second served is the high key's", m.seen()[1].has(`"high"`), true)
}
