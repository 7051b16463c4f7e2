package fleet

import (
	"maps"
	"sync"
	"time"

	"github.com/draftgate/draftgate/router"
)

// reports passes the backends' health on to the router, and keeps the latest of each.
// It never takes Fleet.mu, under which probes are stopped and waited for.
type reports struct {
	Dispatcher
	changed chan<- struct{}

	mu     sync.Mutex
	latest map[string]*report
}

type report struct {
	router.Report
	lostAt time.Time       // since when it hasn't been up; zero while it is
	look   chan<- struct{} // asks for a look at its server; nil for a fixed one
}

// Observe implements backends.Observer.
func (r *reports) Observe(backend string, now router.Report) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.store(backend, now)
}

func (r *reports) store(backend string, now router.Report) {
	r.Dispatcher.Observe(backend, now)
	latest := r.of(backend)
	was := latest.State
	latest.Report = now
	switch {
	case now.State == was:
		return
	case now.State == router.Up:
		latest.lostAt = time.Time{}
	case latest.lostAt.IsZero():
		latest.lostAt = time.Now()
		signal(latest.look)
	}
	signal(r.changed)
}

func (r *reports) of(backend string) *report {
	if r.latest[backend] == nil {
		r.latest[backend] = &report{}
	}
	return r.latest[backend]
}

// expect takes a backend to be loading until its first probe. Its sizes stay known.
func (r *reports) expect(backend string, look chan<- struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	latest := r.of(backend)
	latest.lostAt, latest.look = time.Now(), look
	r.store(backend, router.Report{State: router.Loading, Engine: latest.Engine, Slots: latest.Slots, Context: latest.Context})
}

func (r *reports) get(backend string) report {
	r.mu.Lock()
	defer r.mu.Unlock()
	return *r.of(backend)
}

// silentFor returns how long a backend has failed to report that it is up.
func (r *reports) silentFor(now time.Time, backend string) time.Duration {
	if lostAt := r.get(backend).lostAt; !lostAt.IsZero() {
		return now.Sub(lostAt)
	}
	return 0
}

func (r *reports) keep(wanted func(backend string) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.latest, func(backend string, _ *report) bool { return !wanted(backend) })
}
