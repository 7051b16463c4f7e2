package faults

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/draftgate/draftgate/router"
)

func sending(pieces ...string) script { return func(c *call) { c.send(pieces...) } }

// wantRelayed checks that a stream of the deep reply arrives unchanged, and that
// its figures are read.
func wantRelayed(t *testing.T, pieces []string) {
	t.Helper()
	g := start(t, "", fast(newMock(t, sending(pieces...))))
	want(t, "body", g.must(g.fresh(streamed), category("code")).body, strings.Join(pieces, ""))
	code := g.code("fast")
	want(t, "samples, drafted and accepted", [3]int64{code.Samples, code.Drafted, code.Accepted}, [3]int64{1, 200, 150})
	wantFigure(t, "speed", code.TokensPerSecond, 100)
}

// The mock sends an event only once the client has the one before, so a gateway
// that held any back would never finish.
func TestStreamBuffering(t *testing.T) {
	t.Parallel()
	events := []string{delta("One"), delta(" two"), comment, delta(" three"), deep.last(), done}
	arrived := make(chan struct{}, len(events))
	g := start(t, "", fast(newMock(t, func(c *call) {
		for _, e := range events {
			if c.send(e); !await(c, arrived) {
				return
			}
		}
	})))
	resp, err := g.open(t.Context(), g.fresh(streamed), "Accept-Encoding: gzip")
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	want(t, "X-Accel-Buffering", resp.Header.Get("X-Accel-Buffering"), "no")
	for _, e := range events {
		got := make([]byte, len(e))
		if _, err := io.ReadFull(resp.Body, got); err != nil {
			t.Fatal(err)
		}
		want(t, "event", string(got), e)
		arrived <- struct{}{}
	}
}

func TestLongLine(t *testing.T) {
	var arguments strings.Builder
	for n := uint32(1); arguments.Len() < 3<<20; n = n*1664525 + 1013904223 {
		arguments.WriteByte('a' + byte(n>>28))
	}
	long := event(`{"choices":[{"index":0,"delta":{"tool_calls":[{"index":0,"function":{"arguments":"` + arguments.String() + `"}}]}}]}`)
	each(t, map[string][]string{
		"first": {long, deep.last(), done},
		"later": {delta("Well"), long, deep.last(), done},
	}, wantRelayed)
}

func TestSSEFraming(t *testing.T) {
	forms := map[string][]string{}
	for name, end := range map[string]string{"LF": "\n", "CRLF": "\r\n", "CR": "\r"} {
		for _, field := range []string{"data: ", "data:"} {
			text := strings.NewReplacer("\n", end, "data: ", field).Replace(strings.Join(deep.events(), ""))
			forms[name+" "+field+"whole"] = []string{text}
			forms[name+" "+field+"split"] = strings.SplitAfter(text, end[:1])
		}
	}
	forms["byte by byte"] = strings.Split(strings.Join(deep.events(), ""), "")
	each(t, forms, wantRelayed)
}

func TestUsageChunk(t *testing.T) {
	finish := event(`{"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}`)
	each(t, map[string][]string{
		"empty choices": {delta(answer), finish, event(`{"choices":[],` + deep.figures() + `}`), done},
		"null choices":  {delta(answer), finish, event(`{"choices":null,` + deep.figures() + `}`), done},
		"no DONE":       {delta(answer), finish, event(`{"choices":[],` + deep.figures() + `}`)},
	}, wantRelayed)
}

func TestKeepAliveComments(t *testing.T) {
	comments := strings.Repeat(comment, 4)
	t.Parallel()
	t.Run("are relayed", func(t *testing.T) { wantRelayed(t, append([]string{comments}, deep.events()...)) })
	t.Run("are no first token", func(t *testing.T) {
		g := start(t, "timeouts: {first_byte: 300ms}", fast(newMock(t, repeating(comment))))
		wantError(t, g.post(g.fresh(streamed)), 504, "timeouts.first_byte")
	})
	t.Run("leave room for failover", func(t *testing.T) {
		g := start(t, preferFast, fast(newMock(t, sending(comments))), base(newMock(t, plain.serve)))
		want(t, "pool", g.must(g.fresh(streamed), category("code")).pool, "base")
	})
}

// repeating sends a piece until the gateway hangs up.
func repeating(piece string) script {
	return func(c *call) {
		for tick := time.Tick(10 * time.Millisecond); await(c, tick); {
			c.send(piece)
		}
	}
}

// preferFast makes the speed pool every first attempt's choice.
const preferFast = "routing: {rules: [{when: {category: code}, prefer: fast}]}"

func TestTruncationHidden(t *testing.T) {
	begun := delta("One") + delta(" two")
	each(t, map[string]script{
		"clean close":     sending(begun),
		"inside an event": sending(begun, `data: {"choices":[{"ind`),
		"aborted":         func(c *call) { c.send(begun); panic(http.ErrAbortHandler) },
	}, func(t *testing.T, cut script) {
		a, b := newMock(t, cut), newMock(t, plain.serve)
		g := start(t, preferFast, fast(a), base(b))
		for range failuresToOpen {
			r := g.post(g.fresh(streamed), category("code"))
			rest, relayed := strings.CutPrefix(r.body, begun)
			if !relayed || !strings.HasPrefix(rest, `data: {"error":`) || strings.Contains(rest, "[DONE]") || strings.Contains(rest, "finish_reason") {
				t.Fatalf("got %v, want two deltas and then only an error event", r)
			}
		}
		want(t, "retries after the first byte", hits(b), 0)
		want(t, "samples", g.code("fast").Samples, 0)
		want(t, "breaker", g.backend(a).Breaker, router.Open)
	})
}

func TestTruncationOfAWholeReply(t *testing.T) {
	t.Parallel()
	a := newMock(t, func(c *call) { c.json(200, `{"choices":[{"message":{"content":"One two`) })
	g := start(t, preferFast, fast(a), base(newMock(t, plain.serve)))
	want(t, "reason", g.must(g.fresh(), category("code")).reason, "failover")
	wantError(t, g.post(g.fresh(), pin("fast")), 502, "broke off")
}

func TestInStreamError(t *testing.T) {
	type stream struct {
		body    string
		breaker router.Breaker
	}
	deltas := delta("One") + delta(" two") + delta(" three")
	each(t, map[string]stream{
		"400 first":         {event(errorJSON(400)), router.Closed},
		"400 after deltas":  {deltas + event(errorJSON(400)), router.Closed},
		"500 after deltas":  {deltas + event(errorJSON(500)), router.Open},
		"500 and then DONE": {deltas + event(errorJSON(500)) + done, router.Open},
	}, func(t *testing.T, s stream) {
		a, b := newMock(t, sending(s.body)), newMock(t, plain.serve)
		g := start(t, preferFast, fast(a), base(b))
		for range failuresToOpen {
			want(t, "body", g.post(g.fresh(streamed), category("code")).body, s.body)
		}
		want(t, "retries", hits(b), 0)
		want(t, "samples", g.code("fast").Samples, 0)
		g.awaitBreaker(a, s.breaker)
	})
}

func TestInStreamErrorBeforeOutputFailsOver(t *testing.T) {
	t.Parallel()
	g := start(t, preferFast, fast(newMock(t, sending(event(errorJSON(500))))), base(newMock(t, plain.serve)))
	want(t, "body", g.must(g.fresh(streamed), category("code")).body, strings.Join(plain.events(), ""))
}
