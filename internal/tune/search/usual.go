package search

import (
	"slices"
	"time"
)

// The defaults of a search.
const (
	DefaultBudget = 10 * time.Minute
	// UsualRounds is a Search's MostRounds. More would barely narrow an interval.
	UsualRounds = 12
	// WarmupTokens is the limit on the reply to a warm-up.
	WarmupTokens = 16
	// usualUbatch is llama-server's default. A larger one only matters for longer prompts.
	usualUbatch = 512
	// LargestUbatch is llama-server's default batch size, which bounds a ubatch.
	LargestUbatch = 2048
)

// UsualSlots returns the baseline's slots: one for a lone client, and otherwise llama-server's
// own four, or more if more requests run at once.
func UsualSlots(concurrency int) int {
	if concurrency == 1 {
		return 1
	}
	return max(concurrency, 4)
}

// UsualSpace returns the values that are worth trying on a workload whose longest prompts have
// so many tokens. The caller adds the drafters, and takes out what its server lacks.
func UsualSpace(w Workload, longestPrompt int) Space {
	s := Space{
		Depths: []int{1, 2, 3, 4, 6, 8},
		PMins:  []int{30, 75},
		Ngrams: []string{"ngram-mod", "ngram-simple"},
		Splits: []string{"tensor", "row", "none"},
	}
	for size := LargestUbatch; size > usualUbatch; size /= 2 {
		if longestPrompt > size/2 {
			s.Ubatches = append(s.Ubatches, size)
		}
	}
	if w.Concurrency > 1 {
		s.Slots = slices.Compact([]int{w.Concurrency / 2, 1})
	}
	return s
}
