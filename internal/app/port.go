package app

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// A port is a listener and the server on it.
type port struct {
	listener net.Listener
	server   *http.Server
	running  atomic.Int64 // requests being served
}

const (
	headerTimeout  = 10 * time.Second
	maxHeaderBytes = 64 << 10
	// idleTimeout outlasts the idle limits of common clients and load balancers,
	// so that they, and not the gateway, close a connection that they might reuse.
	idleTimeout = 11 * time.Minute
)

// listen opens the address that a config key gave.
func listen(ctx context.Context, addr, key string) (*port, error) {
	var config net.ListenConfig
	listener, err := config.Listen(ctx, "tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address for %s", err, key)
	}
	return &port{listener: listener}, nil
}

func (p *port) serve(handler http.Handler, log *slog.Logger, failed chan<- error) {
	p.server = &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			p.running.Add(1)
			defer p.running.Add(-1)
			handler.ServeHTTP(w, r)
		}),
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	go func() {
		if err := p.server.Serve(p.listener); !errors.Is(err, http.ErrServerClosed) {
			failed <- err
		}
	}()
}
