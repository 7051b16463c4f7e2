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

// suspectYield is the share of the expected yield under which a reply is no
// ordinary one, and so can't show a step time.
const suspectYield = 0.7

func (a *anchors) index(concurrency float64) int {
	return min(max(bits.Len(uint(concurrency+0.5))-1, 0), len(a)-1)
}

// heavier returns the nearest load above this one whose step time is known.
func (a *anchors) heavier(concurrency float64) (float64, bool) {
	for i := a.index(concurrency) + 1; i < len(a); i++ {
		if a[i] == anchorReplies {
			return float64(int(1) << i), true
		}
	}
	return 0, false
}

// note counts a reply, and reports whether its load was known before it.
func (a *anchors) note(concurrency float64) bool {
	seen := &a[a.index(concurrency)]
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
	most := s.Elapsed / 3
	switch prefill := duration(m.prefill(float64(max(s.PromptTokens, 1)))); {
	case prefill < most:
		s.Decode = s.Elapsed - prefill
	case m.pool.pace.Prefill.Weight == 0 && (!s.Uncounted || s.Drafted > 0):
		// Whole replies never measure the prefill, so too slow a guess would keep
		// the step time unknown for ever. A rough one is safe with counted steps.
		s.Decode = s.Elapsed - most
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
	} else if load, ok := m.anchors.heavier(s.Concurrency); ok && m.pace.Step.Weight > 0 {
		// A lighter load has no longer steps. Without this, a collapse in a quiet
		// spell would be learned as that load's step time.
		if most := m.curve().at(load) * tokens / s.Decode.Seconds(); most < yield*suspectYield {
			yield, teachesStep = max(most, 1), false
			m.anchors[m.anchors.index(s.Concurrency)] = 0
		}
	}
	s.Steps = max(int(math.Round(tokens/yield)), 1)
	s.Drafted = s.Steps * depth
	s.Accepted = min(int(tokens)-s.Steps, s.Drafted)
	return teachesStep
}
