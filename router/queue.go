package router

import (
	"fmt"
	"slices"
	"sort"
	"time"
)

// A queue holds the jobs that wait for a slot, by priority and then by arrival.
type queue struct {
	jobs []*job
	keys keyCounts // of the jobs
	// expiry is no later than the first time at which a job has waited too long.
	expiry time.Time
	// reconsider is when jobs that passed up a free slot should think again.
	reconsider time.Time
}

func (q *queue) insert(j *job) {
	at := sort.Search(len(q.jobs), func(i int) bool {
		o := q.jobs[i]
		return o.Priority < j.Priority || o.Priority == j.Priority && o.arrived.After(j.arrived)
	})
	q.jobs = slices.Insert(q.jobs, at, j)
	q.keys.add(j.Key, 1)
	if j.continues = j.last.prompt; j.continues != nil {
		j.continues.waiting = append(j.continues.waiting, j)
	}
}

func (q *queue) remove(j *job) {
	at := slices.Index(q.jobs, j)
	q.jobs = slices.Delete(q.jobs, at, at+1)
	q.keys.add(j.Key, -1)
	if p := j.continues; p != nil {
		p.waiting = slices.DeleteFunc(p.waiting, func(o *job) bool { return o == j })
	}
	j.expect(nil)
}

// expect records the candidate that a waiting job expects, so that others see the
// line for it.
func (j *job) expect(c *candidate) {
	if j.claim != nil {
		j.claim.claimed -= j.claimed
		j.claim = nil
	}
	if c != nil {
		if j.claim, j.claimed = c.member.host, 0; !c.Yields {
			j.claimed = duration(c.Service())
		}
		j.claim.claimed += j.claimed
	}
}

// admit gives a job its ticket, and a lease or a place in the queue.
func (r *Router) admit(now time.Time, j *job) error {
	if err := r.bind(j); err != nil {
		return err
	}
	r.tickets++
	j.last.prompt.resume(now, j.model)
	r.noteDemand()
	j.ticket, j.queued = r.tickets, now
	// A retry was admitted once, and isn't turned away now.
	room := len(r.queue.jobs) < r.plan.MaxWaiting || j.attempt > 1
	if r.place(now, j, room) {
		return nil
	}
	if !room && !r.awaitsLoad(j) {
		surplus := r.queue.surplus(j)
		err := fmt.Errorf("%w: %s and %d requests wait", ErrQueueFull, r.obstacle(now, surplus), len(r.queue.jobs))
		if surplus == j {
			j.expect(nil)
			return err
		}
		r.refuse(surplus, err)
	}
	r.queue.insert(j)
	if r.plan.MaxWait > 0 {
		r.queue.expiry = earliest(r.queue.expiry, now.Add(r.plan.MaxWait))
	}
	return nil
}

// obstacle tells a client why its request can't start.
func (r *Router) obstacle(now time.Time, j *job) string {
	if r.atLimit(now, j) {
		return fmt.Sprintf("this API key has its max_concurrent of %d running", j.MaxConcurrent)
	}
	return "every slot is busy"
}

// place grants the job a lease, unless it must or would rather wait.
func (r *Router) place(now time.Time, j *job, mayWait bool) bool {
	j.model.Advance(now)
	r.assign(now, j, mayWait)
	candidates := r.survey(now, j, mayWait)
	anyFree := slices.ContainsFunc(candidates, func(c candidate) bool { return c.Free })
	if anyFree && !mayWait {
		candidates = slices.DeleteFunc(candidates, func(c candidate) bool { return !c.Free })
	}
	index, reason := r.policyFor(j).choose(j, candidates, r.random.Float64())
	best := &candidates[index]
	if probed := r.probe(j, candidates, best); probed != nil {
		best, reason = probed, ReasonProbe
	}
	if best.Free {
		r.grant(now, j, best, reason)
		return true
	}

	j.expect(best)
	j.appraise(candidates)
	for i := range candidates {
		if h := candidates[i].member.host; h.leftForPeer(now, j) {
			r.queue.reconsider = earliest(r.queue.reconsider, h.peers.freed.Add(jitter))
		}
		r.deferUntil(j, candidates[i].member, candidates[i].recheck)
	}
	if anyFree {
		r.queue.reconsider = earliest(r.queue.reconsider, now.Add(max(duration(best.Wait/2), jitter)))
	}
	return false
}

// deferUntil notes that the job leaves a member's free slot to others until a time, if
// that isn't zero.
func (r *Router) deferUntil(j *job, m *member, recheck time.Time) {
	if recheck.IsZero() {
		return
	}
	r.queue.reconsider = earliest(r.queue.reconsider, recheck)
	if j.claim == m.host {
		// It must not keep the room that it leaves.
		j.claim.claimed -= j.claimed
		j.claimed = 0
	}
	if !j.deferred {
		j.deferred = true
		m.instance.totals.deferred++
	}
}

func (r *Router) refuse(j *job, err error) {
	r.queue.remove(j)
	r.noteDemand()
	r.grants = append(r.grants, Grant{Ticket: j.ticket, Err: err})
}

// review has the waiting jobs follow a change to the plan or the fleet.
func (r *Router) review(now time.Time) {
	for _, m := range r.models {
		m.Recast = false
	}
	for _, j := range slices.Clone(r.queue.jobs) {
		if err := r.bind(j); err != nil {
			r.refuse(j, err)
			continue
		}
		j.prospects = make([]prospect, len(j.model.pools))
		if !j.fitsHost(j.claim) {
			candidates := r.survey(now, j, true)
			best, _ := r.policyFor(j).choose(j, candidates, 0)
			j.expect(&candidates[best])
			j.appraise(candidates)
		}
	}
	r.offerAll(now)
}

// followRoles reviews the queue if what was learned has changed a pool's role,
// since pins and rules may name one.
func (r *Router) followRoles(now time.Time) {
	for _, m := range r.models {
		if m.Recast {
			r.review(now)
			return
		}
	}
}

// expire refuses the jobs that have waited too long.
func (r *Router) expire(now time.Time) {
	if r.queue.expiry.IsZero() || now.Before(r.queue.expiry) {
		return
	}
	r.queue.expiry = time.Time{}
	limit := r.plan.MaxWait
	if limit == 0 {
		return
	}
	for _, j := range slices.Clone(r.queue.jobs) {
		if deadline := j.queued.Add(limit); now.Before(deadline) {
			r.queue.expiry = earliest(r.queue.expiry, deadline)
		} else {
			err := fmt.Errorf("%w: the request waited for queue.max_wait, %s", ErrQueueTimeout, limit)
			if r.atLimit(now, j) {
				err = fmt.Errorf("%w, and %s", err, r.obstacle(now, j))
			}
			r.refuse(j, err)
		}
	}
}

// RetryAfter suggests when a refused request for the model may be sent again.
// It is from one second to a minute, above which some SDKs ignore it.
func (r *Router) RetryAfter(now time.Time, model string) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	var soonest time.Time
	if m := r.models[model]; m != nil {
		for _, member := range m.members {
			if h := member.host; h.Usable() && !h.free(now) {
				soonest = earliest(soonest, now.Add(h.wait(now, 0)))
			}
		}
	}
	return min(max(soonest.Sub(now), time.Second), time.Minute)
}
