package tune

import (
	"context"
	"path/filepath"
	"slices"
	"time"

	"github.com/draftgate/draftgate/internal/bench"
	"github.com/draftgate/draftgate/internal/routermode"
	"github.com/draftgate/draftgate/internal/tune/search"
	"github.com/draftgate/draftgate/profiles"
)

// An engine is the search.Server that runs real llama-servers. Each candidate gets a new one
// in router mode, so that what is measured is the preset that the user will be given.
type engine struct {
	*modelTuning
	started []search.Candidate

	session *session
	server  *ownServer // nil between visits
	target  bench.Target
}

func (*engine) Now() time.Time { return time.Now() }

func (e *engine) Start(ctx context.Context, c search.Candidate) (bench.Run, error) {
	if !slices.Contains(e.started, c) {
		e.started = append(e.started, c)
	}
	catalog, _, err := e.model.catalog(e.started)
	if err != nil {
		return bench.Run{}, err
	}
	presets, _, err := profiles.ExportFor(catalog.Profiles, profiles.FormatPreset, e.program.Has)
	if err != nil {
		return bench.Run{}, err
	}
	e.session = &session{Options: e.Options, server: &routermode.Client{APIKey: e.APIKey}}
	if e.server, err = e.session.startServer(ctx, e.program.Path, presets, filepath.Join(e.Output, e.journal.Evidence)); err != nil {
		return bench.Run{}, err
	}
	if err := e.session.load(ctx, c.ID()); err != nil {
		return bench.Run{}, e.explain(err)
	}
	e.target = e.session.target(c.ID(), 0)
	runs, err := e.Send(ctx, []bench.Prompt{bench.Warmup()}, search.WarmupTokens)
	if err != nil {
		return bench.Run{}, err
	}
	alwaysDrafts := c.Drafter != "" && e.model.searched(c)["spec-draft-p-min"] == "0"
	return runs[0], checkDrafts(c.ID(), bench.Summarize(runs), c.Drafts(), alwaysDrafts)
}

func (e *engine) Send(ctx context.Context, prompts []bench.Prompt, maxTokens int) ([]bench.Run, error) {
	runs, err := bench.SendTogether(ctx, e.target, prompts, maxTokens)
	return runs, e.explain(err)
}

func (e *engine) explain(err error) error {
	if err == nil {
		return nil
	}
	return e.server.explain(err)
}

func (e *engine) Stop(ctx context.Context) {
	if e.server == nil {
		return
	}
	// The first visit's figures stand, so that neighbouring depths have them from the same prompts.
	if id := e.target.Model; id != "" && e.journal.Positions[id] == nil {
		if shares := readCounters(ctx, e.session.server, id).since(counters{}); shares != nil {
			e.journal.Positions[id] = shares
		}
	}
	e.server.stop()
	e.server, e.target = nil, bench.Target{}
}
