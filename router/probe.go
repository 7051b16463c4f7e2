package router

import "github.com/draftgate/draftgate/internal/estimate"

// probe returns the candidate that should get the job instead of the best one, to
// find out whether it still is the worse, or nil. internal/estimate says when that pays.
func (r *Router) probe(j *job, candidates []candidate, best *candidate) (chosen *candidate) {
	if j.only != "" || j.attempt > 1 || j.Features&Logprobs != 0 {
		return nil
	}
	for i := range candidates {
		c := &candidates[i]
		// A conversation isn't taken from a cache that saves it much.
		if c == best || !c.Free || best.Warm && c.Prefill-best.Prefill > best.Decode/2 {
			continue
		}
		if r.wantsProbe(j, c, best) && (chosen == nil || c.Unused > chosen.Unused) {
			chosen = c
		}
	}
	return chosen
}

func (r *Router) wantsProbe(j *job, c, best *candidate) bool {
	if dropped, due := c.member.Dropped(&j.text, best.member.Backend); dropped {
		return due
	}
	if c.Pool == best.Pool && c.Unused <= best.Unused {
		return false // It has just had its turn.
	}
	// A rule and a cache outrank curiosity, unless the best choice is itself in doubt.
	if troubled := best.member.InDrop(&j.text) || best.member.abandoned > 1; (best.Preferred || best.Warm) && !troubled {
		return false
	}
	return c.member.WorthTrying(&j.text, &c.work, estimate.Rival{
		Backend: best.member.Backend, Cost: best.cost().Seconds(), Waiting: len(r.queue.jobs),
		Behind: (c.cost() - best.cost()).Seconds(),
	})
}
