package faults

import (
	"cmp"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
)

func TestBadInput(t *testing.T) {
	t.Parallel()
	a := newMock(t, deep.serve)
	g := start(t, "limits: {body: 64KiB}", fast(a))
	const messages = `"messages":[{"role":"user","content":"Hi"}]`
	for name, c := range map[string]struct {
		body, header string
		status       int
		cause        string
	}{
		"malformed JSON":          {body: `{"messages": [`, status: 400, cause: "JSON"},
		"empty body":              {status: 400},
		"not an object":           {body: `[1]`, status: 400, cause: "object"},
		"trailing text":           {body: chat("Hi") + "x", status: 400, cause: "JSON"},
		"duplicate model":         {body: chat("Hi", `"model":"m"`), status: 400, cause: "model"},
		"escaped duplicate model": {body: chat("Hi", `"\u006dodel":"m"`), status: 400, cause: "model"},
		"model is no string":      {body: `{"model":7,` + messages + `}`, status: 400, cause: "model"},
		"unknown model":           {body: `{"model":"nope",` + messages + `}`, status: 404, cause: "nope"},
		"unknown pool in name":    {body: `{"model":"m@nope",` + messages + `}`, status: 400, cause: "nope"},
		"unknown pool":            {body: chat("Hi"), header: pin("nope"), status: 400, cause: "fast"},
		"role with no pool":       {body: chat("Hi"), header: pin("baseline"), status: 400, cause: "baseline"},
		"unknown category":        {body: chat("Hi"), header: category("nope"), status: 400, cause: "nope"},
		"too large":               {body: chat(strings.Repeat("x", 65<<10)), status: 413, cause: "limits.body"},
		"too deep":                {body: chat("Hi", `"x":`+strings.Repeat("[", 20_000)+strings.Repeat("]", 20_000)), status: 400, cause: "nests"},
	} {
		t.Run(name, func(t *testing.T) {
			wantError(t, g.post(c.body, cmp.Or(c.header, "Accept: */*")), c.status, c.cause)
		})
	}
	t.Run("too large with no length", func(t *testing.T) {
		chunked := io.MultiReader(strings.NewReader(chat(strings.Repeat("x", 65<<10))))
		wantError(t, read(g.client.Post(g.url(chatPath), "application/json", chunked)), 413, "limits.body")
	})
	want(t, "requests at the backend", hits(a), 0)
	g.must(g.fresh())
}

func wantRetryAfter(t *testing.T, r result) {
	t.Helper()
	seconds, _ := strconv.Atoi(r.header.Get("Retry-After"))
	wantBetween(t, "Retry-After", seconds, 1, 60)
}

func TestFullQueue(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	a := newMock(t, holding(release), withSlots(1))
	g := start(t, "queue: {max_waiting: 2}", fast(a))
	pending := g.together(t.Context(), 3)
	eventually(t, "one runs and two wait", func() bool { return hits(a) == 1 && g.model().Queued == 2 })
	r := g.post(g.fresh())
	wantError(t, r, http.StatusTooManyRequests, "queue")
	wantRetryAfter(t, r)
	close(release)
	for _, p := range pending {
		want(t, "an admitted request succeeds", (<-p).ok(), true)
	}
	want(t, "requests at the backend", hits(a), 3)
}

func TestQueueWaitLimit(t *testing.T) {
	t.Parallel()
	a := newMock(t, hang, withSlots(1))
	g := start(t, "queue: {max_wait: 100ms}", fast(a))
	g.together(t.Context(), 1)
	eventually(t, "the slot is taken", func() bool { return hits(a) == 1 })
	r := g.post(g.fresh())
	wantError(t, r, http.StatusServiceUnavailable, "queue.max_wait")
	wantRetryAfter(t, r)
}
