package report

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/draftgate/draftgate/internal/alloctest"
	"github.com/draftgate/draftgate/internal/history"
	"github.com/draftgate/draftgate/internal/report/sample"
	"github.com/draftgate/draftgate/router"
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func reportOn(records ...history.Record) Report {
	var b Builder
	for _, r := range records {
		r.Time = noon
		b.Record(&r)
	}
	return b.Report()
}

// shown returns the table, with single spaces, and the page.
func shown(t *testing.T, r Report) (table, page string) {
	t.Helper()
	var text, html bytes.Buffer
	if err := errors.Join(r.WriteTable(&text), r.WriteHTML(&html)); err != nil {
		t.Fatal(err)
	}
	return strings.Join(strings.FieldsFunc(text.String(), func(r rune) bool { return r == ' ' }), " "), html.String()
}

func wantAll(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from:\n%s", want, text)
		}
	}
}

func TestUsageErrorsAndCache(t *testing.T) {
	r := reportOn(
		history.Record{Key: "a", Model: "m", Backend: "b", Outcome: "ok", InputTokens: 100, CachedTokens: 60, OutputTokens: 10, TotalSeconds: 9, WaitSeconds: 1, Concurrency: 4},
		history.Record{Key: "z", Model: "m", Backend: "b", Outcome: "ok", InputTokens: 50, OutputTokens: 5, TotalSeconds: 5, MissCause: "moved", RereadTokens: 40, RereadSeconds: 2},
		history.Record{Key: "z", Model: "m", Backend: "b", Outcome: "canceled", InputTokens: 7, OutputTokens: 3, TokensEstimated: true, TotalSeconds: 1},
		history.Record{Key: "a", Model: "m", Outcome: "no_backend", TotalSeconds: 30},
		history.Record{Outcome: "unauthorized"},
	)
	want := []Usage{
		{
			Name: "z", Requests: 2, Answered: 1, InputTokens: 57, OutputTokens: 8,
			EstimatedRequests: 1, EstimatedInputTokens: 7, EstimatedOutputTokens: 3, BackendSeconds: 6, BackendShare: 0.75,
		},
		{Name: "a", Requests: 2, Answered: 1, Failed: 1, InputTokens: 100, OutputTokens: 10, CachedTokens: 60, BackendSeconds: 2, BackendShare: 0.25},
		{Requests: 1},
	}
	if diff := cmp.Diff(want, r.Keys); diff != "" {
		t.Error(diff)
	}
	if r.Basis["keys.input_tokens"] != PartlyEstimated {
		t.Errorf("got %v", r.Basis)
	}
	table, _ := shown(t, r)
	wantAll(t, table, "Requests: 5 (2 answered, 1 failed, 2 canceled or refused)", "z 2 0 ~57 0 ~8 ~6.00 s ~75%", "a 2 1 100 60 10 ~2.00 s ~25%",
		"Usage by key (measured; ~ is estimated)", "Errors (measured)", "(no key) 1", "m 4 1 ~157", "m whole answer 7.00 s", "no_backend no backend was up yes 1 20%", "canceled the client left no 1",
		"40% of the answered", "another backend 1 40 ~2.00 s", "experiment: {against: least-connections}")
}

func TestASlowClientIsNotChargedForTheBackendsTime(t *testing.T) {
	slow := history.Record{Backend: "b", Outcome: "ok", Attempts: 1, PrefillSeconds: 1, DecodeSeconds: 2, TotalSeconds: 30}
	retried, untimed := slow, slow
	retried.Attempts, untimed.DecodeSeconds = 2, 0
	for name, c := range map[string]struct {
		record history.Record
		want   float64
	}{"slow": {slow, 3}, "retried": {retried, 30}, "untimed": {untimed, 30}} {
		if got := reportOn(c.record).Total.BackendSeconds; got != c.want {
			t.Errorf("%s: got %v s, want %v", name, got, c.want)
		}
	}
}

func TestEmbeddingsDoNotLowerTheCachedShare(t *testing.T) {
	table, _ := shown(t, reportOn(
		history.Record{Outcome: "ok", InputTokens: 100, CachedTokens: 90, OutputTokens: 5},
		history.Record{Outcome: "ok", InputTokens: 9000},
	))
	wantAll(t, table, "90% of the answered")
}

func TestAnEmptyReportHasEmptyLists(t *testing.T) {
	r := reportOn()
	text, err := json.Marshal(r)
	if err != nil {
		t.Fatal(err)
	}
	wantAll(t, string(text), `"keys":[]`, `"models":[]`, `"errors":[]`, `"misses":[]`, `"latest":[]`, `"experiments":[]`, `"estimated_saved_s":null`)
	if table, _ := shown(t, r); table != "The whole history: no requests.\n" {
		t.Errorf("got %q", table)
	}
}

