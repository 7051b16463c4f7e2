package backends

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/draftgate/draftgate/router"
)

const (
	breakerFailures = 5               // in a row, to open
	breakerRest     = 5 * time.Second // from opening to the first trial
)

// A Verdict is what a request showed of its backend.
type Verdict uint8

// The verdicts.
const (
	// Inconclusive is for cancellations and refused requests. It neither opens
	// a breaker nor closes one.
	Inconclusive Verdict = iota
	Healthy
	Faulty
)

var (
	errInconclusive = errors.New("inconclusive")
	errFaulty       = errors.New("faulty")

	verdictErrors = [...]error{Inconclusive: errInconclusive, Healthy: nil, Faulty: errFaulty}
)

type breaker struct {
	circuit *gobreaker.TwoStepCircuitBreaker[struct{}]
	changed atomic.Bool // since the state was last published
}

// newBreaker returns a closed breaker that calls rested when an open spell is
// over. gobreaker turns half-open only when asked, and nothing would ask while
// the router keeps requests away.
func newBreaker(rested func()) *breaker {
	b := new(breaker)
	b.circuit = gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
		Timeout:     breakerRest,
		ReadyToTrip: func(c gobreaker.Counts) bool { return c.ConsecutiveFailures >= breakerFailures },
		IsExcluded:  func(err error) bool { return errors.Is(err, errInconclusive) },
		// This runs under the circuit's lock, so it can't publish.
		OnStateChange: func(_ string, _, to gobreaker.State) {
			b.changed.Store(true)
			if to == gobreaker.StateOpen {
				time.AfterFunc(breakerRest+time.Millisecond, rested)
			}
		},
	})
	return b
}

func (b *breaker) state() router.Breaker {
	switch b.circuit.State() {
	case gobreaker.StateOpen:
		return router.Open
	case gobreaker.StateHalfOpen:
		return router.HalfOpen
	default:
		return router.Closed
	}
}

// A Pass is the breaker's leave for one request, held until its reply ends.
// The zero Pass is spent.
type Pass struct {
	backend *Backend
	breaker *breaker
	done    func(error)
}

// Admit asks the breaker for leave to send a request.
func (b *Backend) Admit() (pass Pass, ok bool) {
	br := b.breaker.Load()
	done, err := br.circuit.Allow()
	if err != nil {
		b.publish() // The router chose it, so it may not have heard yet.
		return Pass{}, false
	}
	b.meter.addOurs(1)
	return Pass{backend: b, breaker: br, done: done}, true
}

// Close gives the pass back. If that moves the breaker, the observer knows by
// the time it returns. Later calls do nothing.
func (p *Pass) Close(v Verdict) {
	if p.done == nil {
		return
	}
	p.done(verdictErrors[v])
	p.done = nil
	p.backend.meter.addOurs(-1)
	if p.breaker.changed.Swap(false) {
		p.backend.publish()
	}
	switch v {
	case Healthy:
		p.backend.served.Store(true)
	case Faulty:
		p.backend.probeSoon() // It may have died, or be loading.
	case Inconclusive:
	}
}
