package search

import (
	"context"
	"errors"
	"slices"

	"github.com/draftgate/draftgate/internal/bench"
)

// A Round names one block of prompts, which each of its candidates answers.
type Round struct {
	Confirming bool `json:"confirming,omitempty"`
	Number     int  `json:"number"` // from 1, in the search and again in the confirmation
}

// A Visit is one candidate's turn in a round, on a process of its own.
type Visit struct {
	Candidate Candidate `json:"candidate"`
	Round     Round     `json:"round"`
	// Runs follow the block's order. They end early if the candidate fell far behind.
	Runs    []bench.Run `json:"runs"`
	Failure string      `json:"failure,omitempty"`

	Seconds     float64 `json:"seconds"`
	LoadSeconds float64 `json:"load_seconds"` // a part of Seconds
}

// A block is a round's prompts, and the visits that have answered them.
type block struct {
	round Round
	// waves holds the prompts that are sent together. If the workload has a filler,
	// that is the first wave.
	waves  [][]bench.Prompt
	kinds  []string // of each prompt, over all the waves
	visits []*Visit // without those that failed; the first is whole
}

func (b *block) visitOf(c Candidate) *Visit {
	if at := slices.IndexFunc(b.visits, func(v *Visit) bool { return v.Candidate == c }); at >= 0 {
		return b.visits[at]
	}
	return nil
}

// newBlock starts a round. It is dealt at its first visit, since the very first one
// shows how much the machine can do.
func (s *searcher) newBlock(round Round) *block {
	s.blocks = append(s.blocks, &block{round: round})
	return s.blocks[len(s.blocks)-1]
}

func (s *searcher) deal(b *block) {
	if b.waves != nil {
		return
	}
	w, from := s.Workload, s.searching
	if b.round.Confirming {
		from = s.confirming
	}
	if w.PromptTokens > 0 {
		b.waves, b.kinds = [][]bench.Prompt{{bench.Filler(w.FillerTokens)}}, []string{Prefill}
	}
	prompts := from.deal(s.BlockSize, w.Concurrency)
	prompts = prompts[:max(len(prompts)/w.Concurrency*w.Concurrency, min(len(prompts), w.Concurrency))]
	b.waves = slices.AppendSeq(b.waves, slices.Chunk(prompts, w.Concurrency))
	for _, p := range prompts {
		b.kinds = append(b.kinds, p.Kind())
	}
}

// visit has a candidate answer a block, unless an interrupted search already did. A
// candidate that fails is only left out. The error is one that ends the search.
func (s *searcher) visit(ctx context.Context, b *block, c Candidate) error {
	var v *Visit
	at := s.stored(c, b.round)
	resumed := at >= 0 && s.fits(b, s.Visits[at])
	if resumed {
		v = s.Visits[at]
	} else {
		var err error
		if v, err = s.measure(ctx, b, c); ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil && c == Baseline {
			return err
		} else if err != nil {
			v.Failure, v.Runs = bench.Brief(err), nil
		}
		s.Visits = append(slices.DeleteFunc(s.Visits, func(v *Visit) bool { return v.Candidate == c && v.Round == b.round }), v)
		if err := s.Save(); err != nil {
			return err
		}
	}

	s.used = append(s.used, v)
	s.spent += v.Seconds
	if !slices.Contains(s.tried, c) {
		s.tried = append(s.tried, c)
	}
	if v.Failure != "" {
		s.failures[c] = v.Failure
	} else {
		b.visits = append(b.visits, v)
	}
	s.rescore()
	s.Progress(Step{Visit: v, Spent: s.spent, Resumed: resumed, Dropped: len(v.Runs) < len(b.kinds), Gain: s.speedup(c)})
	return nil
}

// fits reports whether an earlier visit can stand for one to this block. It may not, if the
// budget has changed, and the search has taken another path.
func (s *searcher) fits(b *block, v *Visit) bool {
	s.deal(b)
	if v.Failure != "" {
		return v.Candidate != Baseline
	}
	var prompts []bench.Prompt
	for _, wave := range b.waves {
		prompts = append(prompts, wave...)
		if slices.EqualFunc(prompts, v.Runs, func(p bench.Prompt, r bench.Run) bool { return p.Name == r.Name }) {
			return len(b.visits) > 0 || len(prompts) == len(b.kinds)
		}
	}
	return false
}

func (s *searcher) measure(ctx context.Context, b *block, c Candidate) (*Visit, error) {
	v, began := &Visit{Candidate: c, Round: b.round}, s.Server.Now()
	defer func() {
		s.Server.Stop(ctx)
		v.Seconds = s.Server.Now().Sub(began).Seconds()
	}()
	warmup, err := s.Server.Start(ctx, c)
	if err != nil {
		return v, err
	}
	v.LoadSeconds = s.Server.Now().Sub(began).Seconds()
	if s.BlockSize == 0 {
		s.fitToMachine(v.LoadSeconds, warmup)
	}
	s.deal(b)
	for _, wave := range b.waves {
		limit := s.ReplyLimit
		if b.kinds[len(v.Runs)] == Prefill {
			limit = 0
		}
		runs, err := s.Server.Send(ctx, wave, limit)
		if err != nil {
			return v, err
		}
		if v.Runs = append(v.Runs, runs...); s.hopeless(b, v) {
			break
		}
	}
	// A later block may have only prompts with one-word answers, which is no candidate's fault.
	if timedReplies(v.Runs) == 0 && !slices.Contains(s.tried, c) && (c == Baseline || len(b.visits) > 0 && timedReplies(b.visits[0].Runs) > 0) {
		return v, errors.New(c.ID() + ": no reply had timings for more than one token; check the model and its chat template")
	}
	return v, nil
}

// hopeless reports whether a visit is so far behind another that the rest of the block can't
// make up for it: neither by going on as it began, nor by overtaking the other from here on.
// It waits for two timed replies, since one may just suit the other's kind of draft.
func (s *searcher) hopeless(b *block, v *Visit) bool {
	if b.round.Confirming || len(b.visits) == 0 || v.Candidate == Baseline || timedReplies(v.Runs) < 2 {
		return false
	}
	done := len(v.Runs)
	behind := sum(s.costs(b, v))
	return slices.ContainsFunc(b.visits, func(other *Visit) bool {
		theirs := s.costs(b, other)
		return len(theirs) == len(b.kinds) && min(s.cost(b, v), behind+sum(theirs[done:])/catchUp) > sum(theirs)*tooSlow
	})
}
