// Package fleet is the one owner of what each server runs. It turns the settings into the
// backends that can serve now, loads a model when requests wait for it, and carries out
// the autopilot's switches. Both are the same change: drain, unload, load.
//
// A server is fixed, or has a driver: llama-server in router mode, llama-swap, or a child
// process. Each model on a server with a driver is an instance, which the router knows as
// a backend. Requests for one that isn't loaded wait in the router's queue, and package
// swap decides from that demand when to change.
//
// What a server runs is always read from the server, so a gateway that dies in the middle
// of a change leaves nothing to repair.
package fleet

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/draftgate/draftgate/backends"
	"github.com/draftgate/draftgate/internal/config"
	"github.com/draftgate/draftgate/router"
)

// A Dispatcher runs the router; see gateway.Dispatcher.
type Dispatcher interface {
	backends.Observer
	backends.Arbiter
	Do(func(now time.Time, r *router.Router) []router.Grant)
	Demand() <-chan struct{}
}

// Options are what a Fleet keeps for life.
type Options struct {
	Dispatcher Dispatcher
	Logger     *slog.Logger
	// Place puts settings in force in which every backend is under its pools' Backends.
	// The set lacks those whose models aren't loaded. It must not call the Fleet.
	Place func(placed *config.Settings, set *backends.Set)
	// Switched is told of each switch that has ended. It must not call the Fleet.
	Switched func(Record)
	// Loaded is told of each load of a model, which failed unless err is nil. The same holds.
	Loaded func(model, backend string, took time.Duration, err error)
	// Stranded, if set, is called when every model is a child's, and none has ever loaded.
	Stranded func(error)
	// Dial, if set, is the backends.Fleet's.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// A Fleet runs from New to Close. It changes no server until Start.
type Fleet struct {
	options  Options
	log      *slog.Logger
	backends *backends.Fleet
	reports  *reports
	history  history
	devices  atomic.Pointer[[]DeviceStatus]
	retiring atomic.Bool

	ctx   context.Context // ends with Close
	close context.CancelFunc
	tasks sync.WaitGroup
	poke  chan struct{} // asks for a step

	mu        sync.Mutex
	settings  *config.Settings
	servers   map[string]*server
	instances []*instance // in the settings' order
	replicas  Replicas    // nil until Start
	notice    notice
	// fixedNames are the models that each fixed backend lists; see Fleet.servedModels.
	fixedNames map[string][]string

	// dirty is set when these three no longer follow from the above.
	dirty    bool
	placed   *config.Settings
	set      *backends.Set
	released []string // the IDs of instances that are gone, until the router knows
}

// New returns a Fleet with no servers.
func New(o Options) *Fleet {
	f := &Fleet{options: o, log: o.Logger, poke: make(chan struct{}, 1), set: &backends.Set{}}
	f.ctx, f.close = context.WithCancel(context.Background())
	f.reports = &reports{Dispatcher: o.Dispatcher, changed: f.poke, latest: map[string]*report{}}
	f.backends = backends.NewFleet(f.reports, f.log)
	f.backends.Dial = o.Dial
	f.devices.Store(new([]DeviceStatus))
	return f
}

// Apply puts settings in force, whole or not at all. The earlier ones serve until the new
// servers have been heard from, and the context bounds that wait.
func (f *Fleet) Apply(ctx context.Context, settings *config.Settings) error {
	var all []backends.Config
	for _, m := range settings.Models {
		for _, b := range m.Servers() {
			if b.SecretURL != nil {
				all = append(all, backendConfig(b, 0))
			}
		}
	}
	if _, err := f.backends.Prepare(all); err != nil {
		return err
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	f.settings = settings
	// Probes find the servers that swap models, looks find what those run, and what they
	// run is probed in turn.
	f.findServers()
	for f.dirty = true; f.dirty; f.findServers() {
		for _, s := range f.servers {
			select {
			case <-s.looked:
			case <-ctx.Done():
			}
		}
		f.takeSightings()
		f.arrange()
		f.followServers(time.Now())
		f.commit()
		f.backends.AwaitProbes(ctx)
	}
	f.publish(true)
	signal(f.poke)
	return nil
}

// Start begins to load models. Replicas is nil without Redis.
func (f *Fleet) Start(replicas Replicas) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.replicas = replicas; replicas == nil {
		f.replicas = alone{}
	} else {
		f.tasks.Go(f.followReplicas)
	}
	f.tasks.Go(f.steer)
}

// Retire begins no more switches, and gives up those that are still draining. Models are
// still loaded for the requests that wait.
func (f *Fleet) Retire() { f.retiring.Store(true) }

// Close stops the child processes. A load on another server is left to that server.
func (f *Fleet) Close() {
	f.close()
	f.tasks.Wait()
	f.backends.Close()
	var stops sync.WaitGroup
	for _, s := range f.servers {
		if c, ok := s.driver.(*child); ok {
			stops.Go(c.stop)
		}
	}
	stops.Wait()
}

// commit probes the backends that can serve now, and no others.
func (f *Fleet) commit() {
	set, err := f.backends.Prepare(f.arrange())
	if f.dirty = false; err != nil {
		f.log.Error("the backends can't be updated", "error", err) // Apply has checked every address.
		return
	}
	for _, in := range f.instances {
		// The router must not go by what an earlier process said of itself.
		if b := set.Get(in.backend.ID); b != nil && b != f.set.Get(in.backend.ID) {
			f.reports.expect(in.backend.ID, in.server.poke)
		}
	}
	f.backends.Commit(set)
	f.set = set
}

// sync has the gateway and the router follow whatever has changed.
func (f *Fleet) sync() {
	moved := f.dirty
	if moved {
		f.commit()
	}
	f.publish(moved)
}

// publish tells the router of each instance, and if moved is set, hands over the placed
// settings. An instance is closed to requests before that, and opened only after.
func (f *Fleet) publish(moved bool) {
	now := time.Now()
	residencies := make([]router.Residency, len(f.instances))
	for i, in := range f.instances {
		residencies[i] = f.residency(now, in)
	}
	tell := func(mayOpen bool) {
		f.options.Dispatcher.Do(func(now time.Time, r *router.Router) (grants []router.Grant) {
			for i, in := range f.instances {
				residency := residencies[i]
				open := residency.State == router.Up || residency.State == ""
				if open && !in.open && !mayOpen {
					residency, open = router.Residency{State: router.Loading, Until: now}, false
				}
				in.open, grants = open, append(grants, r.SetResidency(now, in.backend.ID, residency)...)
			}
			return grants
		})
	}
	if moved {
		tell(false)
		f.options.Place(f.placed, f.set)
		f.release()
	}
	tell(true)
	f.devices.Store(new(f.describeDevices(residencies)))
}

// release leaves the backends that are no longer instances to their own reports.
func (f *Fleet) release() {
	f.options.Dispatcher.Do(func(now time.Time, r *router.Router) (grants []router.Grant) {
		for _, id := range f.released {
			if f.set.Get(id) != nil && f.find(id) == nil {
				grants = append(grants, r.SetResidency(now, id, router.Residency{})...)
			}
		}
		return grants
	})
	f.released = nil
	f.reports.keep(func(id string) bool { return f.set.Get(id) != nil || f.find(id) != nil })
}
