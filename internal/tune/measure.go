package tune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/draftgate/draftgate/internal/bench"
	"github.com/draftgate/draftgate/internal/routermode"
	"github.com/draftgate/draftgate/internal/tune/search"
	"github.com/draftgate/draftgate/profiles"
)

// answerLimit bounds a request that makes the server do no work.
const answerLimit = 10 * time.Second

// A session measures presets on one server, and keeps what has finished.
type session struct {
	Options
	server *routermode.Client

	// These are by preset, and only of whole rounds of the suite.
	rounds  map[string][][]bench.Run
	tallies map[string]tally

	// These make up the raw result, which has every request.
	targets []bench.Target
	runs    []bench.Run
	stopped string
}

func (s *session) presets(ctx context.Context) (routermode.Presets, error) {
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	presets, err := s.server.Presets(ctx)
	if err != nil {
		return nil, fmt.Errorf("llama-server at %s: %w", s.server.URL.Host, err)
	}
	return presets, nil
}

func (s *session) load(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, s.LoadTimeout, fmt.Errorf("not ready in %v; raise --load-timeout", s.LoadTimeout))
	defer cancel()
	_, err := s.server.Load(ctx, name)
	return err
}

// target returns where a preset's requests go.
func (s *session) target(preset string, depth int) bench.Target {
	return bench.Target{
		Label: preset, URL: s.server.URL.String(), APIKey: s.APIKey, Model: preset,
		Query: url.Values{"autoload": {"false"}}, Depth: max(depth, 0),
	}
}

// measureAll has the presets take turns, once for each round. So each round runs on a new
// process, whose n-grams don't know the replies yet. It goes on after a preset fails, as
// when one doesn't fit in memory, for as long as the server itself answers.
func (s *session) measureAll(ctx context.Context, presets routermode.Presets) error {
	var failures []error
	for turn := range s.Suite.Repeats * len(presets) {
		round, p := turn/len(presets), presets[turn%len(presets)]
		if len(s.rounds[p.Name]) < round {
			continue // It has failed.
		}
		s.say("[%d/%d] %s", turn+1, s.Suite.Repeats*len(presets), p.Name)
		err := s.measure(ctx, p)
		if err == nil {
			continue
		}
		if ctx.Err() != nil {
			return errors.Join(append(failures, bench.ErrInterrupted)...)
		}
		s.say("  failed")
		failures = append(failures, err)
		if _, err := s.presets(ctx); err != nil {
			return errors.Join(append(failures, err)...)
		}
	}
	return errors.Join(failures...)
}

// measure runs one round of the suite on a preset.
func (s *session) measure(ctx context.Context, p routermode.Preset) error {
	if err := s.load(ctx, p.Name); err != nil {
		return err
	}
	options := s.Suite
	options.Repeats = 1
	var before counters
	options.Progress = func(step bench.Progress) {
		if step.Run.Warmup {
			before = readCounters(ctx, s.server, p.Name)
		} else if 4*step.Done/step.Total > 4*(step.Done-1)/step.Total && step.Done < step.Total {
			s.say("  %d of %d requests", step.Done, step.Total)
		}
	}
	result, err := bench.Measure(ctx, []bench.Target{s.target(p.Name, p.Depth)}, options)
	if result != nil {
		s.keep(result, p)
	}
	if err != nil {
		return err
	}

	sum := bench.Summarize(result.Runs)
	if sum.Steps == 0 {
		return fmt.Errorf("%s: no reply had timings for more than one token; check the model and its chat template", p.Name)
	}
	if err := checkDrafts(p.Name, sum, p.Depth != 0, p.Depth != 0 && !strings.Contains(p.SpecType, "ngram")); err != nil {
		return err
	}
	s.rounds[p.Name] = append(s.rounds[p.Name], slices.DeleteFunc(result.Runs, func(r bench.Run) bool { return r.Warmup }))
	t := newTally(slices.Concat(s.rounds[p.Name]...), s.concurrency(), options.MaxTokens, readCounters(ctx, s.server, p.Name).since(before))
	s.tallies[p.Name] = t
	s.say("  %.1f tok/s, %.2f tokens per step", t.rate, t.tokensPerStep)
	return nil
}

