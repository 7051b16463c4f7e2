package router

import (
	"slices"
	"time"
)

// noteFault remembers how an attempt ended, for the retries of later ones.
func (r *Router) noteFault(j *job, h *host, fault Fault) {
	switch fault {
	case FaultNone:
		h.failing = false
		for _, other := range j.failedOn() {
			other.lastFailed = 0
		}
	case FaultUnavailable:
		h.failing = true
	case FaultBackend:
		j.crashes++
		h.lastFailed = j.Digest
	default:
	}
}

// failedOn returns the backends whose latest failure was this request.
func (j *job) failedOn() (hosts []*host) {
	for _, in := range j.model.instances {
		if j.Digest != 0 && in.host.lastFailed == j.Digest {
			hosts = append(hosts, in.host)
		}
	}
	return hosts
}

// Suspect reports whether a FaultBackend on this lease is likelier the doing of the
// request than of the backend, because the same request has failed before. Call it
// before Finish or Retry.
func (r *Router) Suspect(_ time.Time, lease *Lease) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return lease.held.job.crashes > 0 || len(lease.held.job.failedOn()) > 0
}

// Retry finishes a failed lease and submits its request again, for another
// backend. The grants are valid even with an error, which is ErrNoRetry.
func (r *Router) Retry(now time.Time, lease *Lease, outcome Outcome) (Ticket, []Grant, error) {
	return r.resubmit(now, lease, outcome, nil)
}

func (r *Router) resubmit(now time.Time, lease *Lease, outcome Outcome, rest *Remainder) (Ticket, []Grant, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	j := lease.held.job
	// A request that two backends took and failed may be what kills them. It must not
	// reach them all, either now or when its client sends it again.
	knownKiller := outcome.Fault == FaultBackend && len(j.failedOn()) > 1
	if !r.finish(now, lease, &outcome) {
		return 0, nil, ErrNoRetry
	}
	h := lease.held.member.host
	allowed := rest != nil || j.attempt < maxAttempts && j.crashes <= 1
	if rest != nil {
		j.PromptTokens, j.MaxOutput, j.Skip = rest.Prompt, rest.MaxOutput, slices.Concat(j.Skip, rest.Skip)
	}
	retried := allowed && !knownKiller && r.prepareRetry(j, h, &outcome) && r.admit(now, j) == nil
	if outcome.Fault == FaultUnavailable {
		r.queue.reconsider = earliest(r.queue.reconsider, now.Add(jitter))
	} else {
		r.offerAfter(now, lease)
	}
	if !retried {
		return 0, r.collect(), ErrNoRetry
	}
	return j.ticket, r.collect(), nil
}

// mayComeBack reports whether a failure looks like the end of a process that the host's
// owner will replace. The request can fail before or after the owner hears of that end,
// and before or after the host's report changes.
func (h *host) mayComeBack(outcome *Outcome) bool {
	gone := outcome.Disconnected || outcome.Fault == FaultUnavailable && h.held()
	return h.restarting() || gone && (h.residency.State == Up || h.held())
}

// prepareRetry narrows the job to the backends that may do better, and reports
// whether it gets another attempt.
func (r *Router) prepareRetry(j *job, failed *host, outcome *Outcome) bool {
	switch outcome.Fault {
	case FaultNone, FaultCanceled, FaultRequest:
		return false
	case FaultContext:
		j.MinPromptTokens = max(j.MinPromptTokens, outcome.NeedContext, failed.report.Context+1)
	default:
	}
	j.attempt, j.assigned = j.attempt+1, nil
	if failed.mayComeBack(outcome) {
		return r.bind(j) == nil // It may be the only one, and will be another process.
	}
	j.Skip = append(slices.Clip(j.Skip), failed.ID)

	// Images, tools and grammars are where speculation breaks.
	j.plainOnly = outcome.Fault == FaultBackend && j.Features != 0
	j.plainOnly = j.plainOnly && r.bind(j) == nil
	if r.bind(j) != nil {
		return false
	}
	if slices.ContainsFunc(j.model.members, func(m *member) bool { return j.fits(m) && !m.host.failing }) {
		return true
	}
	if r.retries < 1 {
		return false
	}
	r.retries--
	return true
}
