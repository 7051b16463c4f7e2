package backends

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/draftgate/draftgate/router"
)

// staleWindow is how soon a connection that the server had already closed fails.
// A later failure came while the server worked on the request.
const staleWindow = 3 * time.Second

// ErrUnreachable marks a request that the backend never saw, because no
// connection could be made.
var ErrUnreachable = errors.New("cannot connect")

// A client makes HTTP requests to one server. It follows no redirect, and its
// errors never quote the URL, which may hold a secret.
type client struct {
	base          url.URL // without /v1, a trailing slash or a user
	authorization []string
	conns         *connPool
	reuse         func(*conn) // conns.put, bound once
}

func newClient(c Config) *client {
	cl := &client{base: *c.URL, conns: newConnPool(c.URL, c.ConnectTimeout)}
	cl.reuse = cl.conns.put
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
// Do returns. An error never holds a secret, and wraps ErrUnreachable if the
// request reached no server.
func (b *Backend) Do(ctx context.Context, method, path string, header http.Header, body []byte) (*http.Response, error) {
	resp, dead, err := b.client.do(ctx, method, path, header, body)
	if dead != nil {
		b.setState(router.Down, b.explain(dead).Error())
		b.probeSoon()
	}
	if err == nil && b.facts.Load().answersAnyPath {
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
	req := request{method: method, url: c.locate(path), header: header, body: body}
	if strings.ContainsFunc(req.url.RawQuery, func(r rune) bool { return r <= ' ' || r == 0x7f }) {
		return nil, nil, errors.New("the URL's query has a space or a control character; escape it")
	}
	if err := context.Cause(ctx); err != nil {
		return nil, nil, err
	}
	if idle := c.conns.take(); idle != nil {
		start := time.Now()
		resp, err = idle.roundTrip(ctx, &req, c.reuse)
		if err == nil || ctx.Err() != nil || time.Since(start) > staleWindow {
			return resp, nil, err
		}
	}
	fresh, dialErr := c.conns.dial(ctx)
	switch {
	case dialErr == nil:
		resp, err = fresh.roundTrip(ctx, &req, c.reuse)
		return resp, nil, err
	case ctx.Err() != nil:
		return nil, nil, context.Cause(ctx)
	}
	dead = fmt.Errorf("%w: %w", ErrUnreachable, dialErr)
	// A first try did reach it, and may be what killed it.
	return nil, dead, cmp.Or(err, dead)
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
