package replay

import (
	"math/rand/v2"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/draftgate/draftgate/internal/sim"
	"github.com/draftgate/draftgate/internal/sim/engine"
	"github.com/draftgate/draftgate/router"
)

// linkTurns finds each request's last turn.
func (r *Replay) linkTurns() {
	latest := map[uint64]*request{}
	for q := range r.served {
		if q.Conversation != 0 {
			q.last, latest[q.Conversation] = latest[q.Conversation], q
		}
	}
}

// cached returns the tokens of the prompt that its backend didn't have to read. An engine that
// doesn't say is taken to have kept the last turn.
func (q *request) cached() int {
	cached := q.CachedTokens
	if q.CacheUnknown && q.last != nil && q.last.Backend == q.Backend {
		cached = q.last.InputTokens
	}
	return max(min(cached, q.InputTokens-1), 0)
}

// reusable returns the tokens of the prompt that some simulated backend may have cached.
func (r *Replay) reusable(q *request) int {
	tokens := q.cached()
	switch cause := router.MissCause(q.MissCause); {
	case q.CacheUnknown && q.last != nil:
		tokens = q.last.InputTokens
	case cause == router.MissMoved, cause == router.MissEvicted && r.Today.cacheKnown(q.Backend):
		tokens += q.RereadTokens // The simulator decides again whether these are lost.
	}
	return max(min(tokens, q.InputTokens-1), 0)
}

// newWorkload makes a conversation of the turns that each waited for the last one's reply.
func (r *Replay) newWorkload() *sim.Workload {
	w := &sim.Workload{Scenario: sim.History}
	conversations, logged := map[*request]int{}, map[*request]*sim.LoggedRequest{}
	standIn := r.standIns()
	turnedAway, keptMisses := 0, 0
	for i := range r.requests {
		q := &r.requests[i]
		like := q
		if !served(q.Record) {
			like, turnedAway = standIn(q.Key), turnedAway+1
		} else if q.MissCause == string(router.MissEvicted) && !r.Today.cacheKnown(q.Backend) {
			keptMisses++
		}
		logged[q] = r.newLogged(like, uint64(i+1), logged[q.last])
		turn := sim.Turn{
			Size:  sim.Size{Prompt: max(like.InputTokens, 1), Output: like.OutputTokens},
			Label: like.category, Acceptance: like.acceptance, Slowness: like.slowness, ToolCall: q.ToolCall, Logged: logged[q],
		}
		if q.waitedForLast() {
			conversations[q], turn.Pause = conversations[q.last], duration(max(q.arrived-q.last.ended(), 0))
		} else {
			conversations[q] = len(w.Conversations)
			w.Conversations = append(w.Conversations, sim.Conversation{Start: duration(q.arrived), Category: like.category})
		}
		c := &w.Conversations[conversations[q]]
		c.Turns = append(c.Turns, turn)
	}
	r.noteIf(turnedAway > 0, "%d requests never got a slot. Their sizes are drawn from those that did, and a client's retries count as further requests.", turnedAway)
	r.noteIf(keptMisses > 0, "The size of the prompt cache isn't known, so the %d turns that were evicted from it are read again on every fleet. More backends may gain more than is shown.", keptMisses)
	return w
}

// waitedForLast reports whether the request came after its last turn's reply.
func (q *request) waitedForLast() bool {
	// A client may send its next turn on the reply's last token, just before the request ends.
	const overlap = 0.05
	return q.last != nil && q.arrived > q.last.ended()-min(overlap, q.last.TotalSeconds/2)
}

// standIns returns a function that draws a request that was served: one of a key's, if it has any.
func (r *Replay) standIns() func(key string) *request {
	all, byKey := slices.Collect(r.served), map[string][]*request{}
	for _, q := range all {
		byKey[q.Key] = append(byKey[q.Key], q)
	}
	random := rand.New(rand.NewPCG(1, 1))
	return func(key string) *request {
		if own := byKey[key]; len(own) > 0 {
			return own[random.IntN(len(own))]
		}
		return all[random.IntN(len(all))]
	}
}

// newLogged says what a request's prompt shares with others. It gets the new text unless it
// goes on from its last turn, which may be nil.
func (r *Replay) newLogged(q *request, newText uint64, last *sim.LoggedRequest) *sim.LoggedRequest {
	reusable := r.reusable(q)
	logged := &sim.LoggedRequest{
		Text: newText, NewTokens: q.InputTokens - reusable, Key: q.Key,
		// What a first turn found cached is a start that the client's other prompts have too.
		Shared: engine.Span{Key: xxhash.Sum64String(q.Key), Tokens: reusable},
	}
	if q.Reason == string(router.ReasonPinned) {
		logged.Pin = q.Pool
	}
	lost := q.MissCause != "" && q.MissCause != string(router.MissChanged) // by the backend, not by the client
	if last != nil && last.Shared.Tokens < q.InputTokens && (lost || 2*reusable >= q.last.InputTokens) {
		logged.Text, logged.Shared = last.Text, last.Shared
	}
	return logged
}
