package search

import (
	"context"
	"slices"
)

// climb tries the neighbours of the best candidates on a block, for as long as there are
// any and there is time. A neighbour that takes the lead brings neighbours of its own.
func (s *searcher) climb(ctx context.Context, b *block) error {
	for at := range s.axes() {
		for {
			next := s.untriedOn(s.axes()[at])
			// However short the budget, the baseline gets one rival.
			if len(next) == 0 || len(s.tried) > 1 && !s.canExplore(1) {
				break
			}
			if err := s.visit(ctx, b, next[0]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *searcher) untriedOn(axis []Candidate) []Candidate {
	return slices.DeleteFunc(axis, func(c Candidate) bool { return slices.Contains(s.tried, c) })
}

func (s *searcher) untried() []Candidate { return s.untriedOn(slices.Concat(s.axes()...)) }

// axes returns the leader's neighbours, in one list for each setting. The settings that
// have made the most difference in published results come first.
func (s *searcher) axes() [][]Candidate {
	if len(s.Space.Only) > 0 {
		return [][]Candidate{slices.Clone(s.Space.Only)}
	}
	ranked := s.ranking()
	leader := ranked[0]
	var slots, depths, pMins, ngrams []Candidate
	// A drafter that loses at first may still win at another depth, so the best one
	// is refined even when it doesn't lead.
	if at := slices.IndexFunc(ranked, func(c Candidate) bool { return c.Drafter != "" }); at >= 0 {
		drafting := leader.withDraftOf(ranked[at])
		// Neighbouring depths differ by little more than the noise, which can stall a climb.
		// So later rounds reach further.
		depths, pMins = s.Space.otherDepths(drafting, min(len(s.blocks), 2)), s.hopeful(s.Space.pMin(), drafting)
		// Drafts cost more, the more requests share a step, so they may want fewer slots.
		slots = s.hopeful(s.Space.slots(), drafting)
		if s.speedup(ranked[at]) > 1 {
			ngrams = s.hopeful(s.Space.ngram(), drafting)
		}
	}
	plain := leader.withDraftOf(Baseline)
	return [][]Candidate{
		s.untriedDrafts(plain),
		s.hopeful(s.Space.split(), leader), s.hopeful(s.Space.ubatch(), leader), slots, s.hopeful(s.Space.slots(), leader),
		depths, pMins, ngrams,
		s.untriedNgrams(plain), {plain},
	}
}

// hopeful returns c with other values of a setting. It leaves out a change that has already
// failed, or made another candidate of its sort much slower.
func (s *searcher) hopeful(varied setting, c Candidate) []Candidate {
	next := varied.others(c)
	for _, before := range s.ranking() {
		if varied.of(before) != varied.of(c) || before.Drafter != c.Drafter {
			continue
		}
		for _, after := range varied.others(before) {
			if slices.Contains(s.tried, after) && (s.failures[after] != "" || s.speedup(after)*tooSlow < s.speedup(before)) {
				next = slices.DeleteFunc(next, func(n Candidate) bool { return varied.of(n) == varied.of(after) })
			}
		}
	}
	return next
}

// untriedDrafts returns the baseline with each drafter that no candidate has run yet. One that
// failed gets a second chance at the shallowest depth, which takes the least memory.
// Unless a drafter leads, plain with each kind of n-gram draft follows.
func (s *searcher) untriedDrafts(plain Candidate) (next []Candidate) {
	for _, drafter := range s.Space.Drafters {
		works := slices.ContainsFunc(s.tried, func(c Candidate) bool { return c.Drafter == drafter && s.failures[c] == "" })
		if !works {
			for _, depth := range []int{s.Space.firstDepth(), s.Space.Depths[0]} {
				next = append(next, Candidate{Drafter: drafter, Depth: depth})
			}
		}
	}
	if s.ranking()[0].Drafter == "" {
		next = append(next, s.untriedNgrams(plain)...)
	}
	return next
}

// untriedNgrams returns plain with each kind of n-gram draft that hasn't run alone yet.
func (s *searcher) untriedNgrams(plain Candidate) []Candidate {
	return slices.DeleteFunc(s.Space.ngram().others(plain), func(next Candidate) bool {
		return slices.ContainsFunc(s.tried, func(c Candidate) bool { return c.Drafter == "" && c.Ngram == next.Ngram })
	})
}
