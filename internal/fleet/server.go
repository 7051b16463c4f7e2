package fleet

import (
	"context"
	"errors"
	"net"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/draftgate/draftgate/internal/config"
	"github.com/draftgate/draftgate/internal/routermode"
)

const (
	lookEvery = time.Second
	// lookSoon is the gap while a server loads, and the least between any two looks.
	lookSoon  = 50 * time.Millisecond
	lookLimit = 8 * time.Second
	// lookPatience is how long looks may fail, where the cause could be mere load, before
	// the requests that wait for the server are refused.
	lookPatience = 3 * time.Second
)

// A kind says how the gateway came to steer a server, and so what it may do there.
type kind uint8

const (
	// switchable servers are listed as such. Only autopilot.mode switch loads anything there.
	switchable kind = iota
	// discovered servers are listed as plain backends, and turned out to swap models for
	// any request that names one. The gateway only puts those swaps in order.
	discovered
	// spawned servers are the gateway's own child processes.
	spawned
)

// A server is a place where models are loaded and unloaded.
type server struct {
	id     string // its URL, or a child's backend ID
	kind   kind
	driver driver
	// access changes when the driver must be made anew, as for a new API key.
	access string

	latest atomic.Pointer[sighting]
	poke   chan struct{} // asks for a look now
	looked chan struct{} // closed after the first look
	stop   context.CancelFunc
	// failingSince belongs to look. It is zero while the latest succeeded.
	failingSince time.Time

	// These are guarded by Fleet.mu.
	changedAt time.Time // when the gateway's last change there ended
	seen      sighting
	listing   *listing // the last that it gave; nil if it never has, or is now a fixed server
}

// A sighting is the result of one look.
type sighting struct {
	began   time.Time
	listing *listing
	err     error
}

var errNotReached = errors.New("not reached yet")

func newServer(id string, k kind) *server {
	s := &server{id: id, kind: k, poke: make(chan struct{}, 1), looked: make(chan struct{}), seen: sighting{err: errNotReached}}
	s.latest.Store(new(s.seen))
	return s
}

// watch looks at a server until it is stopped.
func (f *Fleet) watch(s *server) {
	ctx, stop := context.WithCancel(f.ctx)
	s.stop = stop
	f.tasks.Go(func() {
		loading := s.look(ctx)
		close(s.looked)
		for signal(f.poke); pause(ctx, lookSoon); signal(f.poke) {
			if !loading {
				select {
				case <-time.After(lookEvery):
				case <-s.poke:
				case <-ctx.Done():
					return
				}
			}
			loading = s.look(ctx)
		}
	})
}

// look reports whether the server is loading something.
func (s *server) look(ctx context.Context) (loading bool) {
	ctx, cancel := context.WithTimeout(ctx, lookLimit)
	defer cancel()
	seen := &sighting{began: time.Now()}
	seen.listing, seen.err = s.driver.look(ctx)
	if seen.err == nil {
		s.failingSince = time.Time{}
	} else if s.failingSince.IsZero() {
		s.failingSince = time.Now()
	}
	dial, _ := errors.AsType[*net.OpError](seen.err)
	gone := dial != nil && dial.Op == "dial" || errors.Is(seen.err, routermode.ErrNotRouter)
	if seen.err == nil || gone || s.latest.Load().err != nil || time.Since(s.failingSince) > lookPatience {
		s.latest.Store(seen)
	}
	return seen.err == nil && seen.listing.presets.Any(routermode.Loading)
}

// takeSightings takes in the servers' latest looks.
func (f *Fleet) takeSightings() {
	for _, s := range f.servers {
		was, before := s.seen, s.listing
		if s.seen = *s.latest.Load(); s.seen.err == nil || errors.Is(s.seen.err, routermode.ErrNotRouter) {
			s.listing = s.seen.listing
		}
		if s.listing != before && !reflect.DeepEqual(s.listing, before) {
			f.dirty = true
		}
		if s.seen.err != nil && s.seen.began != was.began && (was.err == nil || was.began.IsZero()) && f.ctx.Err() == nil {
			f.log.Warn("the server's models can't be listed", "server", s.id, "cause", s.seen.err)
		}
	}
}

// findServers makes the servers match the settings, and what probes have found.
func (f *Fleet) findServers() {
	found := map[string]*server{}
	for _, m := range f.settings.Models {
		for _, b := range m.Switchable {
			f.keepServer(found, b, switchable, engineLlamaCpp)
		}
	}
	for _, m := range f.settings.Models {
		for _, p := range m.Pools {
			for _, b := range p.Backends {
				if engine := f.swapper(b); engine != "" {
					f.keepServer(found, b, discovered, engine)
				}
			}
			if p.Command != nil {
				f.keepChild(found, p.Command.Backend.ID)
			}
		}
	}
	for _, in := range f.instances {
		if s := in.server; s.kind == spawned && in.occupies() {
			found[s.id] = s // A child that has left the settings has yet to be stopped.
		}
	}
	for id, s := range f.servers {
		if found[id] != s {
			s.stop()
			f.dirty = true
		}
	}
	f.servers = found
	f.followFixedNames()
}

// The engines that swap models, as backends.Backend.Swapper names them.
const (
	engineLlamaCpp  = "llamacpp"
	engineLlamaSwap = "llama-swap"
)

// swapper returns the engine of a plain backend that swaps models, or else "".
func (f *Fleet) swapper(b config.Backend) string {
	if s := f.servers[b.URL]; s != nil {
		if _, ok := s.driver.(*llamaSwap); ok {
			return engineLlamaSwap
		}
		return engineLlamaCpp
	}
	if backend := f.set.Get(b.ID); backend != nil {
		return backend.Swapper()
	}
	return ""
}

func (f *Fleet) keepServer(found map[string]*server, b config.Backend, k kind, engine string) {
	if found[b.URL] != nil {
		return
	}
	connect := f.settings.Timeouts.Connect
	access := b.SecretURL.String() + "\n" + b.APIKey + "\n" + b.TLSDigest + "\n" + connect.String() + "\n" + engine
	if s := f.servers[b.URL]; s != nil && s.access == access && s.kind == k {
		found[b.URL] = s
		return
	}
	client, err := controlClient(backendConfig(b, connect))
	if err != nil {
		return // Apply has refused such an address.
	}
	s := newServer(b.URL, k)
	if s.access, s.driver = access, (&routerMode{client, connect}); engine == engineLlamaSwap {
		s.driver = &llamaSwap{client, connect}
	}
	if old := f.servers[b.URL]; old != nil {
		s.listing = old.listing // Its models stay in the plan until it has been asked again.
	}
	found[b.URL], f.dirty = s, true
	f.watch(s)
}

func (f *Fleet) keepChild(found map[string]*server, id string) {
	if found[id] == nil {
		found[id] = f.servers[id]
	}
	if found[id] == nil {
		s := newServer(id, spawned)
		s.driver = &child{log: f.log.With("backend", id), exited: func() { signal(s.poke) }}
		found[id], f.dirty = s, true
		f.watch(s)
	}
}
