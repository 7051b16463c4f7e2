//go:build linux

package chaos

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/draftgate/draftgate/e2e/harness"
)

// A client keeps one connection to a gateway for as long as it may. Unlike
// net/http's, it hides nothing: it never repeats a request, and bytes left over
// from one reply spoil the next.
type client struct {
	addr  string
	tally *tally
	conn  *net.TCPConn // nil between connections
	in    *bufio.Reader
}

// play sends a request, and counts how it ended.
func (c *client) play(s script) {
	got, reusable := c.exchange(s)
	if !reusable {
		c.hangUp()
	}
	c.tally.record(s, got)
	if got.status == http.StatusServiceUnavailable || got.status == http.StatusTooManyRequests {
		time.Sleep(100 * time.Millisecond) // As an SDK would. Else an outage would use up the run.
	}
}

func (c *client) hangUp() {
	if c.conn != nil {
		c.conn.Close()
		c.conn = nil
	}
}

func (c *client) exchange(s script) (got received, reusable bool) {
	if s.habit == stopsReading {
		c.hangUp() // A used connection's buffer may have grown enough for the whole reply.
	}
	if c.conn == nil {
		conn, err := net.Dial("tcp", c.addr)
		if err != nil {
			return received{err: err}, false
		}
		c.conn, c.in = conn.(*net.TCPConn), bufio.NewReader(conn)
	}
	_ = c.conn.SetDeadline(time.Now().Add(harness.Patience))
	r := dice(s.index, -1)
	leave := func() (received, bool) {
		_ = c.conn.SetLinger(pick(r, 0, -1)) // With a reset, or without.
		got.err = errLeft
		return got, false
	}
	var released <-chan struct{}
	if s.habit == stopsReading {
		released = c.tally.await(s.nonce)
	}

	request := s.request()
	if s.habit == leavesBody {
		request = request[:r.IntN(len(request))]
	}
	if _, got.err = c.conn.Write(request); got.err != nil {
		return got, false
	}
	if s.habit == leavesBody || s.habit == leavesEarly {
		time.Sleep(time.Duration(r.IntN(20_000)) * time.Microsecond)
		return leave()
	}
	resp, err := http.ReadResponse(c.in, nil)
	if err != nil {
		return received{err: err}, false
	}
	got.status, got.header = resp.StatusCode, resp.Header

	var body bytes.Buffer
	for n := 0; got.err == nil && s.habit != reads; n++ {
		_, got.err = io.CopyN(&body, resp.Body, int64(1+r.IntN(300)))
		got.body = body.Bytes()
		if s.habit == leavesReply && got.err == nil && r.IntN(3) == 0 {
			return leave()
		}
		if s.habit == readsSlowly {
			time.Sleep(10 * time.Millisecond)
		}
		if s.habit == stopsReading && bytes.Contains(got.body, []byte(s.nonce+"/0")) {
			// The gateway must free the backend with no help from the client.
			select {
			case <-released:
			case <-time.After(harness.Patience):
				got.err = os.ErrDeadlineExceeded
			}
			break
		}
		if n == 30 {
			break
		}
	}
	if got.err == nil {
		_, got.err = body.ReadFrom(resp.Body)
	}
	if errors.Is(got.err, io.EOF) {
		got.err = nil
	}
	got.body = body.Bytes()
	// The gateway may have given up on a stalled client just as it read on.
	return got, got.err == nil && !resp.Close && s.habit != stopsReading
}

// request returns the request as it goes on the wire.
func (s script) request() []byte {
	out := fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: gateway\r\nAuthorization: Bearer %s\r\nX-Request-Id: %s\r\n", s.route, apiKey, s.nonce)
	if !s.undeclared {
		return append(fmt.Appendf(out, "Content-Length: %d\r\n\r\n", s.size), s.body()...)
	}
	out = append(out, "Transfer-Encoding: chunked\r\n\r\n"...)
	for piece := range slices.Chunk(s.body(), 3000) {
		out = fmt.Appendf(out, "%x\r\n%s\r\n", len(piece), piece)
	}
	return append(out, "0\r\n\r\n"...)
}