// checkDrafts returns an error if a preset's replies show that it doesn't run as it should.
func checkDrafts(preset string, replies bench.Summary, mayDraft, mustDraft bool) error {
	switch {
	case !mayDraft && replies.Drafted > 0:
		return fmt.Errorf("%s: it drafted, though its preset doesn't; unset the LLAMA_ARG_SPEC_ variables that llama-server inherits", preset)
	case mustDraft && replies.Drafted == 0 && replies.Steps > 1:
		// llama-server only logs a drafter that fails to start, and serves without it.
		return fmt.Errorf("%s: it drafted nothing, so its drafter didn't start; llama-server's log says why", preset)
	}
	return nil
}

// keep adds a round's requests to the others. They go under the model's own name, so that
// compare pairs any two presets.
func (s *session) keep(part *bench.Result, p routermode.Preset) {
	earlier := len(slices.Concat(s.rounds[p.Name]...))
	for _, run := range part.Runs {
		run.Model = modelName(path.Base(strings.ReplaceAll(p.Model, `\`, "/")))
		if !run.Warmup {
			run.Repeat += earlier
		}
		s.runs = append(s.runs, run)
	}
	if earlier == 0 {
		target := s.target(p.Name, p.Depth)
		if p.Depth != 0 {
			target.Drafter, target.Irregular = digest([]byte(p.SpecType+"\n"+p.DraftModel)), p.Irregular
		}
		s.targets = append(s.targets, target)
	}
	s.stopped = cmp.Or(part.Stopped, s.stopped)
}

// result returns every request that was answered.
func (s *session) result() *bench.Result {
	result := bench.NewResult(s.Suite.Prompts, s.Suite.MaxTokens, s.targets, s.runs)
	result.Settings.Repeats, result.Stopped = s.Suite.Repeats, s.stopped
	return result
}

// gain compares a preset with its baseline on the rounds that both finished. Each reply
// counts as if it were as long as the baseline's.
func (s *session) gain(preset, baseline string) *search.Gain {
	var rounds [][]search.Pair
	for i := range min(len(s.rounds[preset]), len(s.rounds[baseline])) {
		var pairs []search.Pair
		for j, after := range s.rounds[preset][i] {
			before := s.rounds[baseline][i][j]
			length := float64(before.PredictedN) / float64(max(after.PredictedN, 1))
			pair := search.Pair{Prompt: after.Name, Kind: after.Category.String()}
			pair.Before, pair.After = before.PromptMS+before.PredictedMS, after.PromptMS+after.PredictedMS*length
			if s.concurrency() > 1 {
				pair.Before, pair.After = before.BusyS, after.BusyS*length
			}
			pairs = append(pairs, pair)
		}
		rounds = append(rounds, pairs)
	}
	if gain, ok := search.GainOf(rounds); ok && preset != baseline {
		return &gain
	}
	return nil
}

// run measures the chosen profiles. The schedule is nil if that never began.
func (s *session) run(ctx context.Context, chosen []profiles.Profile, sweep []int) (*schedule, error) {
	offered, err := s.presets(ctx)
	if err != nil {
		return nil, err
	}
	plan, err := newSchedule(chosen, sweep, offered)
	if err != nil {
		return nil, err
	}
	err = s.measureAll(ctx, plan.presets)
	if i := slices.IndexFunc(offered, routermode.Preset.Running); i >= 0 {
		s.say("loading %s again", offered[i].Name)
		if failure := s.load(context.WithoutCancel(ctx), offered[i].Name); err == nil {
			err = failure
		}
	}
	return plan, err
}
