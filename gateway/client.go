package gateway

import (
	"cmp"
	"net/http"
	"slices"
	"time"
)

const (
	// defaultStall bounds a write to the client when the idle limit is off.
	defaultStall = 5 * time.Minute
	// writePiece is how much a client has to read to count as making progress.
	writePiece = 64 << 10
	// lastWords is the time past the total deadline in which to say so.
	lastWords = time.Second
)

// A clientWriter gives up on a client that stops reading, which would otherwise
// hold its slot for ever.
type clientWriter struct {
	http.ResponseWriter
	control *http.ResponseController
	stall   time.Duration
	latest  time.Time // zero without a total deadline
	renewAt time.Time
	status  int       // zero until the header is sent
	wrote   time.Time // the last write, or else the request's arrival
}

func newClientWriter(w http.ResponseWriter, t Timeouts, arrived time.Time) clientWriter {
	c := clientWriter{ResponseWriter: w, control: http.NewResponseController(w), stall: cmp.Or(t.Idle, defaultStall), wrote: arrived}
	if t.Total > 0 {
		c.latest = arrived.Add(t.Total + lastWords)
	}
	return c
}

func (c *clientWriter) WriteHeader(status int) {
	c.status = status
	c.ResponseWriter.WriteHeader(status)
}

// committed reports whether the header has been sent.
func (c *clientWriter) committed() bool { return c.status != 0 }

func (c *clientWriter) write(now time.Time, p []byte) error {
	c.wrote = now
	for piece := range slices.Chunk(p, writePiece) {
		if len(p) > writePiece {
			now = time.Now()
		}
		c.extend(now)
		if _, err := c.Write(piece); err != nil {
			return err
		}
	}
	return nil
}

// writeNow writes p and flushes it.
func (c *clientWriter) writeNow(now time.Time, p []byte) error {
	if err := c.write(now, p); err != nil {
		return err
	}
	return c.control.Flush()
}

// extend keeps the write deadline at least the stall limit away. It overshoots
// a little, so that most writes don't have to move it.
func (c *clientWriter) extend(now time.Time) {
	if now.Before(c.renewAt) {
		return
	}
	c.renewAt = now.Add(c.stall / 8)
	deadline := c.renewAt.Add(c.stall)
	if !c.latest.IsZero() && c.latest.Before(deadline) {
		deadline = c.latest
	}
	_ = c.control.SetWriteDeadline(deadline) // A writer without deadlines is no socket.
}
