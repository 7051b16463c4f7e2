package router

import (
	"time"

	"github.com/draftgate/draftgate/profiles"
)

// A sample is all that one whole reply teaches.
type sample struct {
	Outcome
	Category    profiles.Category `json:"category"`
	Variant     variant           `json:"variant,omitempty"`
	Estimate    int               `json:"estimate,omitempty"` // Request.PromptTokens
	Concurrency float64           `json:"concurrency"`        // on the device, averaged over the request
	Continued   bool              `json:"continued,omitempty"`
	Probe       bool              `json:"probe,omitempty"`
	// Habit is the per-token acceptance of its conversation's earlier turns, if known.
	Habit float64 `json:"habit,omitempty"`
}

// minOutput is the shortest reply whose figures mean anything. llama-server
// drafts nothing for one or two tokens.
const minOutput = 4

// counts returns the tokens that came from steps, and those steps. The first
// token comes from the prefill.
func (s *sample) counts() (tokens, steps int) {
	tokens = s.OutputTokens - 1
	if s.Steps > 0 {
		return s.Steps + s.Accepted, s.Steps
	}
	return tokens, tokens - s.Accepted
}

func (s *sample) possible() bool {
	_, steps := s.counts()
	return s.Accepted >= 0 && s.Accepted <= s.Drafted && steps > 0
}

// tally weighs a reply by its steps, with diminishing returns: a long reply
// measures its own text well, but is still one text.
func (s *sample) tally(depth int) tally {
	tokens, steps := s.counts()
	weight := float64(steps) / float64(steps+25)
	yield := float64(tokens) / float64(steps)
	inferred := 0.0
	if s.Uncounted {
		inferred = float64(s.Drafted)
	}
	return tally{
		Inferred: inferred,
		Weight:   weight,
		Steps:    weight / yield,
		A:        weight * profiles.TokenAcceptance(yield, depth),
		Drafted:  float64(s.Drafted),
		Accepted: float64(s.Accepted),
	}
}

// learn takes a reply from a member. It returns the reply's draft figures, which
// are zero if it had none to trust.
func (r *Router) learn(now time.Time, m *member, s *sample) tally {
	p := m.pool
	if r.plan.Frozen {
		p.model.lengths.add(s)
		return tally{}
	}
	if s.PromptTokens > 0 && s.Prefill > 0 {
		m.pace.Prefill.add(float64(s.PromptTokens), s.Prefill.Seconds(), 1, prefillWindow)
		p.pace.Prefill.add(float64(s.PromptTokens), s.Prefill.Seconds(), 1, prefillWindow)
	}
	if s.Looping {
		return tally{}
	}
	p.model.lengths.add(s)
	if s.OutputTokens < minOutput {
		return tally{}
	}
	if !s.possible() {
		m.impossible++
		return tally{}
	}

	m.split(s)
	teachesStep, usable := r.count(now, m, s)
	if !usable {
		return tally{}
	}
	tokens, steps := s.counts()
	reply := s.tally(p.workingDepth())
	if teachesStep && s.Decode > 0 {
		step := s.Decode.Seconds() / float64(steps)
		m.pace.addStep(s.Concurrency, step, reply.Weight)
		if !m.drafts.off() || p.workingDepth() == 0 {
			p.pace.addStep(s.Concurrency, step, reply.Weight)
		}
	}
	c := &p.cells[s.Category]
	c.replies++
	c.work.PromptTokens += int64(max(s.PromptTokens, 0))
	c.work.CachedTokens += int64(max(s.CachedTokens, 0))
	c.work.OutputTokens += int64(tokens + 1)
	c.work.Steps += int64(steps)
	if !s.Uncounted {
		c.drafted += int64(s.Drafted)
		c.accepted += int64(s.Accepted)
	}
	if m.drafts.off() {
		r.judgeSpeed(now, p.model, s.Category)
		return tally{}
	}

	if s.Probe && !c.health.low && !m.health.low {
		m.notePromise(s.Category, reply)
	}
	r.judge(now, m, s, reply)
	p.refresh()
	for _, other := range p.model.pools {
		other.refreshCell(s.Category)
	}
	r.judgeSpeed(now, p.model, s.Category)
	return reply
}

// count settles how many steps a reply took, if that can be known.
func (r *Router) count(now time.Time, m *member, s *sample) (teachesStep, usable bool) {
	if s.Uncounted = s.Uncounted && s.Drafted == 0; s.Uncounted {
		if s.Decode <= 0 {
			return false, false
		}
		if m.pool.depth == profiles.UnknownDepth && m.depth() == 0 {
			m.pool.model.refresh()
		}
		loadKnown := m.anchors.note(s.Concurrency)
		if m.drafts.off() || m.pool.workingDepth() == 0 {
			return true, true
		}
		return m.infer(s, loadKnown), true
	}
	m.anchors.note(s.Concurrency)
	_, steps := s.counts()
	r.noteDrafts(now, m, s.Drafted, steps)
	// Without counts it may have drafted and lost them, so its steps are unknown.
	return true, s.Drafted > 0 || m.drafts.off() || m.pool.irregular
}

// noteDrafts follows whether a member drafts, and how deep.
func (r *Router) noteDrafts(now time.Time, m *member, drafted, steps int) {
	p := m.pool
	if p.irregular && drafted == 0 {
		return // an n-gram draft found no match, which is a yield like any other
	}
	wasOff, wasSparse, wasDepth := m.drafts.off(), m.drafts.sparse, m.depth()
	m.drafts.add(drafted, steps)
	if skipsSteps(drafted, steps) {
		m.drafts.sparse = true
	}
	if m.drafts.off() != wasOff {
		m.pace.Step, m.pace.Level = line{}, mean{} // a step now means something else
	}
	if m.drafts.sparse != wasSparse || m.depth() != wasDepth && p.Depth == profiles.UnknownDepth {
		p.model.refresh()
	}
	shouldDraft := p.Depth > 0 || p.Role == profiles.Speed || p.Role == profiles.Acceptance
	if shouldDraft && m.drafts.bare >= bareStreak && !m.drafts.warned {
		m.drafts.warned = true
		r.emit(Event{Time: now, Kind: EventNotDrafting, Model: p.model.name, Pool: p.Name, Backend: m.host.URL})
	}
}

// absorb adds replies that raise no doubt to a cell's estimate, and to those of
// its parents.
func (p *pool) absorb(category profiles.Category, replies tally) {
	if replies.Weight == 0 {
		return
	}
	c := &p.cells[category]
	a := replies.A / replies.Weight
	if !c.health.fallen {
		c.health.usual.add(a, replies.Weight, usualWindow)
	}
	if c.health.low {
		c.recent.merge(replies, lowWindow)
		return
	}
	c.recent.merge(replies, cellWindow)
	p.overall.merge(replies, overallWindow)
	if !p.irregular && replies.Drafted > 0 {
		p.drafter[category].add(a, replies.Weight, cellWindow)
	}
}

// refine learns how a variant differs from its category.
func (p *pool) refine(s *sample, reply tally) {
	c := &p.cells[s.Category]
	if c.health.low || c.recent.Weight < 3 {
		return
	}
	ratio := clamp(reply.Steps/reply.Weight/c.stepsPerToken, 0.5, 2)
	c.variants.add(s.Variant, ratio, reply.Weight)
	p.variants.add(s.Variant, ratio, reply.Weight)
}
