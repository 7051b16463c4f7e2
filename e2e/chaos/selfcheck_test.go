//go:build linux

package chaos

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"testing"
)

// These tests show that the run's checks can fail.

func TestJudge(t *testing.T) {
	for _, route := range []string{chat, messages, responses} {
		s, other := script{nonce: "n~1-a", route: route, tokens: 3, stream: true}, script{nonce: "n~2-b", route: route, tokens: 3}
		events, text := s.events(0)
		others, _ := other.events(0)
		unstreamed, stalled := s, s
		unstreamed.stream, stalled.habit = false, stopsReading

		reply := func(status int, kind string, err error, parts ...[]byte) received {
			return received{status, http.Header{"X-Request-Id": {s.nonce}, "Content-Type": {kind}}, slices.Concat(parts...), err}
		}
		stream := func(err error, parts ...[][]byte) received {
			return reply(http.StatusOK, "text/event-stream", err, slices.Concat(parts...)...)
		}
		body := func(status int, text []byte) received { return reply(status, "application/json", nil, text) }
		one := func(format string, args ...any) [][]byte { return [][]byte{fmt.Appendf(nil, format, args...)} }
		failure := func(code string) []byte { return fmt.Appendf(nil, `{"error":{"code":%q,"message":"why"}}`, code) }
		broke, garbage := one("data: %s\n\n", failure("backend_failed")), one("data: %s\n\n", s.garbage())
		misaddressed := stream(nil, events)
		misaddressed.header.Set(echoHeader, other.nonce)

		for _, c := range []struct {
			name string
			s    script
			got  received
			want verdict
		}{
			{"whole", s, stream(nil, one(": keepalive\n\n"), events), whole},
			{"error event", s, stream(io.ErrUnexpectedEOF, events[:2], broke), errorEvent},
			{"garbage, then an error", s, stream(nil, events[:2], garbage, broke), errorEvent},
			{"left inside a nonce", s, stream(errLeft, events[:2], one(`data: {"id":"n~1`)), left},
			{"stalled", stalled, stream(io.ErrUnexpectedEOF, events[:2]), cutOff},
			{"clean end with no finish", s, stream(nil, events[:text]), short},
			{"no last event", s, stream(nil, events[:len(events)-1]), short},
			{"last token lost", s, stream(nil, events[:text-1], events[text:]), short},
			{"stalled, and ended cleanly", stalled, stream(nil, events[:2]), short},
			{"middle token lost", s, stream(nil, events[:2], events[3:]), corrupt},
			{"token repeated", s, stream(nil, events[:2], events[1:]), corrupt},
			{"garbage, then a good end", s, stream(nil, events[:2], garbage, events[2:]), corrupt},
			{"error inside an event", s, stream(nil, events[:2], one("data: {"), broke), corrupt},
			{"text after an error", s, stream(nil, events[:2], broke, events[2:]), corrupt},
			{"aborted", s, stream(io.ErrUnexpectedEOF, events[:2]), dropped},
			{"no header", s, received{err: io.ErrUnexpectedEOF}, dropped},
			{"hung", s, stream(os.ErrDeadlineExceeded, events[:2]), hung},
			{"another's event", s, stream(nil, events[:2], others[2:3], events[3:]), crossed},
			{"another's event, then left", s, stream(errLeft, others[:1]), crossed},
			{"another's header", s, misaddressed, crossed},
			{"not a stream", s, body(200, s.whole()), corrupt},

			{"whole body", unstreamed, body(200, s.whole()), whole},
			{"half a body", unstreamed, body(200, s.whole()[:40]), short},
			{"changed body", unstreamed, body(200, bytes.Replace(s.whole(), []byte("/1"), []byte("/7"), 1)), corrupt},
			{"another's body", unstreamed, body(200, other.whole()), crossed},
			{"gateway's error", unstreamed, body(503, failure("no_backend")), errorStatus},
			{"backend's error", unstreamed, body(500, s.refusal(500)), errorStatus},
			{"another's error", unstreamed, body(500, other.refusal(500)), crossed},
			{"error with no body", unstreamed, body(502, nil), corrupt},
			{"damaged request", unstreamed, body(400, failure("invalid_json")), wrongError},
		} {
			if v, detail := judge(c.s, c.got); v != c.want {
				t.Errorf("%s: %s: got %q (%s), want %q", route, c.name, v, detail, c.want)
			}
		}
	}
}

func TestBackendFindsDamagedRequests(t *testing.T) {
	s, other := newScript(1), newScript(2)
	s.undeclared = false
	request := s.request()
	mixed := bytes.Clone(request)
	copy(mixed[len(mixed)-100:], other.nonce)
	flipped := bytes.Clone(request)
	flipped[len(flipped)-10]++

	for name, c := range map[string]struct {
		sent []byte
		want verdict
	}{
		"whole":                 {request, ""},
		"cut short":             {request[:len(request)-20], ""},
		"another's bytes":       {mixed, wrongRequest},
		"another's bytes, cut":  {mixed[:len(mixed)-5], wrongRequest},
		"one byte changed":      {flipped, wrongRequest},
		"another's ID":          {bytes.Replace(request, []byte(s.nonce), []byte(other.nonce), 1), wrongRequest},
		"the rest of some body": {request[len(request)-100:], strayBytes},
	} {
		b := startBackend(t, 0, "", newTally())
		conn, err := net.Dial("tcp", b.addr)
		must(t, err)
		_, err = conn.Write(c.sent)
		must(t, err)
		_ = conn.(*net.TCPConn).CloseWrite() // The backend may have hung up.
		_, _ = io.Copy(io.Discard, conn)
		conn.Close()
		if found := b.tally.failed(); c.want == "" && len(found) > 0 || c.want != "" && b.tally.times(c.want) != 1 {
			t.Errorf("%s: found %q, want %q", name, found, c.want)
		}
	}
}

func TestFlatTellsLeaksFromNoise(t *testing.T) {
	for leak, want := range map[float64]bool{0: true, 1024: false} { // bytes for each request
		var looks []vitals
		for n := 0; n < 100_000; n += 500 {
			heap := 10 + float64(n%7)*5 + leak*float64(n/2)/mib
			looks = append(looks, vitals{heap: heap, resident: 30 + 2*heap})
		}
		if early, late := footprints(looks); flat(early, late, 100_000) != want {
			t.Errorf("with a leak of %v bytes, %v and then %v: flat is not %t", leak, early, late, want)
		}
	}
}

func TestUsualIgnoresOddLooks(t *testing.T) {
	var looks []holdings
	for _, n := range []int{26, 25, 23, 25, 28, 26, 25, 26} {
		looks = append(looks, holdings{goroutines: n, descriptors: make([]string, n-8)})
	}
	if h := usual(looks); h.goroutines != 25 || len(h.descriptors) != 17 {
		t.Errorf("got %v, want 25 goroutines and 17 descriptors", h)
	}
}
