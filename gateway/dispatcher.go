package gateway

import (
	"context"
	"sync"
	"time"

	"github.com/draftgate/draftgate/backends"
	"github.com/draftgate/draftgate/router"
)

// A Dispatcher runs a Router in real time: it passes it the wall clock, wakes
// it when it asks, and carries its grants to the requests that wait for them.
type Dispatcher struct {
	router  *router.Router
	onEvent func(router.Event)
	news    chan struct{}
	demand  chan struct{}

	// mu spans each call to the router and the delivery of its grants. So a
	// ticket has its waiter before it can be granted, and time never runs back.
	mu      sync.Mutex
	waiters map[router.Ticket]chan router.Grant
	timer   *time.Timer
	wakeAt  time.Time // zero while the timer is off
	closed  bool
	events  []router.Event // for onEvent, oldest first

	// eventMu is held while events are taken and passed on, which keeps them in order
	// without holding up the router.
	eventMu sync.Mutex
	// takeOutMu has the calls to UnlessLast take turns.
	takeOutMu sync.Mutex
}

// NewDispatcher takes charge of r, whose state must from then on be changed
// through the Dispatcher alone. onEvent may be nil. It is called for one event
// at a time, and may read from r but not call the Dispatcher.
func NewDispatcher(r *router.Router, onEvent func(router.Event)) *Dispatcher {
	d := &Dispatcher{
		router: r, onEvent: onEvent, waiters: make(map[router.Ticket]chan router.Grant),
		news: make(chan struct{}, 1), demand: make(chan struct{}, 1),
	}
	d.timer = time.AfterFunc(time.Hour, d.tick)
	d.timer.Stop()
	return d
}

// Do calls f with the time and the router, and delivers the grants it returns.
// f must be quick, and must not call the Dispatcher.
func (d *Dispatcher) Do(f func(now time.Time, r *router.Router) []router.Grant) {
	if !d.step(f) {
		return
	}
	d.eventMu.Lock()
	defer d.eventMu.Unlock()
	d.mu.Lock()
	events := d.events
	d.events = nil
	d.mu.Unlock()
	for _, e := range events {
		d.onEvent(e)
	}
}

// step reports whether it has added events.
func (d *Dispatcher) step(f func(time.Time, *router.Router) []router.Grant) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now()
	for _, g := range f(now, d.router) {
		if waiter, ok := d.waiters[g.Ticket]; ok {
			delete(d.waiters, g.Ticket)
			waiter <- g
		}
	}
	// An early tick is harmless, so the timer is only ever brought forward.
	if at, ok := d.router.NextWake(); ok && !d.closed && (d.wakeAt.IsZero() || at.Before(d.wakeAt)) {
		d.wakeAt = at
		d.timer.Reset(max(at.Sub(now), time.Millisecond))
	}
	if len(d.news) == 0 && d.router.HasNews() {
		d.news <- struct{}{} // There is room, as mu admits one sender at a time.
	}
	if len(d.demand) == 0 && d.router.DemandChanged() {
		d.demand <- struct{}{}
	}
	events := d.router.Events()
	if len(events) == 0 || d.onEvent == nil {
		return false
	}
	d.events = append(d.events, events...)
	return true
}

// Demand holds a signal once a request has come or gone, for whoever loads models on
// demand. Nobody has to listen.
func (d *Dispatcher) Demand() <-chan struct{} { return d.demand }

// News holds a signal while the router has something to tell other replicas.
// Nobody has to listen.
func (d *Dispatcher) News() <-chan struct{} { return d.news }

func (d *Dispatcher) tick() {
	d.Do(func(now time.Time, r *router.Router) []router.Grant {
		d.wakeAt = time.Time{}
		return r.Tick(now)
	})
}

// Observe passes a backend's report to the router.
func (d *Dispatcher) Observe(backend string, report router.Report) {
	d.Do(func(now time.Time, r *router.Router) []router.Grant { return r.Observe(now, backend, report) })
}

// Close stops the timer. Requests that still run can finish.
func (d *Dispatcher) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	d.timer.Stop()
}

// A claim is a request's place in the router: granted at once, or waiting.
type claim struct {
	grant  router.Grant
	waiter chan router.Grant // nil unless it has to wait
}

func (d *Dispatcher) submit(req *router.Request) (c claim) {
	d.Do(func(now time.Time, r *router.Router) []router.Grant {
		ticket, grants, err := r.Submit(now, *req)
		c = d.enroll(ticket, grants, err)
		return grants
	})
	return c
}

// retry finishes a lease and claims another for the same request.
func (d *Dispatcher) retry(lease *router.Lease, outcome router.Outcome) (c claim) {
	d.Do(func(now time.Time, r *router.Router) []router.Grant {
		ticket, grants, err := r.Retry(now, lease, outcome)
		c = d.enroll(ticket, grants, err)
		return grants
	})
	return c
}

// resume is retry, for the rest of a reply that broke off.
func (d *Dispatcher) resume(lease *router.Lease, outcome router.Outcome, rest router.Remainder) (c claim) {
	d.Do(func(now time.Time, r *router.Router) []router.Grant {
		ticket, grants, err := r.Resume(now, lease, outcome, rest)
		c = d.enroll(ticket, grants, err)
		return grants
	})
	return c
}

func (d *Dispatcher) enroll(ticket router.Ticket, grants []router.Grant, err error) claim {
	if err != nil {
		return claim{grant: router.Grant{Err: err}}
	}
	for _, g := range grants {
		if g.Ticket == ticket {
			return claim{grant: g}
		}
	}
	waiter := make(chan router.Grant, 1)
	d.waiters[ticket] = waiter
	return claim{grant: router.Grant{Ticket: ticket}, waiter: waiter}
}

// await returns the claim's lease, its refusal, or the cause of ctx's end.
func (d *Dispatcher) await(ctx context.Context, c claim) (*router.Lease, error) {
	if c.waiter == nil {
		return c.grant.Lease, c.grant.Err
	}
	select {
	case g := <-c.waiter:
		return g.Lease, g.Err
	case <-ctx.Done():
	}
	d.Do(func(now time.Time, r *router.Router) []router.Grant {
		select {
		case g := <-c.waiter: // Granted in the meantime.
			if g.Lease == nil {
				return nil
			}
			return r.Finish(now, g.Lease, router.Outcome{Fault: router.FaultCanceled})
		default:
			delete(d.waiters, c.grant.Ticket)
			return r.Cancel(now, c.grant.Ticket)
		}
	})
	return nil, context.Cause(ctx)
}

func (d *Dispatcher) finish(lease *router.Lease, outcome router.Outcome) {
	d.Do(func(now time.Time, r *router.Router) []router.Grant { return r.Finish(now, lease, outcome) })
}

// UnlessLast implements [backends.Arbiter].
func (d *Dispatcher) UnlessLast(backend string, takeOut func()) {
	d.takeOutMu.Lock()
	defer d.takeOutMu.Unlock()
	for _, model := range d.router.Status(time.Now()).Models {
		serves, spare := false, false
		for _, pool := range model.Pools {
			for _, b := range pool.Backends {
				serves = serves || b.ID == backend
				spare = spare || b.ID != backend && b.State == router.Up && b.Breaker == router.Closed
			}
		}
		if serves && !spare {
			return
		}
	}
	takeOut()
}

var _ backends.Arbiter = (*Dispatcher)(nil)

func (d *Dispatcher) retryAfter(model string) (wait time.Duration) {
	d.Do(func(now time.Time, r *router.Router) []router.Grant {
		wait = r.RetryAfter(now, model)
		return nil
	})
	return wait
}
