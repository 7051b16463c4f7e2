package backends

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	// idleConnTimeout is under the 5 s after which llama-server and uvicorn hang up.
	idleConnTimeout = 4 * time.Second
	// maxIdleConns is high enough for a burst's connections to serve the next burst.
	maxIdleConns   = 4096
	maxReplyHeader = 256 << 10
	// poolLifetime is how long connections are reused. A host name is looked up only
	// for a new connection, so under steady traffic this is what makes requests
	// follow a name that has moved.
	poolLifetime = 30 * time.Second
)

// A connector makes the connections to one server, and keeps a pool of them.
type connector struct {
	tls     *tls.Config   // nil for the defaults
	timeout time.Duration // for connecting, and again for the TLS handshake; zero is none
	dial    func(ctx context.Context, network, address string) (net.Conn, error)
	now     func() time.Time

	mu      sync.Mutex
	pool    *http.Transport // nil until the first request
	expires time.Time
}

func newConnector(c Config) *connector {
	dialer := &net.Dialer{Timeout: c.ConnectTimeout}
	return &connector{tls: c.TLS, timeout: c.ConnectTimeout, dial: dialer.DialContext, now: time.Now}
}

// pooled returns a transport that reuses its connections. A Transport can't limit
// a connection's age, so the whole of it is replaced. Requests that run on the old
// one finish there.
func (c *connector) pooled() *http.Transport {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now := c.now(); !now.Before(c.expires) {
		if c.pool != nil {
			go c.pool.CloseIdleConnections() // Closing a TLS connection can block.
		}
		c.pool, c.expires = c.newTransport(), now.Add(poolLifetime)
	}
	return c.pool
}

// unpooled returns a transport that makes a new connection for each request.
func (c *connector) unpooled() *http.Transport {
	t := c.newTransport()
	t.DisableKeepAlives = true
	return t
}

// newTransport leaves Proxy nil on purpose. The proxy variables are set for the way
// out to the internet, and would send prompts for a local GPU there too.
func (c *connector) newTransport() *http.Transport {
	return &http.Transport{
		DialContext:            c.connect,
		TLSClientConfig:        c.tls.Clone(), // The Transport adds its protocols to it.
		TLSHandshakeTimeout:    c.timeout,
		ForceAttemptHTTP2:      true,
		MaxIdleConnsPerHost:    maxIdleConns,
		IdleConnTimeout:        idleConnTimeout,
		MaxResponseHeaderBytes: maxReplyHeader,
		DisableCompression:     true, // A compressor would hold a stream's events back.
	}
}

func (c *connector) closeIdle() {
	c.mu.Lock()
	pool := c.pool
	c.mu.Unlock()
	if pool != nil {
		pool.CloseIdleConnections()
	}
}

func (c *connector) connect(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := c.dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return wholeBodyConn{conn}, nil
}

// A wholeBodyConn sends a request's body in one write. A TCPConn would allocate a
// buffer for each request, and copy the body through it 32 KiB at a time.
type wholeBodyConn struct{ net.Conn }

// ReadFrom is called with the body behind a limit, which is the body's own length.
// Without the limit, io.Copy lets the body write itself.
func (c wholeBodyConn) ReadFrom(body io.Reader) (int64, error) {
	if limited, ok := body.(*io.LimitedReader); ok {
		body = limited.R
	}
	return io.Copy(c.Conn, body)
}
