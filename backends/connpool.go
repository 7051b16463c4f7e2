package backends

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/url"
	"slices"
	"sync"
	"time"
)

const (
	// idleConnTimeout is under the 5 s after which llama-server and uvicorn hang up.
	idleConnTimeout = 4 * time.Second
	// maxIdleConns is high enough for a burst's connections to serve the next.
	maxIdleConns = 4096
)

// A connPool makes connections to one server, and keeps the idle ones. It ignores
// the proxy variables: they are set for the way out to the internet, and would
// send prompts for a local GPU there too.
type connPool struct {
	addr    string
	tls     *tls.Config   // nil for plain HTTP
	timeout time.Duration // for connecting; zero is none

	mu       sync.Mutex
	idle     []*conn // the longest idle first
	sweeping bool    // a call to sweep is due
}

func newConnPool(u *url.URL, timeout time.Duration) *connPool {
	p, port := &connPool{timeout: timeout}, "80"
	if u.Scheme == "https" {
		p.tls, port = &tls.Config{ServerName: u.Hostname(), MinVersion: tls.VersionTLS12}, "443"
	}
	if u.Port() != "" {
		port = u.Port()
	}
	p.addr = net.JoinHostPort(u.Hostname(), port)
	return p
}

func (p *connPool) dial(ctx context.Context) (*conn, error) {
	dialer := &net.Dialer{Timeout: p.timeout}
	if p.tls == nil {
		socket, err := dialer.DialContext(ctx, "tcp", p.addr)
		if err != nil {
			return nil, err
		}
		return newConn(socket, socket), nil
	}
	secure, err := (&tls.Dialer{NetDialer: dialer, Config: p.tls}).DialContext(ctx, "tcp", p.addr)
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return nil, errors.New("the server doesn't speak TLS; use http://")
	}
	if err != nil {
		return nil, err
	}
	return newConn(secure, secure.(*tls.Conn).NetConn()), nil
}

// take returns the connection that was used last, or nil if none is fit.
func (p *connPool) take() *conn {
	for {
		c := p.pop()
		if c == nil || c.clean() {
			return c
		}
		_ = c.Close()
	}
}

func (p *connPool) pop() *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle) - 1
	if last < 0 {
		return nil
	}
	c := p.idle[last]
	p.idle = slices.Delete(p.idle, last, last+1)
	return c
}

func (p *connPool) put(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == maxIdleConns {
		_ = c.Close()
		return
	}
	c.idleSince = time.Now()
	p.idle = append(p.idle, c)
	if !p.sweeping {
		p.sweeping = true
		time.AfterFunc(idleConnTimeout, p.sweep)
	}
}

// sweep closes the connections that have been idle too long.
func (p *connPool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	expired := 0
	for expired < len(p.idle) && time.Since(p.idle[expired].idleSince) >= idleConnTimeout {
		_ = p.idle[expired].Close()
		expired++
	}
	p.idle = slices.Delete(p.idle, 0, expired)
	if p.sweeping = len(p.idle) > 0; p.sweeping {
		time.AfterFunc(idleConnTimeout-time.Since(p.idle[0].idleSince), p.sweep)
	}
}

func (p *connPool) closeIdle() {
	for c := p.pop(); c != nil; c = p.pop() {
		_ = c.Close()
	}
}
