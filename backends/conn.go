package backends

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"sync"
	"time"
)

const (
	// readBufferSize holds a reply's header, or several events. Every open stream
	// has one, and long reads go around it.
	readBufferSize = 2 << 10
	maxReplyHeader = 256 << 10
	// A body up to maxInlineBody is copied behind its header, to go out in one
	// write under TLS too.
	maxInlineBody = 8 << 10
	// A body up to maxBufferedBody fits the sockets' buffers, so that it can be
	// written whether or not the server reads.
	maxBufferedBody = 128 << 10
)

var (
	errLongHeader = errors.New("the reply's header is too long")
	// net/http's own error quotes what came, which may be a model's text.
	errNotHTTP = errors.New("the reply is not valid HTTP")
)

// A conn is an HTTP/1.1 connection that works on its caller's goroutine. It
// stands in for http.Transport, whose two goroutines for each connection cost a
// fifth of a request's time and a third of a stream's memory, and which may read
// a request's body after it has returned.
type conn struct {
	net.Conn
	socket  net.Conn // under any TLS
	reader  *bufio.Reader
	allowed int64 // bytes that may yet be read
	readErr error // the first

	idleSince time.Time
}

func newConn(nc, socket net.Conn) *conn {
	c := &conn{Conn: nc, socket: socket}
	c.reader = bufio.NewReaderSize(c, readBufferSize)
	return c
}

func (c *conn) Read(p []byte) (int, error) {
	if c.readErr == nil && c.allowed <= 0 {
		c.readErr = errLongHeader
	}
	if c.readErr != nil {
		return 0, c.readErr
	}
	var n int
	n, c.readErr = c.Conn.Read(p)
	c.allowed -= int64(n)
	return n, c.readErr
}

// Close skips TLS's farewell, which can block. HTTP marks its own ends.
func (c *conn) Close() error { return c.socket.Close() }

// longAgo is a deadline that has passed.
var longAgo = time.Unix(1, 0)

// clean reports whether an idle connection is still open, with nothing to read.
// It may spoil one that isn't.
func (c *conn) clean() bool {
	if c.Conn != c.socket { // TLS holds what it has read ahead.
		_ = c.SetReadDeadline(longAgo)
		n, err := c.Conn.Read(make([]byte, 1))
		if n > 0 || !errors.Is(err, os.ErrDeadlineExceeded) {
			return false
		}
		_ = c.SetReadDeadline(time.Time{})
	}
	return quiet(c.socket)
}

// A request is what a conn sends.
type request struct {
	method string
	url    url.URL
	header http.Header
	body   []byte
}

// roundTrip sends a request and reads the header of its reply. The connection is
// closed when ctx ends, and handed to reuse if the reply leaves it fit for another.
func (c *conn) roundTrip(ctx context.Context, req *request, reuse func(*conn)) (*http.Response, error) {
	stop := context.AfterFunc(ctx, func() { _ = c.Close() })
	resp, sent, err := c.send(req)
	if err != nil {
		stop()
		_ = c.Close()
		if cause := context.Cause(ctx); cause != nil {
			return nil, cause
		}
		return nil, err
	}
	if resp.Close || !sent || resp.StatusCode == http.StatusSwitchingProtocols {
		reuse = nil
	}
	resp.Body = &replyBody{ctx: ctx, body: resp.Body, conn: c, stop: stop, reuse: reuse}
	return resp, nil
}

// send also reports whether the whole request went out: a server may refuse one
// before it has read it all, and then hang up or just stop reading.
func (c *conn) send(req *request) (resp *http.Response, sent bool, err error) {
	if len(req.body) <= maxBufferedBody {
		sent = c.write(req) == nil
		resp, err = c.readHeader()
		return resp, sent, err
	}
	written := make(chan bool)
	go func(req request) { written <- c.write(&req) == nil }(*req)
	if resp, err = c.readHeader(); err != nil || resp.StatusCode/100 != 2 {
		_ = c.SetWriteDeadline(longAgo)
	}
	sent = <-written
	_ = c.SetWriteDeadline(time.Time{})
	return resp, sent, err
}

var heads = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (c *conn) write(req *request) error {
	head := heads.Get().(*bytes.Buffer)
	defer heads.Put(head)
	head.Reset()
	for _, s := range [...]string{req.method, " ", req.url.RequestURI(), " HTTP/1.1\r\nHost: ", req.url.Host, "\r\n"} {
		head.WriteString(s)
	}
	if len(req.body) > 0 || req.method == http.MethodPost {
		head.WriteString("Content-Length: ")
		head.Write(strconv.AppendInt(head.AvailableBuffer(), int64(len(req.body)), 10))
		head.WriteString("\r\n")
	}
	if req.header["User-Agent"] == nil {
		head.WriteString("User-Agent: draftgate\r\n") // Some hosts' firewalls refuse a request with none.
	}
	_ = req.header.Write(head) // It leaves no line break in a value.
	head.WriteString("\r\n")

	if len(req.body) > maxInlineBody {
		_, err := (&net.Buffers{head.Bytes(), req.body}).WriteTo(c.Conn)
		return err
	}
	head.Write(req.body)
	_, err := c.Write(head.Bytes())
	return err
}

// readHeader passes over informational replies, such as 100 Continue.
func (c *conn) readHeader() (*http.Response, error) {
	c.allowed = maxReplyHeader
	for {
		resp, err := http.ReadResponse(c.reader, nil)
		switch {
		case err != nil && c.readErr != nil:
			return nil, c.readErr
		case err != nil:
			return nil, errNotHTTP
		case resp.StatusCode/100 != 1 || resp.StatusCode == http.StatusSwitchingProtocols:
			c.allowed = math.MaxInt64
			return resp, nil
		}
	}
}

// A replyBody holds its connection until its end is read, or it is closed. Only
// its context may interrupt a Read.
type replyBody struct {
	ctx   context.Context
	body  io.Reader // never closed, which would read it to its end
	conn  *conn
	stop  func() bool
	reuse func(*conn) // nil if the connection can't serve again
	err   error       // set once the connection is given up
}

func (b *replyBody) Read(p []byte) (int, error) {
	if b.err != nil {
		return 0, b.err
	}
	n, err := b.body.Read(p)
	switch {
	case err == nil:
		return n, nil
	case errors.Is(err, io.EOF):
	case b.ctx.Err() != nil:
		err = context.Cause(b.ctx)
	case b.conn.readErr == nil:
		err = errNotHTTP
	}
	b.end(err)
	return n, err
}

func (b *replyBody) Close() error {
	if b.err == nil {
		b.end(http.ErrBodyReadAfterClose)
	}
	return nil
}

func (b *replyBody) end(err error) {
	b.err = err
	c := b.conn
	// Bytes past the end would pass for the start of the next reply.
	if b.stop() && errors.Is(err, io.EOF) && b.reuse != nil && c.readErr == nil && c.reader.Buffered() == 0 {
		b.reuse(c)
		return
	}
	_ = c.Close()
}
