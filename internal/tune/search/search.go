// Package search finds the fastest settings for a model within a time budget.
//
// It works in rounds. In each, the best candidates so far answer a new block of prompts,
// and then the settings next to the leader's are tried, one at a time. The two best and the
// baseline then take turns on prompts that the search never used. Only those rounds can
// show a gain, since whatever leads a noisy search has had good luck in it.
//
// The package starts no process and reads no clock, so that it runs on simulated servers too.
package search

import (
	"context"
	"slices"
	"time"

	"github.com/draftgate/draftgate/internal/bench"
)

// A Server runs one candidate at a time.
type Server interface {
	// Start runs the candidate in a new process, and returns its reply to a warm-up.
	Start(ctx context.Context, c Candidate) (bench.Run, error)
	// Send sends prompts together, and returns their runs in the same order.
	Send(ctx context.Context, prompts []bench.Prompt, maxTokens int) ([]bench.Run, error)
	// Stop ends the process, if there is one.
	Stop(ctx context.Context)
	Now() time.Time
}

// A Search says what to look for.
type Search struct {
	*State
	Server  Server
	Space   Space
	Prompts []bench.Prompt
	Budget  time.Duration
	// MaxTokens limits each reply. If MayShorten is set, a slow machine gets a lower limit.
	MaxTokens  int
	MayShorten bool
	// MostRounds bounds the confirmation, and half of it the search.
	MostRounds int

	// Save is called when the State has changed, and Progress after each visit.
	Save     func() error
	Progress func(Step)
}

// A Step is a visit that has just ended.
type Step struct {
	*Visit
	Spent   float64 // seconds of the budget
	Gain    float64 // the candidate's speedup over the baseline, as it seems so far
	Dropped bool    // it was too slow to be worth the whole block
	Resumed bool    // it was made before an interruption
}

type searcher struct {
	Search
	searching, confirming *deck

	blocks   []*block
	used     []*Visit // in order
	spent    float64
	tried    []Candidate
	scores   []float64 // for each of tried
	failures map[Candidate]string
}

// Run searches and confirms. After an error, the outcome is that of the visits so far. It is
// nil if not even the baseline was measured.
func (o Search) Run(ctx context.Context) (*Outcome, error) {
	s := &searcher{Search: o, failures: map[Candidate]string{}}
	s.searching, s.confirming = splitPrompts(s.Prompts, s.Workload)
	err := s.explore(ctx)
	if len(s.tried) == 0 {
		return nil, err
	}
	contenders, untried := s.contenders(), 0
	if !s.canExplore(survivors) { // Otherwise it was the limit on rounds, not the budget, that ended the search.
		untried = len(s.untried())
	}
	if err == nil {
		err = s.confirm(ctx, contenders)
	}
	outcome := s.conclude(contenders)
	outcome.Untried = untried
	return outcome, err
}

// fitToMachine sizes the blocks and the replies, so that the budget pays for enough visits.
func (s *searcher) fitToMachine(loadSeconds float64, warmup bench.Run) {
	w := s.Workload
	perToken := max(warmup.PredictedMS/1e3/max(decoded(warmup), 1), 1e-6)
	tokens := (s.Budget.Seconds()/plannedVisits - loadSeconds) / perToken
	least := (smallestBlock + w.Concurrency - 1) / w.Concurrency * w.Concurrency
	s.ReplyLimit = s.MaxTokens
	if s.MayShorten {
		s.ReplyLimit = min(max(int(tokens)/least, shortestReply), s.MaxTokens)
	}
	// Whole multiples of the smallest block all have much the same mix.
	s.BlockSize = max(min(int(tokens)/s.ReplyLimit, largestBlock)/least, 1) * least
}

// explore runs rounds until nothing is left to try, or only the confirmation's time is left.
func (s *searcher) explore(ctx context.Context) error {
	entrants := []Candidate{Baseline}
	for number := 1; number <= s.MostRounds/2; number++ {
		b := s.newBlock(Round{Number: number})
		for _, c := range entrants {
			if err := s.visit(ctx, b, c); err != nil {
				return err
			}
		}
		if err := s.climb(ctx, b); err != nil {
			return err
		}
		ranked := s.ranking()
		entrants = ranked[:min(len(ranked), survivors)]
		if slices.Contains(entrants, Baseline) {
			// The baseline goes on to the confirmation in any case, so it takes nobody's place.
			entrants = ranked[:min(len(ranked), survivors+1)]
		}
		if len(ranked) <= survivors && len(s.untried()) == 0 || !s.canExplore(len(entrants)) {
			break
		}
		slices.Reverse(entrants) // The leader goes last, next in time to those that will challenge it.
	}
	return nil
}

// canExplore reports whether so many more visits leave the confirmation its time.
func (s *searcher) canExplore(visits int) bool {
	budget, visit := s.Budget.Seconds(), s.visitSeconds(s.ranking()[0])
	kept := min(max(wantedRounds*(2*visit+s.visitSeconds(Baseline)), confirmingShare*budget), mostConfirmingShare*budget)
	return s.spent+float64(visits)*visit <= budget-kept
}

// visitSeconds returns how long a candidate's visits have taken, or a whole one would have.
func (s *searcher) visitSeconds(c Candidate) float64 {
	var seconds, n float64
	for _, b := range s.blocks {
		if v := b.visitOf(c); v != nil {
			seconds += v.LoadSeconds + (v.Seconds-v.LoadSeconds)*float64(len(b.kinds))/float64(len(v.Runs))
			n++
		}
	}
	return seconds / max(n, 1)
}

// contenders returns the two best candidates beside the baseline, and then the baseline.
func (s *searcher) contenders() []Candidate {
	others := slices.DeleteFunc(s.ranking(), func(c Candidate) bool { return c == Baseline })
	return append(others[:min(len(others), 2)], Baseline)
}

// confirm has the contenders take turns on fresh prompts, for as many rounds as fit.
func (s *searcher) confirm(ctx context.Context, contenders []Candidate) error {
	for number := 1; number <= s.MostRounds; number++ {
		working := slices.DeleteFunc(slices.Clone(contenders), func(c Candidate) bool { return s.failures[c] != "" })
		var needed float64
		for _, c := range working {
			needed += s.visitSeconds(c)
		}
		if len(working) == 1 || s.spent+needed*slack > s.Budget.Seconds() {
			break
		}
		b := s.newBlock(Round{Confirming: true, Number: number})
		// With another budget, a resumed search may have other contenders. A newcomer must
		// not be compared with visits that were made hours before.
		if slices.ContainsFunc(working, func(c Candidate) bool { return s.stored(c, b.round) < 0 }) {
			s.forget(b.round)
		}
		for i := range working {
			// Each goes first in turn, so that a steady drift favours none.
			if err := s.visit(ctx, b, working[(number+i)%len(working)]); err != nil {
				return err
			}
		}
	}
	return nil
}
