package tune

import (
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/draftgate/draftgate/profiles"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func mustRead(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func mustParse(t *testing.T, text string) *profiles.Catalog {
	t.Helper()
	catalog, err := profiles.Parse("catalogue", []byte(text))
	if err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return catalog
}

func TestEditKeepsTheRest(t *testing.T) {
	row := Row{Status: statusSingle, PositionSource: fromSweep, OutputsMatch: true, Measured: profiles.Measured{
		TokensPerSecond: new(150.5), TargetTokensPerSecond: new(100.0), Speedup: new(1.505), Acceptance: new(0.4),
		TokensPerStep: new(1.8), AcceptanceByPosition: []float64{0.5, 0.3}, Shape: new("c1_30x192_streaming_chat"),
	}}
	for _, test := range []struct {
		file, golden string
		profiles     []int
	}{
		{"../../deploy/examples/profiles.yaml", "testdata/example.golden", []int{0, 4, 5}},
		{"testdata/layouts.yaml", "testdata/layouts.golden", []int{0, 1, 2}},
	} {
		t.Run(test.golden, func(t *testing.T) {
			text := mustRead(t, test.file)
			var changes []change
			for _, row.index = range test.profiles {
				changes = append(changes, row.changes([]change{{section: "evidence", key: "summary_json", value: "runs/a: #b.json"}})...)
			}
			got, kept, err := edit([]byte(text), mustParse(t, text).Node, changes)
			if err != nil || !kept {
				t.Fatalf("kept %v, error %v:\n%s", kept, err, got)
			}
			if *update {
				if err := os.WriteFile(test.golden, got, 0o600); err != nil {
					t.Fatal(err)
				}
			}
			if diff := cmp.Diff(mustRead(t, test.golden), string(got)); diff != "" {
				t.Error(diff)
			}
			if again, _, _ := edit(got, mustParse(t, string(got)).Node, changes); string(again) != string(got) {
				t.Errorf("a second edit changed it:\n%s", cmp.Diff(string(got), string(again)))
			}
		})
	}
}

func TestEditReachesOnlyItsProfile(t *testing.T) {
	for name, text := range map[string]string{
		"flow":          "# kept\nprofiles: [{id: a, measured: {aggregate_output_tok_s: 1, own: kept}}, {id: b, measured: {aggregate_output_tok_s: 1}}]",
		"JSON":          `{"profiles": [{"id": "a", "own": "kept"}, {"id": "b", "measured": {"aggregate_output_tok_s": 1}}]}`,
		"anchor":        "profiles:\n- id: a\n  measured: &m\n    own: kept\n    aggregate_output_tok_s: 1\n- id: b\n  measured: *m\n",
		"merged from":   "profiles:\n- &a\n  id: a\n  own: kept\n  measured:\n    aggregate_output_tok_s: 1\n- <<: *a\n  id: b\n",
		"merged into":   "base: &a\n  measured:\n    aggregate_output_tok_s: 1\n    own: kept\nprofiles:\n- <<: *a\n  id: a\n- <<: *a\n  id: b\n",
		"U+2028":        "profiles:\n- own: \"kept\u2028\u2029\u0085\"\n  id: a\n  measured:\n- {id: b, measured: {aggregate_output_tok_s: 1}}",
		"explicit key":  "profiles:\n- id: a\n  ? measured\n  : {own: kept}\n- {id: b, measured: {aggregate_output_tok_s: 1}}",
		"alias as key":  "x: &k measured\nprofiles:\n- id: a\n  *k : {own: kept}\n- {id: b, *k : {aggregate_output_tok_s: 1}}",
		"merged list":   "<<: {profiles: [{id: a, own: kept}, {id: b, measured: {aggregate_output_tok_s: 1}}]}",
		"no line break": "profiles: - id: a own: kept - id: b measured: aggregate_output_tok_s: 1",
	} {
		t.Run(name, func(t *testing.T) {
			got, _, err := edit([]byte(text), mustParse(t, text).Node, []change{{section: "measured", key: "aggregate_output_tok_s", value: 2.5}})
			if err != nil {
				t.Fatal(err)
			}
			ps := mustParse(t, string(got)).Profiles
			if *ps[0].Measured.TokensPerSecond != 2.5 || *ps[1].Measured.TokensPerSecond != 1 || strings.Count(string(got), "kept") < strings.Count(text, "kept") {
				t.Errorf("got:\n%s", got)
			}
		})
	}
}

func TestEditOfOneProfileWithNoDash(t *testing.T) {
	const text = "profiles:\n  id: a # kept\n"
	got, kept, err := edit([]byte(text), mustParse(t, text).Node, []change{{key: "status", value: "s"}})
	if want := text + "  status: s\n"; string(got) != want || !kept || err != nil {
		t.Errorf("got %q, %v, %v; want %q", got, kept, err, want)
	}
}
