package router

import (
	"math"
	"math/bits"
)

// Some replies say how long they took, but not what was drafted. Their steps are
// then inferred: step time doesn't depend on the text, so at a load where it is
// known, a reply's speed gives its tokens per step.

// anchors counts a member's replies by the binary magnitude of their load.
type anchors [8]uint8

// anchorReplies is how many replies at a load are taken to show its step time,
// before later ones are set against it.
const anchorReplies = 3

// note counts a reply, and reports whether its load was known before it.
func (a *anchors) note(concurrency float64) bool {
	seen := &a[min(bits.Len(uint(concurrency+0.5))-1, len(a)-1)]
	if *seen < anchorReplies {
		*seen++
		return false
	}
	return true
}

// split fills in the decoding time of a reply that was timed only as a whole,
// unless the prefill is too large a part of it to guess.
func (m *member) split(s *sample) {
	if s.Decode > 0 || s.Elapsed <= 0 {
		return
	}
	if prefill := duration(m.prefill(float64(max(s.PromptTokens, 1)))); prefill < s.Elapsed/3 {
		s.Decode = s.Elapsed - prefill
	}
}

// infer fills in an uncounted reply's draft counts. It reports whether its time
// should teach the step time: it shouldn't once it has been put down to the text.
func (m *member) infer(s *sample, loadKnown bool) (teachesStep bool) {
	tokens, depth := float64(s.OutputTokens-1), m.pool.workingDepth()
	yield := 1 / m.stepsPerToken(m.pool.cells[s.Category].stepsPerToken)
	teachesStep = true
	if loadKnown && m.pace.Step.Weight > 0 {
		implied := m.curve().at(s.Concurrency) * tokens / s.Decode.Seconds()
		yield = clamp(implied, 1, float64(depth+1))
		teachesStep = yield != implied // no text could explain it
	}
	s.Steps = max(int(math.Round(tokens/yield)), 1)
	s.Drafted = s.Steps * depth
	s.Accepted = min(int(tokens)-s.Steps, s.Drafted)
	return teachesStep
}
