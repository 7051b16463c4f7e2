package search

import (
	"errors"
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
	return nil
}

// Resume prepares a stored state, and returns how much of the budget it has spent.
//
// It forgets the last round of a confirmation. The interruption may have cut that round, and
// its visits must not be compared with ones that are made hours later.
func (s *State) Resume() (spent time.Duration) {
	if n := len(s.Visits); n > 0 && s.Visits[n-1].Round.Confirming {
		last := s.Visits[n-1].Round
		s.Visits = slices.DeleteFunc(s.Visits, func(v *Visit) bool { return v.Round == last })
	}
	for _, v := range s.Visits {
		spent += time.Duration(v.Seconds * float64(time.Second))
	}
	return spent
}
