package backends

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const plainReply = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

// serveRaw answers every request with the same bytes, and counts its connections.
// It hangs up after a reply that says so.
func serveRaw(t *testing.T, reply string) (*Backend, *atomic.Int32) {
	t.Helper()
	var conns atomic.Int32
	s := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		c, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer c.Close()
		conns.Add(1)
		for requests := bufio.NewReader(c); ; {
			if _, err := io.WriteString(c, reply); err != nil || strings.Contains(reply, "Connection: close") {
				return
			}
			if r, err = http.ReadRequest(requests); err != nil {
				return
			}
			_, _ = io.Copy(io.Discard, r.Body)
		}
	}))
	return unprobed(t, configFor(t, "b", s.URL)), &conns
}

func TestConnectionIsReusedOnlyAfterACleanEnd(t *testing.T) {
	for name, tt := range map[string]struct {
		reply string
		conns int32
	}{
		"a length":       {plainReply, 1},
		"chunks":         {"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\nA: b\r\n\r\n", 1},
		"hints first":    {"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\n\r\n" + plainReply, 1},
		"ended by close": {"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nok", 3},
		"HTTP/1.0":       {strings.Replace(plainReply, "1.1", "1.0", 1), 3},
		"a second reply": {plainReply + strings.Replace(plainReply, "ok", "no", 1), 3},
	} {
		t.Run(name, func(t *testing.T) {
			b, conns := serveRaw(t, tt.reply)
			for range 3 {
				if got, err := post(t, b); got != "ok" || err != nil {
					t.Fatalf("got %q, %v", got, err)
				}
			}
			if conns.Load() != tt.conns {
				t.Errorf("three requests took %d connections, want %d", conns.Load(), tt.conns)
			}
		})
	}
}

func TestUnreadReplyIsNotTheNextOne(t *testing.T) {
	b, conns := serveRaw(t, plainReply)
	resp, err := b.Post(t.Context(), "/v1/completions", http.Header{}, nil)
	if err != nil {
		t.Fatal(err)
	}
	resp.Body.Close()
	if got, err := post(t, b); got != "ok" || conns.Load() != 2 {
		t.Errorf("got %q, %v on connection %d", got, err, conns.Load())
	}
}

func TestBadRepliesFailWithoutBeingQuoted(t *testing.T) {
	const chunked = "HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n"
	for reply, want := range map[string]error{
		"secret\r\n\r\n":                    errNotHTTP,
		"HTTP/1.1 200 OK\r\nsecret\r\n\r\n": errNotHTTP,
		chunked + "0\r\nsecret\r\n\r\n":     errNotHTTP,
		chunked + "9\r\nsecret":             io.ErrUnexpectedEOF,
		"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 9\r\n\r\nsecret": io.ErrUnexpectedEOF,
		"HTTP/1.1 200 OK\r\nA: " + strings.Repeat("a", 2*maxReplyHeader):          errLongHeader,
		strings.Repeat("HTTP/1.1 100 Continue\r\n\r\n", maxReplyHeader/10):        errLongHeader,
	} {
		b, _ := serveRaw(t, reply)
		if _, err := post(t, b); !errors.Is(err, want) {
			t.Errorf("%.80q gave %v, want %v", reply, err, want)
		}
	}
}

func TestRefusalBeforeTheBodyIsRead(t *testing.T) {
	s := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusRequestEntityTooLarge) }))
	resp, err := unprobed(t, configFor(t, "b", s.URL)).Post(t.Context(), "/v1/completions", http.Header{}, make([]byte, 32<<20))
	if err != nil || resp.StatusCode != http.StatusRequestEntityTooLarge {
		t.Fatalf("got %+v, %v", resp, err)
	}
	resp.Body.Close()
}

func TestRefusalFromAServerThatStopsReading(t *testing.T) {
	s := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		c, _, _ := http.NewResponseController(w).Hijack()
		defer c.Close()
		_, _ = io.WriteString(c, strings.Replace(plainReply, "200 OK", "413 Too Large", 1))
		<-t.Context().Done()
	}))
	b := unprobed(t, configFor(t, "b", s.URL))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	resp, err := b.Post(ctx, "/v1/completions", http.Header{}, make([]byte, 32<<20))
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if body, err := io.ReadAll(resp.Body); resp.StatusCode != http.StatusRequestEntityTooLarge || string(body) != "ok" || ctx.Err() != nil {
		t.Errorf("got %d, %q, %v (%v)", resp.StatusCode, body, err, ctx.Err())
	}
	if b.client.conns.pop() != nil {
		t.Error("a connection with half a request on it was kept")
	}
}

