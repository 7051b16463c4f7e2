package router

// probe returns the candidate that should get the job instead of the best one, to
// find out whether it still is the worse, or nil. internal/estimate says when that pays.
func (r *Router) probe(j *job, candidates []candidate, best *candidate) (chosen *candidate) {
	if !r.policyFor(j).adaptive() || r.plan.Frozen || j.only != "" || j.attempt > 1 || j.Features&Logprobs != 0 {
		return nil
	}
	for i := range candidates {
		c := &candidates[i]
		// A conversation isn't taken from a cache that saves it much.
		if c == best || !c.Free || best.Warm && c.Prefill-best.Prefill > best.Decode/2 {
			continue
		}
		if r.wantsProbe(j, c, best) && (chosen == nil || c.member.LastSent < chosen.member.LastSent) {
			chosen = c
		}
	}
	return chosen
}

func (r *Router) wantsProbe(j *job, c, best *candidate) bool {
	if dropped, due := c.member.Dropped(&j.text, best.member.Backend); dropped {
		return due
	}
	// A rule and a cache outrank curiosity, unless the best choice is itself in doubt.
	sameHost := c.member.host == best.member.host
	if (best.Preferred || best.Warm && !sameHost) && !best.member.InDrop(&j.text) {
		return false
	}
	return c.member.WorthTrying(&j.text, &c.Work, best.member.Backend, c.cost(), best.cost(), len(r.queue.jobs))
}
