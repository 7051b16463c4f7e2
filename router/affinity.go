package router

import (
	"math/bits"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// conversations remembers where recent prompts went, by their hashes alone.
type conversations struct {
	turns recentTurns
	// starts counts the conversations that began with a shared prefix.
	starts *simplelru.LRU[uint64, int]
}

const (
	maxTurns   = 1 << 14
	maxShared  = 1 << 10
	maxHolders = 4 // backends that one conversation is looked for on
)

func newConversations() conversations {
	// NewLRU fails only for a size that isn't positive.
	starts, _ := simplelru.NewLRU[uint64, int](maxShared, nil)
	return conversations{recentTurns{places: map[uint64]int32{}}, starts}
}

// A turn is a prompt that a backend has seen.
type turn struct {
	member *member
	served int64 // host.served when it was sent
	output int   // the reply is in the cache too
	yield  turnYield
}

// A turnYield is how well a conversation's reply drafted.
type turnYield struct {
	pool                      *pool
	stepsPerToken, acceptance float64
	weight                    float64 // zero if unknown
	epoch                     int64
	// habit is the best acceptance of the conversation's turns, slowly fading.
	habit float64
}

const habitFade = 0.98

// A holder is a backend that has seen the start of a job's prompt.
type holder struct {
	turn   *turn
	tokens float64
	// continued is set if the job is a later turn, rather than a repeat.
	continued bool
}

// recall finds the backends that may hold the job's prompt, and its last turn.
func (c *conversations) recall(j *job) {
	j.holders, j.lastTurn, j.continued = nil, turnYield{}, false
	for i := len(j.Prefixes) - 1; i >= 0 && len(j.holders) < maxHolders; i-- {
		t, ok := c.turns.get(j.Prefixes[i].Hash)
		if !ok {
			continue
		}
		continued := i < len(j.Prefixes)-1
		j.continued = j.continued || continued
		if continued && j.lastTurn.weight == 0 {
			j.lastTurn = t.yield
		}
		if j.holder(t.member) == nil {
			tokens := min(j.model.lengths.prompt(j.Prefixes[i].Tokens)+float64(t.output), j.prompt)
			j.holders = append(j.holders, holder{t, tokens, continued})
		}
	}
	j.sharers, _ = c.starts.Peek(j.Shared.Hash)
}

func (j *job) holder(m *member) *holder {
	for i := range j.holders {
		if j.holders[i].turn.member == m {
			return &j.holders[i]
		}
	}
	return nil
}

// remember notes that a member is about to see the job's prompt.
func (c *conversations) remember(j *job, m *member) *turn {
	if j.Shared.Tokens > 0 {
		m.cache.share(j.Shared.Hash)
		if len(j.holders) == 0 {
			starts, _ := c.starts.Peek(j.Shared.Hash)
			c.starts.Add(j.Shared.Hash, starts+1)
		}
	}
	if len(j.Prefixes) == 0 {
		return nil
	}
	t := &turn{member: m, served: m.host.served, yield: j.lastTurn}
	c.turns.add(j.Prefixes[len(j.Prefixes)-1].Hash, t)
	return t
}

// A cache is what is known of a member's prompt cache. Engines don't say how
// much they keep, so that is learned from the replies.
type cache struct {
	// hits is the share of a known prefix that was still there, by the binary
	// magnitude of the number of requests that had come between.
	hits    [12]mean
	shared  [8]uint64 // the latest shared prefixes, most recent first
	emptied int64     // host.served at its last restart
}

func (c *cache) forget(served int64) { c.emptied, c.shared = served, [8]uint64{} }

func (c *cache) share(hash uint64) {
	for i := range c.shared {
		if c.shared[i], hash = hash, c.shared[i]; hash == c.shared[0] {
			return
		}
	}
}

func (c *cache) holdsShared(hash uint64) bool {
	for _, held := range c.shared {
		if held == hash {
			return true
		}
	}
	return false
}

func (m *member) cacheAge(t *turn) int {
	return min(bits.Len64(uint64(m.host.served-t.served)), len(m.cache.hits)-1)
}

// cached predicts the tokens of the job's prompt that the member won't have to
// process, and whether that is because it served the conversation before.
func (m *member) cached(j *job) (tokens float64, warm bool) {
	if m.cache.holdsShared(j.Shared.Hash) {
		tokens = j.shared
	}
	h := j.holder(m)
	if h == nil || h.turn.served <= m.cache.emptied {
		return tokens, false
	}
	// The floor keeps a conversation in place on an engine that doesn't report
	// its cache.
	hit := max(m.cache.hits[m.cacheAge(h.turn)].lean(1, 1), 0.2)
	return tokens + max(h.tokens-tokens, 0)*hit, h.continued
}

// invested returns the uncached tokens that the job shouldn't be charged for. A
// popular system prompt is processed once for all who follow; charging it to
// the first would keep everyone on the one backend that has it.
func (m *member) invested(j *job, cached float64) float64 {
	return max(j.shared-cached, 0) * float64(j.sharers) / float64(j.sharers+1)
}
