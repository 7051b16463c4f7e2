package faults

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/draftgate/draftgate/internal/admin"
	"github.com/draftgate/draftgate/internal/certs/certstest"
	"github.com/draftgate/draftgate/router"
)

// startSecure runs a gateway whose ports both use the pair saved at base.
func startSecure(t *testing.T, base, settings string, pools ...string) editable {
	t.Helper()
	files := fmt.Sprintf("tls: {cert_file: '%[1]s.crt', key_file: '%[1]s.key'}", base)
	return startEditable(t, strings.Replace(configText(files+"\n"+settings, pools...), "admin: {", "admin: {"+files+", ", 1))
}

// secureClient trusts only one certificate, and makes a connection for each request.
func secureClient(pair certstest.Pair, http2 bool) *http.Client {
	return &http.Client{Timeout: 3 * patience, Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: certstest.Pool(pair)}, ForceAttemptHTTP2: http2, DisableKeepAlives: true,
	}}
}

func (g *gateway) openSecure(client *http.Client, body string) (*http.Response, error) {
	return client.Post("https://"+g.app.Addr()+chatPath, "application/json", strings.NewReader(body))
}

// presents reports whether both ports serve a client that trusts only this pair.
func (g *gateway) presents(pair certstest.Pair) bool {
	operator := admin.Client{Addr: "https://" + g.app.AdminAddr(), TLS: &tls.Config{RootCAs: certstest.Pool(pair)}}
	status, err := operator.Status(g.t.Context())
	return err == nil && status.TLS && read(g.openSecure(secureClient(pair, false), g.fresh())).ok()
}

func TestPortCertificatesReload(t *testing.T) {
	t.Parallel()
	first, second, third := certstest.New(t), certstest.New(t), certstest.New(t)
	base := filepath.Join(t.TempDir(), "port")
	first.Write(t, base)
	release := make(chan struct{})
	a := newMock(t, func(c *call) {
		if c.streams() {
			holding(release)(c)
			return
		}
		deep.serve(c)
	})
	g := startSecure(t, base, "", fast(a))
	want(t, "the first certificate serves", g.presents(first), true)
	want(t, "plain HTTP is served", g.post(g.fresh()).ok(), false)
	wantText(t, g.log.String(), "listen=https://127.0.0.1:")
	stream, err := g.openSecure(secureClient(first, true), g.fresh(streamed))
	noError(t, err)

	second.Write(t, base)
	eventually(t, "the renewed certificate serves", func() bool { return g.presents(second) })
	eventually(t, "the log tells of it", func() bool { return strings.Contains(g.log.String(), "admin.tls: certificate ") })

	noError(t, os.WriteFile(base+".crt", third.CertPEM, 0o600))
	eventually(t, "half a renewal is refused", func() bool {
		return strings.Contains(g.log.String(), "port.key: private key does not match public key")
	})
	want(t, "the last good certificate serves", g.presents(second), true)
	noError(t, os.WriteFile(base+".key", third.KeyPEM, 0o600))
	eventually(t, "the finished renewal serves", func() bool { return g.presents(third) })

	noError(t, writeText(g.file, configText("", fast(a))))
	eventually(t, "removing tls asks for a restart", func() bool { return strings.Contains(g.log.String(), `keys="tls, admin.tls"`) })
	want(t, "the ports still speak TLS", g.presents(third), true)

	close(release)
	wantText(t, read(stream, nil).body, "data: [DONE]")
}

func TestBackendCertificatesReload(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	var accepted atomic.Pointer[tls.Config]
	// renew gives the backend a new certificate, and makes it ask for a new one of the gateway.
	renew := func() (server, client certstest.Pair) {
		server, client = certstest.New(t), certstest.New(t)
		accepted.Store(&tls.Config{
			Certificates: []tls.Certificate{server.Certificate},
			ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: certstest.Pool(client),
		})
		return server, client
	}
	save := func(server, client certstest.Pair) {
		server.Write(t, filepath.Join(dir, "server"))
		client.Write(t, filepath.Join(dir, "client"))
	}
	save(renew())
	proxy := inFrontOf(t, newMock(t, deep.serve).URL)
	address := serveFront(t, &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return accepted.Load(), nil }},
		http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Connection", "close") // A renewal then shows at once.
			proxy.ServeHTTP(w, r)
		}))
	g := startEditable(t, configText("", backendWith(strings.TrimPrefix(address, "https://"), fmt.Sprintf(
		"tls: {ca_file: '%[1]s/server.crt', cert_file: '%[1]s/client.crt', key_file: '%[1]s/client.key', server_name: %s}", dir, certstest.Name))))
	eventually(t, "the backend serves", func() bool { return g.post(g.fresh()).ok() })

	server, client := renew()
	eventually(t, "an unknown certificate takes the backend out", func() bool { return g.onlyBackend().State == router.Down })
	wantText(t, g.log.String(), "tls.ca_file")
	save(server, client)
	eventually(t, "the renewed files bring it back", func() bool { return g.post(g.fresh()).ok() })
	eventually(t, "the log tells of it", func() bool { return strings.Contains(g.log.String(), "tls changed") })
}

func TestHTTP2ClientOutwaitsALongPrefill(t *testing.T) {
	t.Parallel()
	pair, base := certstest.New(t), filepath.Join(t.TempDir(), "port")
	pair.Write(t, base)
	a := newMock(t, func(c *call) {
		await(c, time.After(3500*time.Millisecond)) // After a comment, this outlasts timeouts.idle.
		deep.serve(c)
	})
	g := startSecure(t, base, "timeouts: {idle: 1s, keepalive: 2s}", fast(a))
	resp, err := g.openSecure(secureClient(pair, true), g.fresh(streamed))
	noError(t, err)
	want(t, "protocol", resp.Proto, "HTTP/2.0")
	wantText(t, read(resp, nil).body, "data: [DONE]")
}

func TestHTTP2ClientThatNeverReadsLosesItsSlot(t *testing.T) {
	t.Parallel()
	pair, base := certstest.New(t), filepath.Join(t.TempDir(), "port")
	pair.Write(t, base)
	a := newMock(t, func(c *call) {
		for c.Context().Err() == nil {
			c.send(delta(strings.Repeat("word ", 10_000)))
		}
	})
	g := startSecure(t, base, "timeouts: {idle: 1s}", fast(a))
	resp, err := g.openSecure(secureClient(pair, true), g.fresh(streamed))
	noError(t, err)
	defer resp.Body.Close()
	eventually(t, "the backend is let go", func() bool { return a.running.Load() == 0 })
}
