package tune

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/draftgate/draftgate/internal/bench"
	"github.com/draftgate/draftgate/internal/gguf"
	"github.com/draftgate/draftgate/internal/llamaserver"
	"github.com/draftgate/draftgate/internal/tune/search"
	"github.com/draftgate/draftgate/profiles"
)

const (
	// quickBudget and quickRounds are those of a search with --quick.
	quickBudget, quickRounds = 2 * time.Minute, 3
	// closingTime is kept back from the budget, if that is a minute or more, for writing the files
	// and stopping llama-server. One that is in the middle of a request takes 5 s to stop.
	closingTime = 6 * time.Second
	// bytesPerToken is usual for English and for code.
	bytesPerToken = 4
)

var errOutOfTime = errors.New("the budget ran out")

// A modelTuning is a search for the best way to run a GGUF file.
type modelTuning struct {
	Options
	program *llamaserver.Program
	model   *model
	prompts []bench.Prompt
	space   search.Space
	journal *journal

	replaces []byte // what was in the catalogue's place
	resumes  bool   // the files in place hold this search's partial results
}

// searchModel searches, and writes what it found even if it was interrupted.
func searchModel(ctx context.Context, o Options) (*Report, error) {
	began := time.Now()
	t, err := prepareSearch(ctx, o)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Join(t.Output, evidenceDir), 0o755); err != nil {
		return nil, err
	}
	spent := t.journal.Resume()
	if spent > 0 {
		t.say("resuming the search in %s, with %s of its budget spent", t.journal.path, clock(spent.Seconds()))
	}
	t.say("%s", describeWorkload(t.journal.Workload))
	t.say("searching %s, for up to %s", describeSpace(t.space), clock(t.Budget.Seconds()))
	t.say("llama-server's log is in %s.log", filepath.Join(t.Output, t.journal.Evidence))

	rounds := search.UsualRounds
	if t.Quick {
		rounds = quickRounds
	}
	budget := t.Budget - time.Since(began) - min(closingTime, t.Budget/10)
	limited, cancel := context.WithTimeoutCause(ctx, budget-spent, errOutOfTime)
	defer cancel()
	outcome, err := search.Search{
		State: &t.journal.State, Server: &engine{modelTuning: t}, Space: t.space, Prompts: t.prompts,
		Budget: budget, MaxTokens: t.Suite.MaxTokens, MayShorten: !t.MaxTokensGiven, MostRounds: rounds * t.Suite.Repeats,
		Save: t.journal.save, Progress: t.sayStep,
	}.Run(limited)

	switch {
	case ctx.Err() != nil:
		err = bench.ErrInterrupted
	case errors.Is(err, errOutOfTime) && (outcome == nil || len(outcome.Results) < 2):
		err = fmt.Errorf("%w before two profiles were measured; raise --budget", err)
	case errors.Is(err, errOutOfTime):
		err = nil
	}
	if outcome == nil {
		return nil, err
	}
	return t.finish(outcome, err)
}

// prepareSearch finds every mistake that it can before time is spent on measuring.
func prepareSearch(ctx context.Context, o Options) (*modelTuning, error) {
	if o.Budget == 0 && o.Quick {
		o.Budget = quickBudget
	}
	o.Budget = cmp.Or(o.Budget, search.DefaultBudget)
	t := &modelTuning{Options: o, prompts: o.Suite.Prompts}
	if len(t.prompts) == 0 {
		t.prompts = bench.LongSuite()
	}
	file, err := gguf.Read(o.File)
	if err != nil {
		return nil, err
	}
	if t.prompts, err = o.ofChosenKinds(o.distinct(t.prompts)); err != nil {
		return nil, err
	}
	if t.program, err = llamaserver.Inspect(ctx, o.Program); errors.Is(err, llamaserver.ErrNotFound) {
		return nil, fmt.Errorf("%w; install llama.cpp, or give the program's path with --llama-server", err)
	} else if err != nil {
		return nil, err
	}
	if t.model, err = o.newModel(file, t.program); err != nil {
		return nil, err
	}
	if t.journal, err = openJournal(o.Output, t.key()); err != nil {
		return nil, err
	}
	if err := t.checkOutputs(); err != nil {
		return nil, err
	}
	w := &t.journal.Workload
	if len(t.journal.Visits) == 0 {
		t.journal.Evidence = evidenceStem(o.Output, time.Now().UTC())
		if *w, err = o.workload(t.model.Name, t.prompts); err != nil {
			return nil, err
		}
	}

	slotContext := t.model.size(o, w.Concurrency)
	w.FillerTokens = min(w.FillerTokens, search.LargestUbatch, slotContext/2)
	longest := w.FillerTokens
	if w.PromptTokens == 0 {
		longest = bench.LongestBytes(t.prompts) / bytesPerToken
	}
	if t.space, err = t.model.space(ctx, o, *w, longest); err != nil {
		return nil, err
	}
	return t, t.checkSettings()
}