func TestPercentilesAreWithinTwoPercent(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, n := range []int{1, 2, 19, 10_000} {
		var h histogram
		var all []float64
		for range n {
			all = append(all, math.Exp(2*random.NormFloat64()))
			h.add(all[len(all)-1])
		}
		slices.Sort(all)
		for _, share := range []float64{0.5, 0.95} {
			if got, want := h.percentile(share), all[int(math.Ceil(share*float64(n)))-1]; math.Abs(got/want-1) > 0.02 {
				t.Errorf("at %v of %d: got %v, want %v", share, n, got, want)
			}
		}
	}
	var waits histogram
	for _, seconds := range []float64{0, 0, math.NaN(), 1e9} {
		waits.add(seconds)
	}
	if got := waits.times(); got.Median != 0 || got.P95 != 1e9 {
		t.Errorf("got %+v", got)
	}
}

func TestWhatTheDraftsSavingRestsOn(t *testing.T) {
	// 100 tokens take 2 s without drafts, and 1.4 s with them.
	plain := history.Record{Model: "m", Pool: "plain", Backend: "gpu0", Outcome: "ok", OutputTokens: 101, Steps: 100, DecodeSeconds: 2}
	deep := history.Record{Model: "m", Pool: "deep", Backend: "gpu0", Outcome: "ok", OutputTokens: 101, Depth: 3, Steps: 40, Drafted: 120, Accepted: 60, DecodeSeconds: 1.4}
	const guessed = 100*1.4/40/1.75 - 1.4
	type record = history.Record
	for name, c := range map[string]struct {
		change   func(plain, deep *record)
		saved    float64
		evidence Evidence
		words    string
	}{
		"the same backend": {func(_, _ *record) {}, 0.6, Evidence{SameBackend: 1}, "~600 ms same backend"},
		"a loss":           {func(_, d *record) { d.DecodeSeconds = 3 }, -1, Evidence{SameBackend: 1}, "~1.00 s lost"},
		"another backend":  {func(p, _ *record) { p.Backend = "gpu1" }, 0.6, Evidence{OtherBackend: 1}, "may be other hardware"},
		"another load":     {func(p, _ *record) { p.Concurrency = 2 }, guessed, Evidence{Guess: 1}, "all clients; a guess"},
		"another model":    {func(p, _ *record) { p.Model = "n" }, guessed, Evidence{Guess: 1}, "a guess"},
		"hidden drafts":    {func(p, _ *record) { p.Steps = 0 }, guessed, Evidence{Guess: 1}, "a guess"},
		"too few steps":    {func(p, _ *record) { p.Steps, p.OutputTokens = 3, 4 }, guessed, Evidence{Guess: 1}, "a guess"},
		"sparse n-grams": {
			func(p, d *record) { p.Model, d.Depth, d.Steps, d.Drafted, d.Accepted = "n", 48, 100, 5, 0 }, 0, Evidence{Guess: 1}, "a guess",
		},
		"no counts":                {func(_, d *record) { d.Steps, d.Drafted, d.Accepted = 0, 0, 0 }, 0.6, Evidence{SameBackend: 1}, "same backend"},
		"no counts or depth":       {func(_, d *record) { d.Depth, d.Steps, d.Drafted, d.Accepted = -1, 0, 0, 0 }, 0, Evidence{Unknown: 1}, "unknown unknown nothing"},
		"no counts or control":     {func(p, d *record) { p.Model, d.Steps = "n", 0 }, 0, Evidence{Unknown: 1}, "Unknown"},
		"no times":                 {func(_, d *record) { d.DecodeSeconds = 0 }, 0, Evidence{Unknown: 1}, "Unknown"},
		"no drafts, by its counts": {func(_, d *record) { d.Depth, d.Steps, d.Drafted, d.Accepted = -1, 100, 0, 0 }, 0, Evidence{}, "No reply was drafted."},
		"a failure":                {func(_, d *record) { d.Outcome = "backend_error" }, 0, Evidence{}, "No reply was drafted."},
	} {
		t.Run(name, func(t *testing.T) {
			p, d := plain, deep
			c.change(&p, &d)
			r := reportOn(p, p, p, p, p, d)
			got := r.Drafts
			if known := c.evidence != (Evidence{}) && c.evidence.Unknown == 0; got.Evidence != c.evidence || known != (got.Seconds != nil) {
				t.Fatalf("got %+v", got)
			}
			if got.Seconds != nil && math.Abs(*got.Seconds-c.saved) > 1e-9 {
				t.Errorf("saved %v, want %v", *got.Seconds, c.saved)
			}
			table, _ := shown(t, r)
			wantAll(t, table, c.words)
		})
	}
}

