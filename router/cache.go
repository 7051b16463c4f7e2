package router

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/draftgate/draftgate/internal/estimate"
)

// This file follows what each backend's prompt cache should hold. Engines drop the prompt
// that was used the longest ago, so the order of the requests and their sizes tell.

// A promptCache is the conversations that an instance has been sent.
type promptCache struct {
	instance *instance // nil once the backend has lost all that is here

	recent []*cachedPrompt // the latest first, up to maxRecent
	// added counts the tokens of all that have joined recent. They push further down the
	// prompts that have left it.
	added    float64
	requests int64
	shared   []uint64 // the latest shared prefixes, most recent first
}

// A cachedPrompt is a conversation's latest turn on one backend.
type cachedPrompt struct {
	cache   *promptCache
	backend string
	promptFacts
	// read is the tokens of its latest prompt that got a whole reply, and unfinished is set
	// if there has been a request since. What the backend holds of that one is unknown.
	read       float64
	unfinished bool
	output     float64 // tokens of its reply, which is in the cache too

	exposure estimate.Exposure // but for its Age
	request  int64             // promptCache.requests when it began
	listed   bool              // it is in promptCache.recent
	leftAt   float64           // promptCache.added when it left

	waiting []*job // its conversation's
	running int    // its conversation's requests
	remote  int    // of those running, the other replicas'
	// endedAt is when its reply ended. It is zero once the conversation has come back.
	endedAt time.Time
	ending  estimate.Ending
}

// promptFacts are what a request says of its prompt.
type promptFacts struct {
	tokens   float64
	shared   Prefix
	priority int
	key      string
	session  uint64
	parts    []Part
	// conversation is the ticket of its first turn. It is zero for another replica's.
	conversation Ticket
}

func (j *job) facts() *promptFacts {
	return &promptFacts{j.prompt, j.Shared, j.Priority, j.Key, j.Session, j.Parts, j.conversation()}
}

// conversation returns the ticket of the first turn of the job's conversation.
func (j *job) conversation() Ticket {
	if p := j.last.prompt; j.continued && p != nil && p.conversation != 0 {
		return p.conversation
	}
	return j.ticket
}

func (p *cachedPrompt) size() float64 { return p.tokens + p.output }

// exposed returns the prompt's exposure as it is now.
func (p *cachedPrompt) exposed() estimate.Exposure {
	e := p.exposure
	e.Age = p.cache.requests - p.request
	if !p.listed {
		e.Distance += p.cache.added - p.leftAt
	}
	return e
}

// hit predicts the share of the prompt that its backend still holds.
func (p *cachedPrompt) hit() float64 { return p.cache.instance.Cache.Hit(p.exposed()) }

// cacheSlots returns how many prompts the host keeps apart from its bounded cache.
// llama-server has one in each slot, but where the slots share their context it moves the
// idle ones out as soon as a request starts. Other engines have one store for all.
func (h *host) cacheSlots() int {
	switch {
	case h.report.Engine != "llamacpp":
		return 0
	case h.report.SharedContext:
		return max(h.load(), 1)
	}
	return max(h.report.Slots, 1)
}

// distances yields the recent prompts but one, each with the tokens that the cache must hold in
// order to keep it, once so many newcomers have taken slots. That is zero for those in a slot.
func (in *instance) distances(but *cachedPrompt, newcomers int) iter.Seq2[*cachedPrompt, float64] {
	return func(yield func(*cachedPrompt, float64) bool) {
		slots, running, total := max(in.host.cacheSlots()-newcomers, 0), 0, 0.0
		for _, p := range in.cache.recent {
			if p.running > 0 && p != but {
				running++
			}
		}
		busySlots, idleSlots := slots, slots-running
		for _, p := range in.cache.recent {
			distance := 0.0
			switch {
			case p == but:
				continue
			case p.running > 0 && busySlots > 0:
				busySlots--
			case idleSlots > 0:
				idleSlots--
			default:
				total += p.size()
				distance = total
			}
			if !yield(p, distance) {
				return
			}
		}
	}
}

