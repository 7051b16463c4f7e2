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

	prefill, decode float64 // predicted seconds

	device *device
	area   float64 // device.area at the start
	peak   int     // the most requests that the host held meanwhile

	turn *turn
	// The cache that the job was expected to find, beyond the shared prefix.
	expected float64
	cacheAge int
}

// grant reserves a slot of the candidate for the job.
func (r *Router) grant(now time.Time, j *job, c *candidate, reason Reason) {
	m := c.member
	p, h := m.pool, m.host
	switch {
	case j.attempt > 1:
		reason = ReasonFailover
	case j.only != "":
		reason = j.onlyReason
	}
	lease := &Lease{
		Model: j.Model, Pool: p.Name, Role: p.role, Profile: p.Profile, Backend: h.ID,
		Category: j.Category, Reason: reason, Attempt: j.attempt,
		Waited: max(now.Sub(j.queued), 0), Predicted: c.service(),
		held: reservation{
			job: j, member: m, started: now, device: h.device,
			prefill: c.Prefill.Seconds(), decode: c.Decode.Seconds(),
		},
	}
	lease.StreamPatience, lease.ReplyPatience = patience(j, c)
	if held := j.holder(m); held != nil && held.turn.served > m.cache.emptied {
		lease.held.expected, lease.held.cacheAge = held.tokens-j.shared, m.cacheAge(held.turn)
	}

	h.running = append(h.running, lease)
	h.served++
	h.device.add(now, 1)
	lease.held.area = h.device.area
	for _, running := range h.running[max(len(h.running)-crowdSpan, 0):] {
		running.held.peak = max(running.held.peak, h.load())
	}
	lease.held.turn = j.model.conversations.remember(j, m)
	r.journal.changed = true
	if len(j.Prefixes) > 0 {
		record(&r.journal, &r.journal.body.Turns, sharedTurn{m.source(), j.Prefixes[len(j.Prefixes)-1].Hash, j.Shared.Hash})
	}

	j.model.requests++
	j.model.service.add(c.service().Seconds(), 1, overallWindow)
	m.used = j.model.requests
	for _, other := range j.model.pools {
		other.cells[j.Category].waiting++
	}
	c.member.pool.cells[j.Category].visit()
	r.grants = append(r.grants, Grant{Ticket: j.ticket, Lease: lease})
}

// crowdSpan bounds the leases whose peak load a new one updates. Engines that
// break under load do so at a handful of requests.
const crowdSpan = 16

// visit notes a request for the cell. After a long gap its old replies count for
// less, so that the few new ones can move it.
func (c *cell) visit() {
	if c.waiting > probeSpacing && !c.health.low {
		c.recent.scale(1 / (1 + float64(c.waiting)/200))
	}
	c.waiting = 0
}

const leastPatience = time.Second

// patience is far past the prediction, and assumes a cold cache and the longest
// likely reply: a slow backend must not be taken for a dead one.
func patience(j *job, c *candidate) (stream, reply time.Duration) {
	known := false
	for _, m := range j.model.members {
		if _, known = m.knownCurve(); known {
			break
		}
	}
	if !known {
		return 0, 0
	}
	const margin = 5
	stream = leastPatience + duration(margin*c.member.prefill(j.prompt)*float64(c.InFlight+1))
	longest := 10 * j.output
	if j.MaxOutput > 0 {
		longest = min(longest, float64(j.MaxOutput))
	}
	return stream, stream + duration(margin*c.Decode.Seconds()*longest/max(j.output, 1))
}

// remaining predicts the seconds until the lease ends. Replies vary so widely
// in length that one which has run long is not about to end.
func (l *Lease) remaining(now time.Time) float64 {
	held := &l.held
	elapsed := now.Sub(held.started).Seconds()
	return max(held.prefill+held.decode-elapsed, held.decode*0.8, (elapsed-held.prefill)/3, held.prefill/10)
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
	h.peers.freed, r.journal.changed = now, true
	concurrency := float64(h.device.load)
	h.device.add(now, -1)
	if elapsed := now.Sub(held.started).Seconds(); elapsed > 0 && held.device == h.device {
		concurrency = max((h.device.area-held.area)/elapsed, 1)
	}
	concurrency += float64(h.foreign())

	r.decisions.note(now, lease, outcome)
	r.retries.note(now, held.job, h, outcome.Fault)
	if outcome.Looping {
		m.looping++ // even if it failed, as an endless loop must
	}
	switch {
	case m.retired:
	case outcome.Fault == FaultCanceled:
		if now.Sub(held.started) > leastPatience {
			m.abandoned++
		}
	case outcome.Fault == FaultNone:
		m.abandoned = 0
		r.succeed(now, lease, outcome, concurrency)
	case held.turn != nil:
		held.turn.served = 0 // the backend doesn't hold this prompt
	}
	return true
}

func (r *Router) succeed(now time.Time, lease *Lease, outcome *Outcome, concurrency float64) {
	held := &lease.held
	j, m := held.job, held.member
	if outcome.Empty {
		m.empty++
	}
	if outcome.Drafted > 0 && held.peak > 1 {
		broken := outcome.Empty && outcome.Accepted == 0
		if m.host.crowd.note(now, broken, held.peak) {
			r.emit(Event{
				Time: now, Kind: EventCrowded, Model: j.Model, Pool: m.pool.Name,
				Backend: m.host.URL, Category: j.Category, Slots: m.host.crowd.limit,
			})
		}
		if broken {
			return // the load did this, not the text
		}
	}
	if held.expected >= 16 && outcome.PromptTokens > 0 {
		hit := clamp((float64(outcome.CachedTokens)-j.shared)/held.expected, 0, 1)
		m.cache.hits[held.cacheAge].add(hit, 1, 20)
	}

	s := sample{
		Outcome: *outcome, Category: j.Category, Variant: j.variant, Estimate: j.PromptTokens,
		Concurrency: concurrency, Continued: j.continued, Probe: lease.Reason == ReasonProbe, Habit: j.lastTurn.habit,
	}
	record(&r.journal, &r.journal.body.Replies, sharedReply{m.source(), s})
	reply := r.learn(now, m, &s)
	if held.turn == nil {
		return
	}
	held.turn.output = max(outcome.OutputTokens, 0)
	if reply.Drafted > 0 {
		held.turn.yield = turnYield{
			pool: m.pool, weight: reply.Weight, epoch: j.model.epoch,
			stepsPerToken: reply.Steps / reply.Weight, acceptance: reply.A / reply.Weight,
			habit: max(reply.A/reply.Weight, j.lastTurn.habit*habitFade),
		}
	}
}
