package router

import (
	"slices"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	maxAttempts = 4
	// maxCrashes keeps a request that kills backends from reaching them all.
	maxCrashes = 2

	// A retry toward backends that are failing too is paid for from a budget
	// that first attempts fill, so that retries can't multiply an outage's load.
	retryShare, retryBurst = 0.2, 10

	culpritMemory = 5 * time.Minute
)

// retries is the state that all requests' retries share.
type retries struct {
	budget float64
	// culprits are the requests, by digest, that failed on a backend and have not
	// succeeded since.
	culprits *simplelru.LRU[uint64, culprit]
}

type culprit struct {
	last       time.Time
	backend    string
	everywhere bool // it failed on another one too
}

func newRetries() retries {
	culprits, _ := simplelru.NewLRU[uint64, culprit](1024, nil) // the size is valid
	return retries{budget: retryBurst, culprits: culprits}
}

func (r *retries) earn() { r.budget = min(r.budget+retryShare, retryBurst) }

func (r *retries) culprit(now time.Time, digest uint64) (culprit, bool) {
	c, ok := r.culprits.Peek(digest)
	if !ok || now.Sub(c.last) >= culpritMemory {
		return culprit{}, false
	}
	return c, true
}

func (r *retries) note(now time.Time, j *job, h *host, fault Fault) {
	switch fault {
	case FaultNone:
		h.failing = false
		r.culprits.Remove(j.Digest)
	case FaultUnavailable:
		h.failing = true
	case FaultBackend:
		h.failing = true
		j.crashes++
		if j.Digest != 0 {
			c, known := r.culprit(now, j.Digest)
			r.culprits.Add(j.Digest, culprit{now, h.ID, c.everywhere || known && c.backend != h.ID})
		}
	default:
	}
}

// Suspect reports whether a FaultBackend on this lease is likelier the doing of
// the request than of the backend, because the same request has failed before, or
// because all of its peers are out already, as a run of bad requests leaves them.
// Call it before Finish or Retry.
func (r *Router) Suspect(now time.Time, lease *Lease) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	j := lease.held.job
	_, known := r.retries.culprit(now, j.Digest)
	return known || j.crashes > 0 || lease.held.member.outlastsPeers()
}

// outlastsPeers reports whether the model has other members, and every one of
// them is up with its breaker open.
func (m *member) outlastsPeers() bool {
	members := m.pool.model.members
	return len(members) > 1 && !slices.ContainsFunc(members, func(peer *member) bool {
		return peer != m && (peer.host.report.State != Up || peer.host.report.Breaker != Open)
	})
}

// Retry finishes a failed lease and submits its request again, for another
// backend. The grants are valid even with an error, which is ErrNoRetry.
func (r *Router) Retry(now time.Time, lease *Lease, outcome Outcome) (Ticket, []Grant, error) {
	return r.resubmit(now, lease, outcome, nil)
}

// A Remainder is what is left of a request whose reply broke off.
type Remainder struct {
	Prompt    int      // Request.PromptTokens, with the reply so far
	MaxOutput int      // zero if the client set no limit
	Skip      []string // backends that can't continue it
}

// Resume is Retry for the rest of a reply. The caller bounds how often, as the
// limits on retries would end a long reply that has outlived two backends.
func (r *Router) Resume(now time.Time, lease *Lease, outcome Outcome, rest Remainder) (Ticket, []Grant, error) {
	return r.resubmit(now, lease, outcome, &rest)
}

// Alternatives lists the other backends of a lease's model.
func (r *Router) Alternatives(lease *Lease) (backends []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if model := r.models[lease.Model]; model != nil {
		for _, m := range model.members {
			if m.host.ID != lease.Backend {
				backends = append(backends, m.host.ID)
			}
		}
	}
	return backends
}

func (r *Router) resubmit(now time.Time, lease *Lease, outcome Outcome, rest *Remainder) (Ticket, []Grant, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	j := lease.held.job
	before, _ := r.retries.culprit(now, j.Digest)
	if !r.finish(now, lease, &outcome) {
		return 0, nil, ErrNoRetry
	}
	h := lease.held.member.host
	knownKiller := before.everywhere && outcome.Fault == FaultBackend
	allowed := j.attempt < maxAttempts && j.crashes < maxCrashes
	if rest != nil {
		allowed = true
		j.PromptTokens, j.MaxOutput, j.Skip = rest.Prompt, rest.MaxOutput, slices.Concat(j.Skip, rest.Skip)
	}
	retried := allowed && !knownKiller && r.prepareRetry(j, h, &outcome) && r.admit(now, j) == nil
	// A backend that has just turned a request away may be gone. Its report is
	// given a moment to arrive before the queue is fed to it.
	if outcome.Fault == FaultUnavailable {
		r.queue.reconsider = earliest(r.queue.reconsider, now.Add(20*time.Millisecond))
	} else {
		r.offer(now, h)
	}
	if !retried {
		return 0, r.collect(), ErrNoRetry
	}
	return j.ticket, r.collect(), nil
}

// prepareRetry narrows the job to the backends that may do better, and reports
// whether it gets another attempt.
func (r *Router) prepareRetry(j *job, failed *host, outcome *Outcome) bool {
	switch outcome.Fault {
	case FaultNone, FaultCanceled, FaultRequest:
		return false
	case FaultContext:
		j.MinPromptTokens = max(j.MinPromptTokens, outcome.NeedContext)
		if size := failed.report.Context; size > 0 {
			j.MinPromptTokens = max(j.MinPromptTokens, size+1)
		}
	default:
	}
	j.attempt++
	j.Skip = append(slices.Clip(j.Skip), failed.ID)

	// Images, tools and grammars are where speculation breaks.
	j.plainOnly = outcome.Fault == FaultBackend && j.Features != 0
	if j.plainOnly && r.bind(j) != nil {
		j.plainOnly = false
	}
	if r.bind(j) != nil {
		return false
	}
	if slices.ContainsFunc(j.model.members, func(m *member) bool { return j.fits(m) && !m.host.failing }) {
		return true
	}
	if r.retries.budget < 1 {
		return false
	}
	r.retries.budget--
	return true
}