func TestEndOfContextInterruptsWithItsCause(t *testing.T) {
	for _, stage := range []string{"header", "body"} {
		ctx, cancel := context.WithCancelCause(t.Context())
		cause, left := errors.New("enough"), make(chan struct{})
		s := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if stage == "header" {
				cancel(cause)
			} else {
				_ = http.NewResponseController(w).Flush()
			}
			<-r.Context().Done()
			close(left)
		}))
		resp, err := unprobed(t, configFor(t, "b", s.URL)).Post(ctx, "/v1/completions", http.Header{}, nil)
		if err == nil {
			cancel(cause)
			_, err = io.ReadAll(resp.Body)
		}
		if !errors.Is(err, cause) {
			t.Errorf("waiting for the %s gave %v", stage, err)
		}
		<-left
		cancel(nil)
	}
}

func TestRequestCannotBeSplit(t *testing.T) {
	s := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Header.Get("X-Extra"))
	}))
	c := configFor(t, "b", s.URL)
	c.APIKey = "k\r\nX-Extra: smuggled"
	b := unprobed(t, c)
	if got, err := post(t, b); got != "" || err != nil {
		t.Errorf("the server saw the header %q (%v)", got, err)
	}
	if _, err := b.Do(t.Context(), http.MethodGet, "/a?b HTTP/1.1\r\nX-Extra: smuggled", http.Header{}, nil); err == nil {
		t.Error("a query with a line break was sent")
	}
}

func TestTLS(t *testing.T) {
	s := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, r.RemoteAddr)
	}))
	t.Cleanup(s.Close)
	b := unprobed(t, configFor(t, "b", s.URL))
	if _, err := post(t, b); !errors.Is(err, ErrUnreachable) || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("an unknown certificate gave %v", err)
	}

	b.client.conns.tls.RootCAs = s.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
	first, err := post(t, b)
	if second, _ := post(t, b); err != nil || second != first {
		t.Errorf("two requests came from %q and %q (%v)", first, second, err)
	}

	plain := serve(t, http.NotFoundHandler())
	_, err = post(t, unprobed(t, configFor(t, "b", strings.Replace(plain.URL, "http", "https", 1))))
	if err == nil || !strings.Contains(err.Error(), "use http://") {
		t.Errorf("a server without TLS gave %v", err)
	}
}

// A batch passes on all that was written to it when it is next read.
type batch struct {
	net.Conn
	pending []byte
}

func (b *batch) Write(p []byte) (int, error) {
	b.pending = append(b.pending, p...)
	return len(p), nil
}

func (b *batch) Read(p []byte) (int, error) {
	if _, err := b.Conn.Write(b.pending); err != nil {
		return 0, err
	}
	b.pending = nil
	return b.Conn.Read(p)
}

type batchListener struct{ net.Listener }

func (l batchListener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	return &batch{Conn: c}, err
}

func TestSecondReplyThatTLSHasReadAheadIsNotTheNextOne(t *testing.T) {
	s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		c, _, _ := http.NewResponseController(w).Hijack()
		defer c.Close()
		_, _ = io.WriteString(c, plainReply) // two records, in one segment
		_, _ = io.WriteString(c, strings.Replace(plainReply, "ok", "no", 1))
		_, _ = io.Copy(io.Discard, c)
	}))
	s.Listener = batchListener{s.Listener}
	s.StartTLS()
	t.Cleanup(s.Close)
	b := unprobed(t, configFor(t, "b", s.URL))
	b.client.conns.tls.RootCAs = s.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
	for range 3 {
		if got, err := post(t, b); got != "ok" || err != nil {
			t.Fatalf("got %q, %v", got, err)
		}
	}
}

func TestIdleConnectionsExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pool connPool
		start := time.Now()
		var far [2]net.Conn
		for i := range far {
			var near net.Conn
			near, far[i] = net.Pipe()
			pool.put(newConn(near, near))
			time.Sleep(time.Second)
		}
		for i, c := range far {
			_, err := c.Read(make([]byte, 1))
			if want := idleConnTimeout + time.Duration(i)*time.Second; !errors.Is(err, io.EOF) || time.Since(start) != want {
				t.Errorf("connection %d ended with %v after %v, want %v", i, err, time.Since(start), want)
			}
		}
	})
}