// key is equal for searches whose visits can stand for each other's. The budget is left
// out, so that a search that ran out of time can go on with more.
func (t *modelTuning) key() []byte {
	files := []string{t.program.Path, t.model.Path, t.model.Identity}
	for _, d := range t.model.drafters {
		if d.file != nil {
			files = append(files, d.file.Path+d.file.Identity)
		}
	}
	slices.Sort(files)
	key, _ := json.Marshal([]any{ // These are all plain values.
		files, t.Set, t.Context, t.Slots, t.Sweep, t.Profiles, t.prompts,
		t.Suite.MaxTokens, t.MaxTokensGiven, t.Suite.Concurrency, t.PromptTokens, t.History, t.HistoryModel,
	})
	return key
}

func (t *modelTuning) checkOutputs() error {
	for _, name := range []string{catalogFile, presetsFile, configFile} {
		path := filepath.Join(t.Output, name)
		if err := checkFree(path, t.Force || t.journal.wrote(path)); err != nil {
			return err
		}
	}
	catalog := filepath.Join(t.Output, catalogFile)
	t.replaces, _ = os.ReadFile(catalog) // It needn't exist.
	t.resumes = t.journal.wrote(catalog)
	return nil
}

// checkSettings tries the user's settings on the simplest profile and on the fullest.
func (t *modelTuning) checkSettings() error {
	all := t.space.All()
	catalog, _, err := t.model.catalog(slices.Compact([]search.Candidate{all[0], all[len(all)-1]}))
	if err != nil {
		return err
	}
	_, notes, err := profiles.ExportFor(catalog.Profiles, profiles.FormatPreset, t.program.Has)
	for _, warning := range catalog.Warnings {
		t.say("warning: %s", warning)
	}
	for _, note := range notes {
		t.say("note: %s", note)
	}
	return err
}

// finish writes the outcome. Stopped is why the search ended early, if it did.
func (t *modelTuning) finish(outcome *search.Outcome, stopped error) (*Report, error) {
	var measured []search.Candidate
	for _, r := range outcome.Results {
		if r.Failure == "" {
			measured = append(measured, r.Candidate)
		}
	}
	catalog, text, err := t.model.catalog(measured)
	if err != nil {
		return nil, err
	}
	report := t.report(outcome, catalog)
	report.Search.Unfinished = stopped != nil
	err = report.writeResult(filepath.Join(t.Output, t.journal.Evidence+".json"), t.result(outcome, catalog, stopped))

	in := &input{saved: text, catalog: catalog, output: filepath.Join(t.Output, catalogFile), replaces: t.replaces}
	tuned, failure := t.writeCatalog(in, report, evidence(t.journal.Evidence, time.Now(), true), stopped != nil && !t.resumes)
	if failure == nil {
		failure = t.writeDeployment(report, tuned)
	}
	if stopped != nil {
		stopped = fmt.Errorf("%w\nthe results are partial; run the same command again to resume", stopped)
		err = errors.Join(stopped, err, failure, t.journal.noteWritten(report.Files))
	} else if err = errors.Join(err, failure); err == nil {
		t.handToRun(report, outcome)
		err = errors.Join(os.Remove(t.journal.path), t.brokenDrafters(outcome))
	}
	if err != nil {
		report.Error = err.Error()
	}
	return report, err
}

// handToRun saves the finalists. The other files are of use without them, so a failure is
// only a warning.
func (t *modelTuning) handToRun(report *Report, outcome *search.Outcome) {
	err := errors.New("there is no state folder")
	if t.Dir != "" {
		err = t.saveFinalists(report, outcome)
	}
	if err != nil {
		t.say("warning: 'draftgate run' won't know of these results: %v; name another folder with --dir", err)
	}
}

// brokenDrafters returns an error for each drafter that failed whenever it was tried. Other
// settings may fail without one, since trying them was tune's own idea.
func (t *modelTuning) brokenDrafters(outcome *search.Outcome) error {
	var problems []error
	for _, drafter := range t.space.Drafters {
		tried := slices.DeleteFunc(slices.Clone(outcome.Results), func(r search.Result) bool { return r.Candidate.Drafter != drafter })
		if len(tried) > 0 && !slices.ContainsFunc(tried, func(r search.Result) bool { return r.Failure == "" }) {
			problems = append(problems, errors.New(tried[0].Failure))
		}
	}
	return errors.Join(problems...)
}
