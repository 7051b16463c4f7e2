package app

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// A port is a listener and the server on it.
type port struct {
	listener  net.Listener
	server    *http.Server
	connState func(net.Conn, http.ConnState) // may be nil
	running   atomic.Int64                   // requests being served

	// certificate is nil for plain HTTP. A reload may replace it, but can't turn TLS on or off.
	certificate atomic.Pointer[tls.Certificate]

	mu        sync.Mutex
	withdrawn bool
}

const (
	headerTimeout  = 10 * time.Second
	maxHeaderBytes = 64 << 10
	// idleTimeout outlasts the idle limits of common clients and load balancers,
	// so that they, and not the gateway, close a connection that they might reuse.
	idleTimeout = 11 * time.Minute
)

// listen opens the address that a config key gave.
func listen(ctx context.Context, network Network, addr, key string) (*port, error) {
	open := new(net.ListenConfig).Listen
	if network != nil {
		open = network.Listen
	}
	listener, err := open(ctx, "tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address for %s", err, key)
	}
	return &port{listener: listener}, nil
}

func (p *port) speaksTLS() bool { return p.certificate.Load() != nil }

// address returns the host and port, as a URL if the port speaks TLS.
func (p *port) address() string {
	if p.speaksTLS() {
		return "https://" + p.listener.Addr().String()
	}
	return p.listener.Addr().String()
}

func (p *port) serve(handler http.Handler, log *slog.Logger, failed chan<- error) {
	p.server = &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			p.running.Add(1)
			defer p.running.Add(-1)
			if r.ProtoMajor == 2 {
				serveHTTP2(handler, w, r)
				return
			}
			handler.ServeHTTP(w, r)
		}),
		ConnState:         p.connState,
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	go func() {
		if err := p.run(); !errors.Is(err, http.ErrServerClosed) {
			failed <- err
		}
	}()
}

func (p *port) run() error {
	if !p.speaksTLS() {
		return p.server.Serve(p.listener)
	}
	p.server.TLSConfig = &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return p.certificate.Load(), nil },
	}
	return p.server.ServeTLS(p.listener, "", "")
}

// setCrowded makes room while clients wait to get in: idle connections are closed,
// and the others are closed after their replies.
func (p *port) setCrowded(crowded bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.server.SetKeepAlivesEnabled(!crowded && !p.withdrawn)
}

// withdraw makes every client connect anew for its next request, from now on.
func (p *port) withdraw() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.withdrawn = true
	p.server.SetKeepAlivesEnabled(false)
}
