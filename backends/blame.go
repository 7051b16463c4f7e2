package backends

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/draftgate/draftgate/internal/openai"
	"github.com/draftgate/draftgate/router"
)

// This file decides when a backend is to blame. An error status or a silence may be
// the doing of one client's request, so by itself it only has the backend checked
// with a request of our own (check.go). The breaker opens when that check fails, when
// connections keep being lost, or when several clients' different requests all fail.

const (
	// breakerFailures is how many requests must fail in a row to have the backend
	// checked, and how many lost connections take it out. Such failures cost their
	// clients little, as they move to another backend. A silence is checked at once.
	breakerFailures = 5
	// unlikeFailures is how many clients' requests must fail in a row. Two clients
	// may well make mistakes at once.
	unlikeFailures = 3
)

// A Verdict is what a request showed of its backend.
type Verdict uint8

// The verdicts.
const (
	// Inconclusive is for cancellations and refused requests. It neither opens
	// a breaker nor closes one.
	Inconclusive Verdict = iota
	Healthy
	// Faulty is for a lost connection or a reply that broke off.
	Faulty
	// Errored is for a server error, which the request may have caused.
	Errored
	// Overdue is for a silence that was longer than expected.
	Overdue
)

// An Arbiter is an [Observer] that knows which models a backend serves. Without one,
// no backend is spared for being the last.
type Arbiter interface {
	// UnlessLast calls takeOut unless some model would then have no backend in
	// service. Calls take turns, so that two backends can't each count on the other.
	UnlessLast(backend string, takeOut func())
}

// A Call is what blame needs to know of a request.
type Call struct {
	Endpoint openai.Endpoint
	Model    string // as the backend is sent it
	Client   string // any name that tells clients apart
	Digest   uint64 // equal for equal requests
	Stream   bool
	Due      time.Time // when a silent backend is overdue; zero if unknown
}

// A flight is a request that the breaker has admitted.
type flight struct {
	admitted time.Time
	call     *Call // nil until it is described; guarded by evidence.mu
}

// evidence is what requests have shown of a backend.
type evidence struct {
	output  atomic.Uint64 // grows with any output for any request
	suspect chan struct{} // wakes the checker

	mu      sync.Mutex
	flights map[*flight]struct{}
	served  *Call // the last request that succeeded
	failures
}

// failures are what has gone wrong since the last success.
type failures struct {
	unchecked *Call   // the last request that failed, until it has led to a check
	failed    int     // requests
	lost      int     // connections
	errored   []*Call // no two of which share a client or a digest
	repeated  uint64  // the digest of the failed requests, if all had the same and got server errors

	passedCheck, failedCheck bool // the result of the last check
}

// A Pass is the breaker's leave for one request, held until its reply ends.
// The zero Pass is spent.
type Pass struct {
	backend *Backend
	breaker *breaker
	flight  *flight
}

// Admit asks the breaker for leave to send a request.
func (b *Backend) Admit() (pass Pass, ok bool) {
	br, f := b.breaker.Load(), &flight{admitted: time.Now()}
	if !br.admit(f) {
		b.publish() // The router chose it, so it may not have heard yet.
		return Pass{}, false
	}
	b.meter.addOurs(1)
	b.evidence.mu.Lock()
	defer b.evidence.mu.Unlock()
	b.evidence.flights[f] = struct{}{}
	return Pass{backend: b, breaker: br, flight: f}, true
}

// Describe says what the request is. Without that, its failure leads to no check.
func (p *Pass) Describe(call Call) {
	if p.flight == nil {
		return
	}
	e := &p.backend.evidence
	e.mu.Lock()
	defer e.mu.Unlock()
	p.flight.call = &call
}

// Progressed notes that the backend has produced output for the request.
func (p *Pass) Progressed() {
	if p.flight != nil {
		p.backend.evidence.output.Add(1)
	}
}

// Close gives the pass back. If that moves the breaker, the observer knows by
// the time it returns. Later calls do nothing.
func (p *Pass) Close(v Verdict) {
	b, f := p.backend, p.flight
	if f == nil {
		return
	}
	p.flight = nil
	b.meter.addOurs(-1)
	position, _ := p.breaker.state()
	if p.breaker != b.breaker.Load() {
		v = Inconclusive // The backend has restarted since.
	}
	b.trouble.noteEnd(f, v)
	if cause := b.evidence.add(f, v, position == router.HalfOpen); cause != "" && position != router.Open {
		b.unlessLast(func() { p.breaker.open(cause, breakerRest) })
	}
	switch v {
	case Healthy:
		b.served.Store(true)
		if f.call != nil {
			b.abilities.endpoints.Or(1 << f.call.Endpoint)
		}
		p.breaker.closeFrom(router.HalfOpen)
	case Faulty, Errored, Overdue:
		b.probeSoon() // It may have died, or be loading.
	case Inconclusive:
	}
	p.breaker.leave(f)
}

// add takes a request's end, and returns the cause if the breaker should now open.
func (e *evidence) add(f *flight, v Verdict, onTrial bool) (cause string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.flights, f)
	call := f.call
	switch v {
	case Inconclusive:
		return ""
	case Healthy:
		e.output.Add(1)
		e.served, e.failures = call, failures{}
		return ""
	case Faulty:
		if e.lost++; e.lost >= breakerFailures || onTrial {
			cause = fmt.Sprintf("%d replies in a row broke off", e.lost)
		}
	case Errored:
		alike := func(other *Call) bool { return other.Client == call.Client || other.Digest == call.Digest }
		if call != nil && !slices.ContainsFunc(e.errored, alike) {
			e.errored = append(e.errored, call)
		}
		if len(e.errored) >= unlikeFailures {
			cause, e.errored = fmt.Sprintf("the requests of %d clients in a row failed", unlikeFailures), nil
		}
	case Overdue:
	}
	if v == Errored && call != nil && (e.failed == 0 || e.repeated == call.Digest) {
		e.repeated = call.Digest
	} else {
		e.repeated = 0
	}
	if e.failed++; e.failed >= breakerFailures || v == Overdue || onTrial {
		e.unchecked = call
		select {
		case e.suspect <- struct{}{}:
		default:
		}
	}
	return cause
}

// forget drops the failures of a process that has since been restarted.
func (e *evidence) forget() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.failures = failures{}
}

// takeSuspicion returns the failed request that calls for a check, if there is one,
// and the last that succeeded.
func (e *evidence) takeSuspicion() (failed, served *Call) {
	e.mu.Lock()
	defer e.mu.Unlock()
	failed, e.unchecked = e.unchecked, nil
	return failed, e.served
}

// blocks reports whether our own requests may be holding up one that was sent at a
// given time to a backend with so many slots, which is zero if unknown: one that isn't
// yet overdue, or else overdue ones whose progress can't be seen.
func (e *evidence) blocks(sent time.Time, slots int) (due, late bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	unstreamed := 0
	for f := range e.flights {
		switch {
		case f.admitted.After(sent):
		case f.call == nil || f.call.Due.IsZero() || time.Now().Before(f.call.Due):
			return true, false // A long prefill stalls every slot.
		case !f.call.Stream:
			unstreamed++ // However late, it may be generating unseen.
		}
	}
	return false, unstreamed > 0 && unstreamed >= slots
}

// unlessLast takes the backend out on evidence that is short of proof. That only
// helps if requests have somewhere else to go.
func (b *Backend) unlessLast(takeOut func()) {
	if arbiter, ok := b.observer.(Arbiter); ok {
		arbiter.UnlessLast(b.config.ID, takeOut)
	} else {
		takeOut()
	}
}
