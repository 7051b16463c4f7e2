package demo

import (
	"context"
	"net"

	"github.com/draftgate/draftgate/internal/sim/server"
	"github.com/draftgate/draftgate/profiles"
)

// A pool is one simulated backend, named after its role.
type pool struct {
	role    profiles.Role
	url     string
	backend *server.Server

	addr string
	stop func() // nil while it is dead
}

// startPools serves a backend for each role. The caller must kill them.
func startPools(speed float64) ([]*pool, error) {
	roles := profiles.Roles()
	var pools []*pool
	for i, role := range roles {
		backend, err := server.New(server.Options{
			Hardware: hardware, Depth: len(roles) - 1 - i, Model: model, Speed: speed, Seed: uint64(i),
		})
		if err != nil {
			return pools, err
		}
		p := &pool{role: role, backend: backend, addr: anyPort}
		if err := p.start(); err != nil {
			return pools, err
		}
		p.url = "http://" + p.addr
		pools = append(pools, p)
	}
	return pools, nil
}

// start serves the backend at the address that it had, unless it runs already.
func (p *pool) start() error {
	if p.stop != nil {
		return nil
	}
	ctx, cancel := context.WithCancel(context.Background())
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", p.addr)
	if err != nil {
		cancel()
		return err
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = p.backend.Serve(ctx, listener) // If it fails, the gateway's status and replies say so.
	}()
	p.addr, p.stop = listener.Addr().String(), func() { cancel(); <-done }
	return nil
}

// kill closes the backend's port and cuts its replies, as a crash would.
func (p *pool) kill() {
	if p.stop != nil {
		p.stop()
		p.stop = nil
	}
}
