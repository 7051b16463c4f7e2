package backends

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/draftgate/draftgate/router"
)

const (
	// localLimitPatience is how long a request waits for a descriptor or a port. It
	// outlasts idleConnTimeout, after which other backends' idle connections free theirs.
	localLimitPatience = idleConnTimeout + time.Second
	localLimitRetry    = 100 * time.Millisecond
	localLimitLogEvery = time.Minute
)

// Header values that every request shares. Nothing appends to them.
var (
	ownUserAgent  = []string{"draftgate"}
	noCompression = []string{"identity"}
)

// A client makes HTTP requests to one server. It calls a Transport directly, since an
// http.Client would follow redirects, and its errors quote the URL, which may hold a secret.
type client struct {
	base          url.URL // without /v1, a trailing slash or a user
	authorization []string
	conns         *connector
	tlsCheck      tlsCheck
	limitLoggedAt atomic.Int64 // when ErrLocalLimit was last logged, in Unix nanoseconds
}

func newClient(c Config) *client {
	cl := &client{base: *c.URL, conns: newConnector(c)}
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

func (c *client) closeIdle() { c.conns.closeIdle() }

// Post is Do with the method POST. See also Inquire.
func (b *Backend) Post(ctx context.Context, path string, header http.Header, body []byte) (resp *http.Response, err error) {
	b.trouble.awaited.Add(1)
	defer func() {
		b.trouble.awaited.Add(-1)
		b.trouble.noteAnswer(ctx, resp, err)
	}()
	resp, err = b.Do(ctx, http.MethodPost, path, header, body)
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
// may follow, with header and the backend's credentials. The body isn't kept once it
// has been written, but must not be changed, as a reply can come before that. The
// reply's body is never compressed. An error never holds a secret. If the request
// reached no server, it wraps ErrUnreachable or ErrLocalLimit.
func (b *Backend) Do(ctx context.Context, method, path string, header http.Header, body []byte) (*http.Response, error) {
	resp, dead, err := b.client.do(ctx, method, path, header, body)
	for waited := time.Duration(0); errors.Is(err, ErrLocalLimit) && waited < localLimitPatience; waited += localLimitRetry {
		b.logLocalLimit(err)
		select {
		case <-time.After(localLimitRetry):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		resp, dead, err = b.client.do(ctx, method, path, header, body)
	}
	if dead != nil {
		b.setState(router.Down, b.explain(dead).Error())
		b.probeSoon()
	}
	if err == nil && b.facts.Load().answersAnyPath {
		markMissingRoute(resp)
	}
	return resp, b.explain(err)
}

func (b *Backend) logLocalLimit(err error) {
	now, last := time.Now().UnixNano(), b.client.limitLoggedAt.Load()
	if time.Duration(now-last) >= localLimitLogEvery && b.client.limitLoggedAt.CompareAndSwap(last, now) {
		b.log.Warn("requests are waiting for a connection, through no fault of the backend", "cause", err)
	}
}

// explain names the limit behind a failure to connect in time.
func (b *Backend) explain(err error) error {
	timeout, ok := errors.AsType[net.Error](err)
	if !ok || !timeout.Timeout() || !errors.Is(err, ErrUnreachable) {
		return err
	}
	err = fmt.Errorf("%w within timeouts.connect (%s): %w", ErrUnreachable, b.config.ConnectTimeout, timeout)
	if _, dialing := errors.AsType[*net.OpError](timeout); !dialing {
		// llama-server takes a handshake for the start of a request, and waits for the rest.
		return fmt.Errorf("%w; if the server doesn't speak TLS, use http://", err)
	}
	return err
}

// do makes a request, and repeats it on a new connection if the one it was
// given had gone stale. dead is set if the server takes no connections.
func (c *client) do(ctx context.Context, method, path string, header http.Header, body []byte) (resp *http.Response, dead, err error) {
	header = c.complete(header)
	trip := &roundTrip{url: c.locate(path)}
	if strings.ContainsFunc(trip.url.RawQuery, func(r rune) bool { return r <= ' ' || r == 0x7f }) {
		return nil, nil, errors.New("the URL's query has a space or a control character; escape it")
	}
	resp, err = trip.send(ctx, c.conns.pooled(), method, header, body)
	var dropped error // how the first of two tries ended
	if err != nil && ctx.Err() == nil && trip.metStaleConnection() {
		dropped, trip = withoutQuotes(err), &roundTrip{url: trip.url}
		resp, err = trip.send(ctx, c.conns.unpooled(), method, header, body)
	}

	switch {
	case err != nil && ctx.Err() != nil:
		return nil, nil, context.Cause(ctx)
	case err != nil && trip.dialFailed():
		if err = connectFailure(err); errors.Is(err, ErrLocalLimit) {
			return nil, nil, err
		}
		// A first try did reach the server, and may be what killed it.
		return nil, err, cmp.Or(dropped, err)
	case c.mayExpectTLS(method, resp) && c.tlsCheck.expectsTLS(ctx, c.conns, &c.base):
		if resp != nil {
			resp.Body.Close()
		}
		return nil, errExpectsTLS, errExpectsTLS
	case err != nil:
		return nil, nil, withoutQuotes(err)
	}
	wrapBody(ctx, resp)
	return resp, nil, nil
}

// mayExpectTLS reports whether a request ended as plain HTTP to a TLS port does. A
// POST doesn't count, since it can fail that way by its client's mistake.
func (c *client) mayExpectTLS(method string, resp *http.Response) bool {
	return method == http.MethodGet && c.base.Scheme == "http" && (resp == nil || resp.StatusCode == http.StatusBadRequest)
}

// complete returns a copy of header with what every request carries. The Transport
// may still read a header after it has returned, so the caller's is left alone.
func (c *client) complete(header http.Header) http.Header {
	full := make(http.Header, len(header)+3)
	full["User-Agent"], full["Accept-Encoding"] = ownUserAgent, noCompression
	maps.Copy(full, header)
	if c.authorization != nil {
		full["Authorization"] = c.authorization
	}
	return full
}

// locate returns the URL of an unescaped path, which a query may follow.
func (c *client) locate(path string) url.URL {
	u := c.base
	path, query, ok := strings.Cut(path, "?")
	if ok {
		u.RawQuery = strings.TrimPrefix(u.RawQuery+"&"+query, "&")
	}
	u.Path += path
	if u.RawPath != "" {
		u.RawPath += path
	}
	return u
}
