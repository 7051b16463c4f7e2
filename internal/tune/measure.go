package tune

import (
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
	"github.com/draftgate/draftgate/profiles"
)

// answerLimit bounds a request that makes the server do no work.
const answerLimit = 10 * time.Second

// A session measures presets on one server, and keeps what has finished.
type session struct {
	Options
	server  *routermode.Client
	tallies map[string]tally // by preset; only of whole runs of the suite
	result  *bench.Result    // every request, or nil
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

// measureAll goes on after a preset fails, as when one doesn't fit in memory,
// for as long as the server itself answers.
func (s *session) measureAll(ctx context.Context, presets routermode.Presets) error {
	var failures []error
	for i, p := range presets {
		s.say("[%d/%d] %s", i+1, len(presets), p.Name)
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

func (s *session) measure(ctx context.Context, p routermode.Preset) error {
	if err := s.load(ctx, p.Name); err != nil {
		return err
	}
	options := s.Suite
	var before counters
	options.Progress = func(step bench.Progress) {
		if step.Run.Warmup {
			before = readCounters(ctx, s.server, p.Name)
		} else if 4*step.Done/step.Total > 4*(step.Done-1)/step.Total && step.Done < step.Total {
			s.say("  %d of %d requests", step.Done, step.Total)
		}
	}
	result, err := bench.Measure(ctx, []bench.Target{{
		Label: p.Name, URL: s.server.URL.String(), APIKey: s.APIKey, Model: p.Name,
		Query: url.Values{"autoload": {"false"}}, Depth: max(p.Depth, 0),
	}}, options)
	if result != nil {
		s.keep(result, p)
	}
	if err != nil {
		return err
	}

	sum := bench.Summarize(result.Runs)
	switch {
	case sum.Steps == 0:
		return fmt.Errorf("%s: no reply had timings for more than one token; check the model and its chat template", p.Name)
	case p.Depth == 0 && sum.Drafted > 0:
		return fmt.Errorf("%s: it drafted, though its preset doesn't; unset the LLAMA_ARG_SPEC_ variables that llama-server inherits", p.Name)
	case p.Depth != 0 && sum.Drafted == 0 && !strings.Contains(p.SpecType, "ngram"):
		// llama-server only logs a drafter that fails to start, and serves without it.
		return fmt.Errorf("%s: it drafted nothing, so its drafter didn't start; llama-server's log says why", p.Name)
	}
	t := tally{
		rate: sum.TokensPerSecond, tokensPerStep: sum.TokensPerStep, drafted: sum.Drafted, accepted: sum.Accepted,
		positions: readCounters(ctx, s.server, p.Name).since(before),
	}
	if s.concurrency() > 1 {
		t.rate = sum.Throughput
	}
	scored := slices.DeleteFunc(result.Runs, func(r bench.Run) bool { return r.Warmup })
	for _, run := range scored {
		t.outputs += run.OutputSHA256
	}
	t.shape = fmt.Sprintf("c%d_%dx%d_streaming_chat", s.concurrency(), len(scored), result.Settings.MaxTokens)
	s.tallies[p.Name] = t
	s.say("  %.1f tok/s, %.2f tokens per step", t.rate, t.tokensPerStep)
	return nil
}

// keep adds a preset's requests to the one result, under the model's own name,
// so that compare pairs any two presets.
func (s *session) keep(part *bench.Result, p routermode.Preset) {
	model := modelName(path.Base(strings.ReplaceAll(p.Model, `\`, "/")))
	for i := range part.Runs {
		part.Runs[i].Model = model
	}
	for i := range part.Entries {
		part.Entries[i].Model = model
	}
	if s.result == nil {
		s.result = new(*part)
		s.result.Runs, s.result.Entries = nil, nil
	}
	s.result.Runs, s.result.Entries = append(s.result.Runs, part.Runs...), append(s.result.Entries, part.Entries...)
	if part.Stopped != "" {
		s.result.Stopped = part.Stopped
	}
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