func TestEvents(t *testing.T) {
	var b Builder
	for _, minute := range rand.New(rand.NewPCG(1, 1)).Perm(30) {
		b.Event(&history.Event{Kind: history.Fallback, Model: "m", Time: noon.Add(time.Duration(minute) * time.Minute)})
	}
	b.Event(&history.Event{Kind: history.Switch, Model: "m", From: "a", Pool: "b", Result: "rolled_back", Seconds: 2, Time: noon.Add(time.Hour)})
	b.Event(&history.Event{Kind: history.Load, Model: "m", Result: "done", Seconds: 3})
	b.Event(&history.Event{Kind: history.Dropped, Dropped: 7})
	b.Event(&history.Event{Kind: history.Fleet, Model: "quiet"})
	r := b.Report()
	if latest := r.Events.Latest; len(r.Events.Models) != 1 || len(latest) != latestEvents || latest[1].Time.Minute() != 29 {
		t.Errorf("got %+v", r.Events)
	}
	table, _ := shown(t, r)
	wantAll(t, table, "m 30 0 1 (1 failed) 1 3.00 s", "switch from a to b: rolled back", "lack 7 records")
}

func TestNamesStayText(t *testing.T) {
	const name = "<b>\x1b[2J\n\u202e"
	var b Builder
	for _, pool := range []string{name, "other"} {
		b.Record(&history.Record{
			Time: noon, Key: name, Model: name, Pool: pool, Outcome: "ok", MissCause: name, OutputTokens: 9, Depth: 1,
			Experiment: history.Block{Against: name, Round: noon.Unix(), Seconds: 60},
		})
	}
	b.Record(&history.Record{Time: noon, Outcome: name})
	b.Event(&history.Event{Kind: history.Switch, Model: name, Pool: name})
	table, page := shown(t, b.Report())
	if strings.ContainsAny(table+page, "\x1b\u202e") || strings.Contains(table, "2J\n") || strings.Contains(page, "<b>\ufffd") {
		t.Errorf("got:\n%s\n%s", table, page)
	}
	wantAll(t, page, "pool &lt;b&gt;")
}

func TestMemoryIsBounded(t *testing.T) {
	var b Builder
	r := history.Record{Time: noon, Outcome: "ok", OutputTokens: 9, Depth: 1}
	for i := range maxGroups + 10 {
		r.Key, r.Model = fmt.Sprint(i), fmt.Sprint(i)
		b.Record(&r)
	}
	if len(b.keys) != maxKeys+1 || len(b.models) != maxModels+1 || len(b.drafts.drafting) != maxGroups {
		t.Errorf("there are %d keys, %d models and %d groups", len(b.keys), len(b.models), len(b.drafts.drafting))
	}
	if got := b.Report(); got.Total.Requests != maxGroups+10 || got.Drafts.Replies != maxGroups+10 {
		t.Errorf("got %d requests and %d replies", got.Total.Requests, got.Drafts.Replies)
	}
	r.Experiment = history.Block{Against: "plain", Round: noon.Unix(), Seconds: 60}
	if n := alloctest.PerRun(func() { b.Record(&r) }); n > 0 {
		t.Errorf("a record with known names takes %v allocations", n)
	}
}

func TestAHistoryWithAnExperiment(t *testing.T) {
	dir := t.TempDir()
	if err := sample.Write(dir, 10_000); err != nil {
		t.Fatal(err)
	}
	r, err := Read([]string{dir}, time.Time{})
	if err != nil || r.Total.Requests != 10_000 || r.DamagedLines != 0 || len(r.Experiments) != 2 || r.Experiments[1].Ratio == nil {
		t.Fatalf("got %+v, %v", r, err)
	}
	e := r.Experiments[1]
	table, _ := shown(t, r)
	wantAll(t, table, append(e.Notes, e.Summary, interval(e.Ratio), "control "+count(e.Control.Answered), "Cost of the experiment: ~")...)

	// Every figure has a basis, and those that are named as estimates are marked so.
	var tree any
	if text, err := json.Marshal(r); err != nil || json.Unmarshal(text, &tree) != nil {
		t.Fatal(err)
	}
	var check func(path, basis string, node any)
	check = func(path, basis string, node any) {
		if own, ok := r.Basis[path]; ok {
			basis = own
		}
		switch node := node.(type) {
		case map[string]any:
			for key, child := range node {
				check(strings.TrimPrefix(path+"."+key, "."), basis, child)
			}
		case []any:
			for _, child := range node {
				check(path, basis, child)
			}
		case float64:
			if basis == "" || strings.Contains(path, ".estimated_") != (basis == Estimated) {
				t.Errorf("%s has the basis %q", path, basis)
			}
		}
	}
	check("", "", tree)
}

func TestEveryMissHasAMeaning(t *testing.T) {
	for _, cause := range router.MissCauses() {
		if missMeanings[string(cause)] == "" {
			t.Errorf("%s has none", cause)
		}
	}
}
