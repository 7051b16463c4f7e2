package search

import (
	"errors"
	"maps"
	"slices"
	"time"
)

// A State is all that a search needs to go on after an interruption. A search that is given
// one retraces its steps, and takes from it each visit that it would have made.
type State struct {
	Workload Workload `json:"workload"`
	// BlockSize and ReplyLimit are fitted to the machine during the first visit.
	BlockSize  int      `json:"block_size"`
	ReplyLimit int      `json:"reply_limit"`
	Visits     []*Visit `json:"visits"`
}

// Check returns an error for a stored state that no search can have left.
func (s *State) Check() error {
	w := s.Workload
	if w.Concurrency < 1 || len(w.Shares) == 0 || s.BlockSize < 1 || s.ReplyLimit < 1 || len(s.Visits) == 0 || slices.Contains(s.Visits, nil) {
		return errors.New("it is incomplete")
	}
	shares := slices.Collect(maps.Values(w.Shares))
	figures := append([]float64{float64(w.Concurrency), w.PromptTokens, float64(w.FillerTokens), w.ReplyTokens}, shares...)
	for _, v := range s.Visits {
		figures = append(figures, v.Seconds, v.LoadSeconds)
		for _, r := range v.Runs {
			figures = append(figures, r.BusyS, r.PromptMS, r.PredictedMS, float64(r.PromptN), float64(r.PredictedN))
		}
	}
	const largest = 1e9
	if slices.Min(figures) < 0 || slices.Max(figures) > largest || slices.Max(shares) == 0 {
		return errors.New("it has figures that can't be true")
	}
	return nil
}

// stored returns the index of a candidate's visit in a round, or -1.
func (s *State) stored(c Candidate, round Round) int {
	return slices.IndexFunc(s.Visits, func(v *Visit) bool { return v.Candidate == c && v.Round == round })
}

func (s *State) forget(round Round) {
	s.Visits = slices.DeleteFunc(s.Visits, func(v *Visit) bool { return v.Round == round })
}

// Resume prepares a stored state, and returns how much of the budget it has spent.
//
// It forgets the failures at its end, so that those candidates get another try. Whatever ended
// the search, such as a shutdown, may have caused them, or the user may have stopped to mend them.
//
// It also forgets the last round of a confirmation. The interruption may have cut that round, and
// its visits must not be compared with ones that are made hours later.
func (s *State) Resume() (spent time.Duration) {
	for len(s.Visits) > 0 && s.Visits[len(s.Visits)-1].Failure != "" {
		s.Visits = s.Visits[:len(s.Visits)-1]
	}
	if n := len(s.Visits); n > 0 && s.Visits[n-1].Round.Confirming {
		s.forget(s.Visits[n-1].Round)
	}
	for _, v := range s.Visits {
		spent += time.Duration(v.Seconds * float64(time.Second))
	}
	return spent
}
