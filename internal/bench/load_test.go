package bench

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/draftgate/draftgate/profiles"
)

func load(t *testing.T, name string) *Result {
	t.Helper()
	r, err := Load(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestPriorsOfThePublishedFile(t *testing.T) {
	priors := load(t, "mtp-categories-strix-halo.json").Priors()
	if len(priors) != 12 {
		t.Fatalf("got %d entries", len(priors))
	}
	for i, want := range []struct {
		depth  int
		stepMS float64
	}{{0, 16.9}, {2, 34.7}, {3, 42.7}} {
		m := priors[9+i]
		if m.Model != "Qwen3.6-35B-A3B-UD-Q4_K_XL" || m.Target != "vulkan-radv" || m.Depth != want.depth {
			t.Errorf("got %+v", m)
		}
		near(t, "the step", milliseconds(m.Prior.StepTime), want.stepMS, 0.01)
	}
	near(t, "the prefill rate", priors[9].Prior.PrefillRate, 870, 0.01)
	dense := priors[1].Prior
	near(t, "acceptance", dense.Acceptance, 0.7971, 0.001)
	near(t, "creative", dense.ByCategory[profiles.Creative], 191.0/(191-110), 1e-9)
	near(t, "code", dense.ByCategory[profiles.Code], 382.0/(382-120-117), 1e-9)
	for category, tokens := range dense.ByCategory {
		if c := profiles.Category(category); (tokens == 0) != (c == profiles.Chat || c == profiles.Extract) {
			t.Errorf("%s has %v tokens per step", c, tokens)
		}
	}
}

func TestVersion1StillLoads(t *testing.T) {
	priors := load(t, "result-v1.json").Priors()
	if len(priors) != 2 || priors[0].Target != "fast" || priors[0].Depth != 2 {
		t.Fatalf("got %+v", priors)
	}
	near(t, "the step", milliseconds(priors[0].Prior.StepTime), 9.16, 0.02)
}

func TestStepSlopeFollowsTheLoadThatWasReached(t *testing.T) {
	entry := func(concurrency int, overlap, stepMS float64) Entry {
		return Entry{Concurrency: concurrency, Overlap: overlap, Rows: []Row{{PredictedN: 101, DecodeRate: 1010 / stepMS}}}
	}
	for name, test := range map[string]struct {
		entries      []Entry
		alone, slope time.Duration
	}{
		"batched":     {[]Entry{entry(1, 1, 10), entry(4, 3, 14), entry(8, 7, 22)}, 10, 2},
		"queued":      {[]Entry{entry(1, 1, 10), entry(4, 1.01, 11)}, 10, 0},
		"never alone": {[]Entry{entry(2, 2, 12), entry(4, 4, 16)}, 10, 2},
	} {
		alone, slope := stepCurve(test.entries)
		if alone.Round(time.Microsecond) != test.alone*1e6 || slope.Round(time.Microsecond) != test.slope*1e6 {
			t.Errorf("%s: got %v and %v", name, alone, slope)
		}
	}
}

func TestParseErrors(t *testing.T) {
	for text, want := range map[string]string{
		" \n":                             "f: the file is empty",
		"[\n{\"model\": }]":               "f:2: not valid JSON",
		"[\n{\"model\":":                  "f:2: not valid JSON",
		"[{\n\n\"results\": 3}]":          "f:3: unexpected number",
		`{"version": 2, "categories": 1}`: "f: format version 2 is newer",
		`{"version": "1"}`:                `f:1: unexpected string at ".version", which needs a whole number, with no quotes`,
		`{"runs": []}`:                    "f: no figures by category",
	} {
		if _, err := Parse("f", []byte(text)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q gave %v, want %s", text, err, want)
		}
	}
}

func TestLabelsStayText(t *testing.T) {
	const label = "<script>\"\x1b[2J"
	r := load(t, "result-v1.json")
	r.Entries[0].Target = label
	for i := range r.Runs {
		r.Runs[i].Phase = strings.Replace(r.Runs[i].Phase, "fast", label, 1)
	}
	var page, table bytes.Buffer
	if err := errors.Join(r.WriteHTML(&page), r.WriteTable(&table)); err != nil {
		t.Fatal(err)
	}
	for _, unwanted := range []string{"<script", "\x1b", "src=", "href=", "url(", "ZgotmplZ"} {
		if strings.Contains(page.String(), unwanted) {
			t.Errorf("the page holds %q", unwanted)
		}
	}
	for _, want := range []string{"&lt;script&gt;", `width="100.0%"`, "Tokens per step (simulated)"} {
		if !strings.Contains(page.String(), want) {
			t.Errorf("the page lacks %q", want)
		}
	}
	if text := table.String(); strings.Contains(text, "\x1b") || !strings.Contains(text, "(simulated)") {
		t.Errorf("got the table %q", text)
	}
}

func TestAPartialResultReplacesNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "bench.json")
	r := load(t, "result-v1.json")
	if _, err := r.Save(path, r.WriteJSON); err != nil {
		t.Fatal(err)
	}
	r.Stopped = "interrupted"
	saved, err := r.Save(path, r.WriteJSON)
	kept, _ := os.ReadFile(path)
	if err != nil || filepath.Base(saved) != "bench.partial.json" || len(kept) == 0 || bytes.Contains(kept, []byte("interrupted")) {
		t.Errorf("saved %s, %v, and kept %.200s", saved, err, kept)
	}
}
