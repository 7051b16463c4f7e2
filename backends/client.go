package backends

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/draftgate/draftgate/router"
)

const (
	// idleConnTimeout is under the 5 s after which llama-server and uvicorn hang up.
	idleConnTimeout = 4 * time.Second
	// staleWindow is how soon a connection that the server had already closed
	// fails. A later failure came while the server worked on the request.
	staleWindow = 3 * time.Second
	// maxIdleConns is high enough for a burst's connections to serve the next.
	maxIdleConns = 4096
)

// ErrUnreachable marks a request that the backend never saw, because no
// connection could be made.
var ErrUnreachable = errors.New("cannot connect")

// A client makes HTTP requests to one server. It uses transports directly: an
// http.Client would follow redirects, and quote the secret URL in its errors.
type client struct {
	base          url.URL // without /v1, a trailing slash or a user
	authorization []string
	pooled        *http.Transport
	fresh         *http.Transport // never reuses a connection
}

func newClient(c Config) *client {
	cl := &client{base: *c.URL, pooled: newTransport(c.ConnectTimeout), fresh: newTransport(c.ConnectTimeout)}
	cl.fresh.DisableKeepAlives = true
	cl.base.User, cl.base.Fragment = nil, ""
	cl.base.Path, cl.base.RawPath = trimVersion(cl.base.Path), trimVersion(cl.base.RawPath)
	if len(c.Presets) > 0 {
		// Or a request for a preset that has just been left would load it again.
		cl.base.RawQuery = strings.TrimPrefix(cl.base.RawQuery+"&autoload=false", "&")
	}
	if c.APIKey != "" {
		cl.authorization = []string{"Bearer " + c.APIKey}
	} else if user := c.URL.User; user != nil {
		password, _ := user.Password()
		cl.authorization = []string{"Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password))}
	}
	return cl
}

func trimVersion(path string) string {
	return strings.TrimSuffix(strings.TrimRight(path, "/"), "/v1")
}

// newTransport ignores the proxy variables: they are set for the way out to
// the internet, and would send prompts for a local GPU there too.
func newTransport(connect time.Duration) *http.Transport {
	dialer := &net.Dialer{Timeout: connect}
	return &http.Transport{
		DialContext:         dialer.DialContext,
		TLSHandshakeTimeout: connect,
		MaxIdleConnsPerHost: maxIdleConns,
		IdleConnTimeout:     idleConnTimeout,
		// A compressor would hold events back.
		DisableCompression:     true,
		MaxResponseHeaderBytes: 256 << 10,
	}
}

func (c *client) closeIdle() { c.pooled.CloseIdleConnections() }

// Post is Do with the method POST. See also Inquire.
func (b *Backend) Post(ctx context.Context, path string, header http.Header, body []byte) (*http.Response, error) {
	resp, err := b.Do(ctx, http.MethodPost, path, header, body)
	if err != nil {
		return nil, err
	}
	plain, refused := retract(ctx, resp)
	if refused == 0 {
		return resp, nil
	}
	resp, err = b.Do(ctx, http.MethodPost, path, header, plain)
	// An error may merely have quoted the request. Only success shows the cause.
	if err == nil && resp.StatusCode == http.StatusOK && b.refused.Or(uint32(refused))&uint32(refused) != uint32(refused) {
		b.log.Warn("the backend refuses a field that asks for its draft counts, which is now left out")
	}
	return resp, err
}

// Do sends a request to an unescaped path such as /v1/completions, which a query
// may follow, adding the backend's credentials to header. The body isn't kept once
// it is written. An error never holds a secret, and wraps ErrUnreachable if the
// request reached no server.
func (b *Backend) Do(ctx context.Context, method, path string, header http.Header, body []byte) (*http.Response, error) {
	resp, dead, err := b.client.do(ctx, method, path, header, body)
	if dead != nil {
		b.setState(router.Down, b.explain(dead).Error())
		b.probeSoon()
	}
	if err == nil && b.facts.Load().engine == engineLMStudio {
		markMissingRoute(resp)
	}
	return resp, b.explain(err)
}

// explain names the limit behind a failure to connect in time.
func (b *Backend) explain(err error) error {
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() && errors.Is(err, ErrUnreachable) {
		return fmt.Errorf("%w within timeouts.connect (%s): %w", ErrUnreachable, b.config.ConnectTimeout, timeout)
	}
	return err
}

// do makes a request, and repeats it on a new connection if the one it was
// given had gone stale. dead is set if the server takes no connections.
func (c *client) do(ctx context.Context, method, path string, header http.Header, body []byte) (resp *http.Response, dead, err error) {
	if c.authorization != nil {
		header["Authorization"] = c.authorization
	}
	start := time.Now()
	resp, reused, err := c.roundTrip(ctx, c.pooled, method, path, header, body)
	if errors.Is(err, ErrUnreachable) {
		return nil, err, err
	}
	if err == nil || !reused || ctx.Err() != nil || time.Since(start) > staleWindow {
		return resp, nil, err
	}
	resp, _, again := c.roundTrip(ctx, c.fresh, method, path, header, body)
	if errors.Is(again, ErrUnreachable) {
		// The first try did reach it, and may be what killed it.
		return nil, again, err
	}
	return resp, nil, again
}

func (c *client) roundTrip(ctx context.Context, t *http.Transport, method, path string, header http.Header, body []byte) (resp *http.Response, reused bool, err error) {
	var call struct {
		url               url.URL
		body              bytes.Reader
		trace             httptrace.ClientTrace
		connected, reused atomic.Bool
	}
	call.url = c.base
	path, query, ok := strings.Cut(path, "?")
	if ok {
		call.url.RawQuery = strings.TrimPrefix(call.url.RawQuery+"&"+query, "&")
	}
	call.url.Path += path
	if call.url.RawPath != "" {
		call.url.RawPath += path
	}
	call.trace.GotConn = func(info httptrace.GotConnInfo) {
		call.connected.Store(true)
		call.reused.Store(info.Reused)
	}
	req := http.Request{Method: method, URL: &call.url, Header: header}
	if len(body) > 0 {
		call.body.Reset(body)
		req.Body, req.ContentLength = io.NopCloser(&call.body), int64(len(body))
		// The transport keeps the request for as long as the reply streams.
		call.trace.WroteRequest = func(httptrace.WroteRequestInfo) { call.body.Reset(nil) }
	}
	resp, err = t.RoundTrip(req.WithContext(httptrace.WithClientTrace(ctx, &call.trace)))
	if err != nil && !call.connected.Load() && ctx.Err() == nil {
		if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
			err = errors.New("the server doesn't speak TLS; use http://")
		}
		err = fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	return resp, call.reused.Load(), err
}
