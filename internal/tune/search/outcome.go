package search

import (
	"maps"
	"slices"
)

// An Outcome is what a search found.
type Outcome struct {
	// Finalists are worth trying on live traffic. The first is the one to start on: the
	// simplest that is not clearly slower than another. One of them doesn't draft.
	Finalists []Candidate
	// Results has every candidate that was tried, in the order of their first visits.
	Results []Result
	// Rounds is the number of whole rounds of confirmation.
	Rounds int
	// Visits are those that the results rest on, in order.
	Visits []*Visit
	// Seconds is how much of the budget they took.
	Seconds float64
	// Untried counts the leader's neighbours that there was no time for.
	Untried int
}

// A Result is what was found of one candidate.
type Result struct {
	Candidate    Candidate
	Failure      string
	NeverDrafted bool
	// Dropped is set if it fell too far behind to finish any block.
	Dropped bool
	// Gain is over the baseline, for whole requests. It is nil for the baseline itself, for a
	// candidate that never drafted, and where too little was measured.
	Gain *Gain
	// Confirmed is set if Gain comes from fresh prompts alone.
	Confirmed bool
	// ByKind holds the gain for each kind of work, over the search and the confirmation.
	ByKind map[string]Gain
}

// Result returns what was found of a candidate that was tried.
func (o *Outcome) Result(c Candidate) Result {
	return o.Results[slices.IndexFunc(o.Results, func(r Result) bool { return r.Candidate == c })]
}

func everyRequest(Round, string) bool { return true }

func (s *searcher) conclude(contenders []Candidate) *Outcome {
	o := &Outcome{Visits: s.used, Seconds: s.spent}
	contenders = slices.DeleteFunc(s.ranking(), func(c Candidate) bool { return !slices.Contains(contenders, c) })
	for _, b := range s.blocks {
		if b.round.Confirming && len(b.visits) >= len(contenders) {
			o.Rounds++
		}
	}
	for _, c := range s.tried {
		o.Results = append(o.Results, s.result(c))
	}

	winner := s.choose(contenders, o)
	o.Finalists = append([]Candidate{winner}, slices.DeleteFunc(contenders, func(c Candidate) bool { return c == winner })...)
	// To fall back on, the winner's own settings without a draft beat the baseline's.
	if plain := winner.withDraftOf(Baseline); !slices.Contains(o.Finalists, plain) && slices.Contains(s.ranking(), plain) && s.merit(plain) > 1 {
		o.Finalists[slices.Index(o.Finalists, Baseline)] = plain
	}
	return o
}

// choose takes the contenders with the best first.
func (s *searcher) choose(contenders []Candidate, o *Outcome) Candidate {
	winner := Baseline
	for _, c := range contenders {
		if gain := o.Result(c).Gain; gain == nil || !gain.Faster() {
			continue
		}
		if winner == Baseline {
			winner = c
		} else if lead, ok := s.gain(winner, c, everyRequest); c.complexity() < winner.complexity() && (!ok || lead.Low <= 1) {
			winner = c
		}
	}
	return winner
}

func (s *searcher) result(c Candidate) Result {
	r := Result{Candidate: c, Failure: s.failures[c], ByKind: map[string]Gain{}}
	if r.Failure != "" || c == Baseline {
		return r
	}
	if r.NeverDrafted = s.neverDrafted(c); r.NeverDrafted {
		return r // Any lead would be noise.
	}
	r.Dropped = !slices.ContainsFunc(s.blocks, func(b *block) bool { return b.visitOf(c) != nil && len(b.visitOf(c).Runs) == len(b.kinds) })
	gain, ok := s.gain(c, Baseline, func(round Round, _ string) bool { return round.Confirming })
	if r.Confirmed = gain.Rounds >= fewestRounds; !r.Confirmed {
		gain, ok = s.overallGain(c)
	}
	if ok {
		r.Gain = &gain
	}
	for _, kind := range append(slices.Collect(maps.Keys(s.Workload.Shares)), Prefill) {
		if gain, ok := s.gain(c, Baseline, func(_ Round, k string) bool { return k == kind }); ok {
			r.ByKind[kind] = gain
		}
	}
	return r
}

// overallGain is the gain over the baseline in every round. A candidate that never met the
// baseline is compared by way of an earlier one that it did meet.
func (s *searcher) overallGain(c Candidate) (Gain, bool) {
	if gain, ok := s.gain(c, Baseline, everyRequest); ok {
		return gain, true
	}
	earlier := s.tried[:slices.Index(s.tried, c)]
	for _, rival := range s.ranking() {
		if lead, ok := s.gain(c, rival, everyRequest); ok && slices.Contains(earlier, rival) {
			if base, ok := s.overallGain(rival); ok {
				return lead.times(base), true
			}
		}
	}
	return Gain{}, false
}