// overwrites returns the idle prompt that a request would cost its place in llama-server
// however much RAM that has, or nil. A request that shares half of a slot's prompt takes the
// slot, and no copy is kept. And where the slots share one context, a prompt can't be fetched
// back beside another that leaves it no room. Neither befalls a request that is in a slot.
func (in *instance) overwrites(facts *promptFacts, own *cachedPrompt) *cachedPrompt {
	inSlot := func(p *cachedPrompt) bool { return p.exposure == estimate.Exposure{} && p.running == 0 }
	if own != nil && inSlot(own) {
		return nil
	}
	h := in.host
	for _, p := range in.cache.recent[:min(h.cacheSlots(), len(in.cache.recent))] {
		similar := p.shared.Hash == facts.shared.Hash && 2*in.model.Lengths.Prompt(facts.shared.Tokens) >= p.size()
		crowded := h.report.SharedContext && p.size()+facts.tokens > float64(h.context())
		if inSlot(p) && (similar || crowded) {
			return p
		}
	}
	return nil
}

// begin notes that the instance is about to read a prompt, in place of own if that isn't nil.
func (in *instance) begin(own *cachedPrompt, facts *promptFacts) *cachedPrompt {
	c := in.cache
	if lost := in.overwrites(facts, own); lost != nil {
		lost.exposure.Overwritten = true
	}
	if facts.shared.Hash != 0 {
		c.shared = slices.Insert(slices.DeleteFunc(c.shared, func(h uint64) bool { return h == facts.shared.Hash }), 0, facts.shared.Hash)
		c.shared = c.shared[:min(len(c.shared), maxCached)]
	}
	p := own
	if p == nil {
		p = &cachedPrompt{cache: c, backend: in.host.ID}
	}
	if c.added += facts.tokens; p.listed {
		c.added -= p.tokens
		c.recent = slices.DeleteFunc(c.recent, func(o *cachedPrompt) bool { return o == p })
	}
	p.promptFacts, p.output, p.exposure, p.listed, p.endedAt = *facts, 0, estimate.Exposure{}, true, time.Time{}
	c.requests++
	p.request, p.unfinished = c.requests, true
	p.running++
	c.recent = slices.Insert(c.recent, 0, p)
	for each, distance := range in.distances(nil, 0) {
		each.exposure.Distance = max(each.exposure.Distance, distance)
	}
	if len(c.recent) > maxRecent {
		oldest := c.recent[maxRecent]
		oldest.listed, oldest.leftAt, oldest.parts = false, c.added, nil
		c.recent = slices.Delete(c.recent, maxRecent, maxRecent+1)
	}
	return p
}

// end takes a whole reply to the prompt. The conversation's pause begins.
func (p *cachedPrompt) end(now time.Time, m *model, e *turnEnd) {
	p.tokens, p.output = cmp.Or(float64(e.Prompt), p.tokens), float64(e.Output)
	p.read, p.unfinished, p.endedAt, p.ending = p.tokens, false, now, e.Ending
	m.Pauses[e.Ending].Ended()
}

// resume notes that the conversation's next turn has come.
func (p *cachedPrompt) resume(at time.Time, m *model) {
	if p != nil && !p.endedAt.IsZero() {
		m.Pauses[p.ending].Returned(at.Sub(p.endedAt).Seconds())
		p.endedAt = time.Time{}
	}
}

// forgetRemote is for when no other replica has a request there. One that has died, or runs
// an older release, never says that its own have ended.
func (c *promptCache) forgetRemote() {
	for _, p := range c.recent {
		p.running, p.remote = p.running-p.remote, 0
	}
}

// emptyCache notes that the backend holds no prompts.
func (in *instance) emptyCache() {
	if in.cache != nil {
		for _, p := range in.cache.recent {
			p.parts = nil
		}
		*in.cache = promptCache{}
	}
	in.cache = &promptCache{instance: in}
}
