package compare

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

// The file is a published comparison of two builds of an engine, with its
// authors' own summaries.
func TestReproducesPublishedComparison(t *testing.T) {
	text, err := os.ReadFile("testdata/before-after-v100.json")
	if err != nil {
		t.Fatal(err)
	}
	var published struct {
		Groups []Group
		Runs   json.RawMessage
	}
	if err := json.Unmarshal(text, &published); err != nil {
		t.Fatal(err)
	}
	rawOnly := filepath.Join(t.TempDir(), "runs.json")
	if err := os.WriteFile(rawOnly, []byte(`{"runs":`+string(published.Runs)+`}`), 0o600); err != nil {
		t.Fatal(err)
	}
	report, err := Files([]string{rawOnly}, "", "", 1)
	if err != nil {
		t.Fatal(err)
	}
	if len(report.Groups) != len(published.Groups) || len(report.Unpaired)+len(report.Mismatched) > 0 {
		t.Fatalf("got %+v", report)
	}
	near := func(a, b float64) bool { return math.Abs(a/b-1) <= 0.001 }
	both := func(a, b [2]float64) bool { return near(a[0], b[0]) && near(a[1], b[1]) }
	var medians, intervals int
	for i, want := range published.Groups {
		got := report.Groups[i]
		facts := func(g Group) []any {
			return []any{g.Key, *g.OutputsMatch, g.DraftCountsMatch, *g.FaultsBefore, *g.FaultsAfter}
		}
		if !reflect.DeepEqual(facts(got), facts(want)) {
			t.Errorf("got %v, want %v", facts(got), facts(want))
		}
		for name, w := range want.Metrics {
			g := got.Metrics[name]
			if near(g.BeforeMedian, w.BeforeMedian) && near(g.AfterMedian, w.AfterMedian) && near(g.Ratio, w.Ratio) &&
				both(g.BeforeRange, w.BeforeRange) && both(g.AfterRange, w.AfterRange) {
				medians++
			}
			if both(g.Interval, w.Interval) {
				intervals++
			} else {
				t.Logf("%s, %s: interval %v, published %v", want.Key, name, g.Interval, w.Interval)
			}
		}
	}
	t.Logf("within 0.1%%: %d of 12 medians, ranges and ratios; %d of 12 intervals", medians, intervals)
	if medians != 12 || intervals < 10 {
		t.Error("want 12, and 10 or more")
	}
}

// series returns n runs at a speed, each off by up to noise.
func series(random *rand.Rand, n int, speed, noise float64) (runs []Run) {
	for i := range n {
		rate := speed * (1 + noise*(2*random.Float64()-1))
		runs = append(runs, Run{Key: Key{Model: "m"}, Repeat: i, DecodeRate: rate, Seconds: 100 / rate, Output: "a"})
	}
	return runs
}

func TestVerdicts(t *testing.T) {
	for _, test := range []struct {
		name         string
		pairs        int
		speed, noise float64
		want         Verdict
		regressions  int
	}{
		{"gain", 12, 110, 0.02, Faster, 0},
		{"loss", 12, 90, 0.02, Slower, 2},
		{"loss within the tolerance", 12, 99, 0.001, Slower, 0},
		{"equal", 12, 100, 0, Unclear, 0},
		{"loss in the noise", 12, 99, 0.3, Unclear, 0},
		{"too few pairs", 5, 50, 0, Unclear, 1},
	} {
		t.Run(test.name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 2))
			before, after := series(random, test.pairs, 100, test.noise), series(random, test.pairs, test.speed, test.noise)
			report := Compare(before, after, 1)
			if found := report.Regressions(0.02); report.Verdict != test.want || len(found) != test.regressions {
				t.Errorf("got %q and %q, want %q and %d regressions", report.Verdict, found, test.want, test.regressions)
			}
			if !reflect.DeepEqual(report, Compare(before, after, 1)) {
				t.Error("the same seed gave another report")
			}
		})
	}
}

func TestNamesEveryOddRun(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	before, after := series(random, 8, 100, 0), series(random, 7, 100, 0)
	after[0].Output, after[1].Drafted, after[2].DecodeRate, after[3].Error = "b", 9, 0, "cut"
	after = append(after, after[4])
	report := Compare(before, after, 1)
	named := strings.Join(append(report.Unpaired, report.Mismatched...), "\n")
	for _, want := range []string{
		"repeat 7): no run after", "repeat 3): it failed", "repeat 3): no run after", "repeat 4): it duplicates",
		"outputs differ", "draft counts differ", "only one has decode",
	} {
		if !strings.Contains(named, want) {
			t.Errorf("no %q in:\n%s", want, named)
		}
	}
	if g := report.Groups[0]; g.Pairs != 6 || g.Metrics[Decode].Pairs != 5 || *g.OutputsMatch || g.DraftCountsMatch {
		t.Errorf("got %+v", g)
	}
}

func TestNotesFoldTheDraftCountsOfTwoDepths(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	before, after := series(random, 30, 100, 0), series(random, 30, 100, 0)
	for i := range after {
		after[i].Drafted += 9
	}
	after[20].Output = "b"
	report := Compare(before, after, 1)
	notes := report.Notes()
	if len(report.Mismatched) != 31 || len(notes) != 5 || !strings.Contains(notes[3], "outputs differ") || !strings.Contains(notes[4], "27 more pairs") {
		t.Errorf("%d mismatches gave:\n%s", len(report.Mismatched), strings.Join(notes, "\n"))
	}
}
