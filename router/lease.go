package router

import (
	"slices"
	"time"
)

// A reservation is the router's side of a Lease.
type reservation struct {
	job      *job
	member   *member
	started  time.Time
	finished bool
	// overbooked is set if the host had no slot for it yet.
	overbooked bool

	prefill, decode float64 // predicted seconds
	asked           int     // the draft depth in Lease.Request, if that has one

	device *device
	area   float64 // device.area at the start
	peak   int     // the most requests that the host held meanwhile

	turn   *turn
	cached float64 // predicted tokens
	cache  cacheExpectation
}

// grant reserves a slot of the candidate for the job.
func (r *Router) grant(now time.Time, j *job, c *candidate, reason Reason) {
	m := c.member
	p, h := m.pool, m.host
	asked := m.DepthToAsk(now, j.only != "" || j.assigned != nil || j.Features&Logprobs != 0)
	lease := &Lease{
		Model: j.Model, Pool: p.Name, Role: p.Role, Profile: p.spec.Profile, Backend: h.ID,
		Category: j.Category, Reason: j.reasonFor(reason), Attempt: j.attempt, Request: m.requestFields(asked),
		Depth: p.Depth, FixedDepth: p.FixedDepth() > 0, Conversation: j.conversation(), Strayed: j.strays(),
		Waited: max(now.Sub(j.queued), 0), Predicted: duration(c.Service()),
		held: reservation{
			job: j, member: m, started: now, device: h.device, overbooked: h.overbooked(),
			prefill: c.Prefill + c.Overhead, decode: c.Decode, cached: c.cached, asked: asked,
		},
	}
	lease.StreamPatience, lease.ReplyPatience = patience(j, c)
	lease.held.cache = j.expectCache(m)

	h.running = append(h.running, lease)
	h.served = true
	r.charge(j, h, lease.Predicted.Seconds(), false)
	if j.MaxConcurrent > 0 {
		r.limits.running.add(j.Key, 1)
	}
	h.device.add(now, 1)
	lease.held.area = h.device.area
	for _, running := range h.running[max(len(h.running)-maxPeaks, 0):] {
		running.held.peak = max(running.held.peak, h.load())
	}
	r.noteDemand()
	if len(j.Prefixes) > 0 {
		record(&r.journal, &r.journal.body.Turns, j.sharedTurn(now, m))
		lease.held.turn = j.model.conversations.remember(j, m.instance)
	}

	m.Sent(&j.text)
	r.grants = append(r.grants, Grant{Ticket: j.ticket, Lease: lease})
}

// patience is far past the prediction, and assumes a cold cache and the longest
// likely reply: a slow backend must not be taken for a dead one.
func patience(j *job, c *candidate) (stream, reply time.Duration) {
	stream = leastPatience + duration(patienceFactor*(c.member.Prefill(j.prompt)*float64(c.member.host.load()+1)+c.Overhead))
	longer := j.limit(patienceFactor*j.text.Output) / max(j.text.Output, 1)
	return stream, stream + duration(patienceFactor*c.Decode*longer)
}

// remaining predicts the seconds until the lease ends. One that is overdue may well
// take as long again.
func (l *Lease) remaining(now time.Time) float64 {
	held := &l.held
	left := held.prefill + held.decode - now.Sub(held.started).Seconds()
	return max(left, held.decode*stillToCome, -left/2)
}

// finish frees the lease's slot. It reports false if that was done before.
func (r *Router) finish(now time.Time, lease *Lease, outcome *Outcome) bool {
	held := &lease.held
	if held.finished || held.member == nil {
		return false
	}
	held.finished = true
	m, h := held.member, held.member.host
	at := slices.Index(h.running, lease)
	h.running = slices.Delete(h.running, at, at+1)
	h.peers.freed = now
	r.noteDemand()
	concurrency := float64(h.device.load)
	h.device.add(now, -1)
	if elapsed := now.Sub(held.started).Seconds(); elapsed > 0 && held.device == h.device {
		concurrency = max((h.device.area-held.area)/elapsed, 1)
	}
	concurrency += float64(h.foreign())
	lease.Concurrency = concurrency

	j := held.job
	// A backend's stall isn't the key's doing.
	r.charge(j, h, (min(now.Sub(held.started), lease.ReplyPatience) - lease.Predicted).Seconds(), true)
	r.releasePlace(now, j)
	if held.turn != nil {
		end := j.turnEnd(outcome)
		held.turn.end(now, j.model, &end)
		record(&r.journal, &r.journal.body.Ends, sharedEnd{m.source(), j.hash(), end})
	}
	r.noteDecision(now, lease, outcome)
	r.noteFault(j, h, outcome.Fault)
	if outcome.Looping {
		m.looping++ // even if it failed, as an endless loop must
	}
	if outcome.DepthLimit > 0 && !m.retired {
		m.RefusedDepth(now, held.asked, outcome.DepthLimit)
		r.publish(now, m)
	}
	switch {
	case m.retired || outcome.Fault == FaultCanceled:
	case outcome.Fault == FaultNone:
		r.succeed(now, lease, outcome, concurrency)
	case held.turn != nil:
		held.turn.prompt = nil // the backend doesn't hold this prompt
	}
	return true
}
