// Package health says whether requests succeed. A backend's probes can pass while every
// completion fails, so it judges by how requests have ended, and by those that don't end.
package health

import (
	"sync"
	"time"

	"github.com/draftgate/draftgate/internal/history"
)

const (
	// window is how long a request's outcome counts.
	window = 5 * time.Minute
	step   = 10 * time.Second
	steps  = int64(window / step)
)

// A Tracker follows the outcomes of requests. It is safe for concurrent use. The zero
// Tracker has seen none.
type Tracker struct {
	mu     sync.Mutex
	models map[string]*modelOutcomes // "" has the requests refused before their model was known
}

// Counts are of the requests that ended within the window.
type Counts struct {
	Succeeded int `json:"succeeded"`
	Failed    int `json:"failed"`
	Retried   int `json:"retried"`  // a part of Succeeded, which took several attempts
	Refused   int `json:"refused"`  // for what the client sent, or for its key's limits
	Canceled  int `json:"canceled"` // by the client
}

func (c *Counts) add(more Counts) {
	c.Succeeded += more.Succeeded
	c.Failed += more.Failed
	c.Retried += more.Retried
	c.Refused += more.Refused
	c.Canceled += more.Canceled
}

type modelOutcomes struct {
	counts [steps]struct {
		step int64 // since 1970
		Counts
	}
	lastSuccess, lastRetry time.Time
	// rejectedInARow counts the requests that a backend has called invalid, since the last success.
	rejectedInARow int
	// endpoints are kept apart, so that embeddings that work can't hide chats that don't.
	endpoints map[string]*endpointOutcomes
}

// endpointOutcomes leave out the requests that were refused or canceled.
type endpointOutcomes struct {
	latest  uint16 // a bit for each of the latest requests, set if it failed; the newest is the lowest
	inARow  int    // failures since the last success
	failure failure
}

// A failure is the last of an endpoint's.
type failure struct {
	arrived, at      time.Time // at is its end
	outcome, backend string
	status           int
}

// Record takes a request that has just ended. It allocates only for a new model or endpoint.
func (t *Tracker) Record(r *history.Record) {
	now := r.Time.Add(time.Duration(r.TotalSeconds * float64(time.Second)))
	t.mu.Lock()
	defer t.mu.Unlock()
	m := entry(&t.models, r.Model)
	counts := m.countsAt(now)
	switch {
	case r.Outcome == history.OK:
		counts.Succeeded++
		m.rejectedInARow = 0
		if m.lastSuccess = now; r.Attempts > 1 {
			counts.Retried++
			m.lastRetry = now
		}
		e := entry(&m.endpoints, r.Endpoint)
		e.latest, e.inARow = e.latest<<1, 0
	case r.Failed():
		counts.Failed++
		e := entry(&m.endpoints, r.Endpoint)
		if now.Sub(e.failure.at) > window {
			*e = endpointOutcomes{}
		}
		e.latest, e.inARow, e.failure = e.latest<<1|1, e.inARow+1, failure{r.Time, now, r.Outcome, r.Backend, r.Status}
	case r.ClientsFault():
		if counts.Refused++; r.Backend != "" {
			m.rejectedInARow++
		}
	default:
		counts.Canceled++
	}
}

func entry[T any](m *map[string]*T, key string) *T {
	found := (*m)[key]
	if found == nil {
		if *m == nil {
			*m = map[string]*T{}
		}
		found = new(T)
		(*m)[key] = found
	}
	return found
}

func stepOf(t time.Time) int64 { return max(t.Unix(), 0) / int64(step/time.Second) }

func (m *modelOutcomes) countsAt(now time.Time) *Counts {
	n := stepOf(now)
	slot := &m.counts[n%steps]
	if slot.step != n {
		slot.step, slot.Counts = n, Counts{}
	}
	return &slot.Counts
}

func (m *modelOutcomes) total(now time.Time) (total Counts) {
	for _, slot := range &m.counts {
		if stepOf(now)-slot.step < steps {
			total.add(slot.Counts)
		}
	}
	return total
}
