package router

import (
	"slices"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/draftgate/draftgate/internal/estimate"
)

// conversations remembers where recent prompts went, by their hashes alone.
type conversations struct {
	turns *simplelru.LRU[uint64, *turn]
	// starts counts the conversations that began with a shared prefix.
	starts *simplelru.LRU[uint64, int]
}

func newConversations() conversations {
	// NewLRU fails only for a size that isn't positive.
	turns, _ := simplelru.NewLRU[uint64, *turn](maxTurns, nil)
	starts, _ := simplelru.NewLRU[uint64, int](maxShared, nil)
	return conversations{turns, starts}
}

// A turn is a prompt that a backend has seen.
type turn struct {
	instance *instance
	served   int64 // host.served when it was sent
	output   int   // the reply is in the cache too
	drafted  estimate.Turn
}

// A holder is a backend that has seen the start of a job's prompt.
type holder struct {
	instance *instance // the turn's, kept here since ranking a queue looks it up for every job
	turn     *turn
	tokens   float64
	// continued is set if the job is a later turn, rather than a repeat.
	continued bool
}

// recall finds the backends that may hold the job's prompt, and its last turn.
func (c *conversations) recall(j *job) {
	j.holders, j.continued = nil, false
	for i := len(j.Prefixes) - 1; i >= 0 && len(j.holders) < maxHolders; i-- {
		t, ok := c.turns.Peek(j.Prefixes[i].Hash)
		if !ok {
			continue
		}
		continued := i < len(j.Prefixes)-1
		j.continued = j.continued || continued
		if continued && j.text.LastTurn.Pool == nil {
			j.text.LastTurn = t.drafted
		}
		if j.holder(t.instance) == nil && t.served > t.instance.emptied {
			tokens := min(j.model.Lengths.Prompt(j.Prefixes[i].Tokens)+float64(t.output), j.prompt)
			j.holders = append(j.holders, holder{t.instance, t, tokens, continued})
		}
	}
	j.sharers, _ = c.starts.Peek(j.Shared.Hash)
}

func (j *job) holder(in *instance) *holder {
	for i := range j.holders {
		if j.holders[i].instance == in {
			return &j.holders[i]
		}
	}
	return nil
}

// remember notes that a member is about to see the job's prompt.
func (c *conversations) remember(j *job, m *member) *turn {
	if j.Shared.Tokens > 0 {
		m.instance.share(j.Shared.Hash)
		if !j.continued {
			starts, _ := c.starts.Peek(j.Shared.Hash)
			c.starts.Add(j.Shared.Hash, starts+1)
		}
	}
	if len(j.Prefixes) == 0 {
		return nil
	}
	t := &turn{instance: m.instance, served: m.host.served, drafted: j.text.LastTurn}
	c.turns.Add(j.Prefixes[len(j.Prefixes)-1].Hash, t)
	return t
}

// share notes that the instance has been given a shared prefix.
func (in *instance) share(hash uint64) {
	in.shared = slices.Insert(slices.DeleteFunc(in.shared, func(h uint64) bool { return h == hash }), 0, hash)
	in.shared = in.shared[:min(len(in.shared), maxCached)]
}

// cached predicts the tokens of the job's prompt that the member won't have to
// process, and whether that is because it served the conversation before.
func (m *member) cached(j *job) (tokens float64, warm bool) {
	if slices.Contains(m.instance.shared, j.Shared.Hash) {
		tokens = j.shared
	}
	h := j.holder(m.instance)
	if h == nil {
		return tokens, false
	}
	hit := m.CacheHit(m.host.served - h.turn.served)
	return tokens + max(h.tokens-tokens, 0)*hit, h.continued
}

// invested returns the uncached tokens that the job shouldn't be charged for. A
// popular system prompt is processed once for all who follow; charging it to
// the first would keep everyone on the one backend that has it.
func (m *member) invested(j *job, cached float64) float64 {
	return max(j.shared-cached, 0) * float64(j.sharers) / float64(j.sharers+1)
}
