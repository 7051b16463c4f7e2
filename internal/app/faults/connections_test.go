package faults

import (
	"compress/gzip"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/draftgate/draftgate/internal/certs/certstest"
	"github.com/draftgate/draftgate/router"
)

// inFrontOf returns a proxy for a backend, to which a test adds its own habits.
func inFrontOf(t *testing.T, backend string) *httputil.ReverseProxy {
	t.Helper()
	target, err := url.Parse(backend)
	noError(t, err)
	transport := &http.Transport{}
	t.Cleanup(transport.CloseIdleConnections)
	return &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport: transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
	}
}

// serveFront serves a handler, over TLS unless secure is nil.
func serveFront(t *testing.T, secure *tls.Config, h http.Handler) (address string) {
	t.Helper()
	s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Or a quick reply closes the request's body while a proxy still reads it.
		_ = http.NewResponseController(w).EnableFullDuplex()
		h.ServeHTTP(w, r)
	}))
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	if s.TLS = secure; secure == nil {
		s.Start()
	} else {
		s.StartTLS()
	}
	t.Cleanup(s.Close)
	return s.URL
}

func (g *gateway) onlyBackend() router.BackendStatus { return g.model().Pools[0].Backends[0] }

// A gzipWriter compresses a reply, and flushes each piece.
type gzipWriter struct {
	http.ResponseWriter
	zip *gzip.Writer
}

func (w gzipWriter) WriteHeader(status int) {
	w.Header().Del("Content-Length")
	w.Header().Set("Content-Encoding", "gzip")
	w.ResponseWriter.WriteHeader(status)
}

func (w gzipWriter) Write(p []byte) (int, error) { return w.zip.Write(p) }

func (w gzipWriter) Flush() {
	_ = w.zip.Flush() // The test sees a reply that is cut.
	w.ResponseWriter.(http.Flusher).Flush()
}

func alwaysGzip(h http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		zip := gzip.NewWriter(w)
		defer zip.Close()
		h.ServeHTTP(gzipWriter{w, zip}, r)
	}
}

func TestUnusualHTTPBackends(t *testing.T) {
	// Each returns the backend's URL and its further keys.
	each(t, map[string]func(*testing.T, http.Handler) (string, string){
		"a 3 KB trailer": func(t *testing.T, h http.Handler) (string, string) {
			return serveFront(t, nil, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Trailer", "X-Summary")
				reply := httptest.NewRecorder() // to leave out the Content-Length, which rules out a trailer
				h.ServeHTTP(reply, r)
				w.Header().Set("Content-Type", reply.Header().Get("Content-Type"))
				w.WriteHeader(reply.Code)
				_, _ = reply.Body.WriteTo(w)
				w.Header().Set("X-Summary", strings.Repeat("x", 3<<10))
			})), ""
		},
		"always gzip": func(t *testing.T, h http.Handler) (string, string) {
			return serveFront(t, nil, alwaysGzip(h)), ""
		},
		"HTTP/2 only": func(t *testing.T, h http.Handler) (string, string) {
			pair, base := certstest.New(t), filepath.Join(t.TempDir(), "server")
			pair.Write(t, base)
			secure := &tls.Config{Certificates: []tls.Certificate{pair.Certificate}, NextProtos: []string{"h2"}}
			return serveFront(t, secure, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.ProtoMajor != 2 {
					panic(http.ErrAbortHandler)
				}
				h.ServeHTTP(w, r)
			})), fmt.Sprintf("tls: {ca_file: '%s.crt'}", base)
		},
	}, func(t *testing.T, front func(*testing.T, http.Handler) (string, string)) {
		a := newMock(t, deep.serve, withSlots(3))
		g := start(t, "", backendWith(front(t, inFrontOf(t, a.URL))))
		eventually(t, "its slots are discovered", func() bool { slots := g.onlyBackend().Slots; return slots != nil && *slots == 3 })
		wantText(t, g.must(g.fresh()).body, `"finish_reason"`)
		wantText(t, g.must(g.fresh(streamed)).body, "data: [DONE]")
		want(t, "requests that the backend ran", hits(a), 2)
	})
}

func TestGzippedStreamIsRelayedAsItComes(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	a := newMock(t, holding(release))
	g := start(t, "", backendWith(serveFront(t, nil, alwaysGzip(inFrontOf(t, a.URL))), ""))
	resp, err := g.open(t.Context(), g.fresh(streamed))
	noError(t, err)
	first := make([]byte, len(delta("Well, ")))
	_, err = io.ReadFull(resp.Body, first)
	noError(t, err)
	want(t, "the first event", string(first), delta("Well, "))
	close(release)
	wantText(t, read(resp, nil).body, "data: [DONE]")
}

func TestRequestThatIsDroppedAfterWorkRunsAtMostTwice(t *testing.T) {
	each(t, map[string]int{"one backend": 1, "two backends": 2, "four backends": 4}, func(t *testing.T, count int) {
		const fatal = "This one is dropped."
		var mocks []*mock
		for range count {
			mocks = append(mocks, newMock(t, func(c *call) {
				if !c.has(fatal) {
					deep.serve(c)
					return
				}
				await(c, time.After(time.Second)) // The work is what tells this from a stale connection.
				c.reset()
			}))
		}
		g := start(t, "", fast(mocks...))
		g.traffic(2 * count) // Only a connection that is reused can pass for stale.
		wantError(t, g.post(chat(fatal)), http.StatusBadGateway, "")
		runs, reused := 0, false
		for _, m := range mocks {
			for _, c := range m.seen() {
				if c.has(fatal) {
					runs, reused = runs+1, reused || c.reused
				}
			}
		}
		wantBetween(t, "runs", runs, 1, 2)
		want(t, "it met a reused connection", reused, true)
	})
}
