package profiles

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"gopkg.in/yaml.v3"
)

const exampleCatalog = "../deploy/examples/profiles.yaml"

func mustLoad(t *testing.T, path string) *Catalog {
	t.Helper()
	c, err := Load(path)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// mustParse parses a catalogue of profiles, each given as a flow mapping's inside.
func mustParse(t *testing.T, profiles ...string) *Catalog {
	t.Helper()
	c, err := Parse("p.yaml", []byte("profiles:\n- {"+strings.Join(profiles, "}\n- {")+"}\n"))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestExampleCatalog(t *testing.T) {
	c := mustLoad(t, exampleCatalog)
	if len(c.Profiles) != 6 || len(c.Warnings) != 0 {
		t.Fatalf("got %d profiles and warnings %q", len(c.Profiles), c.Warnings)
	}
	for i, p := range c.Profiles {
		role, depth := Roles()[i%2], 2-i%2
		if p.Role != role || p.Depth != depth || p.Slots != 1 || p.Context != 8192 || p.Irregular {
			t.Errorf("%s: got %+v", p.ID, p)
		}
		if unmeasured := i >= 4; unmeasured != (p.Prior == Prior{}) {
			t.Errorf("%s: prior is %+v", p.ID, p.Prior)
		}
		if sameFile := i < 2; sameFile != (p.Drafter == c.Profiles[0].Drafter) {
			t.Errorf("%s: only profiles of one file share a drafter", p.ID)
		}
	}
	if got := c.Profiles[0].Prior.StepTime.Round(time.Microsecond); got != 9163*time.Microsecond {
		t.Errorf("step time is %v, want 2.52 tokens at 275.03 a second", got)
	}
}

func TestLostLineBreaks(t *testing.T) {
	want, got := mustLoad(t, exampleCatalog), mustLoad(t, "testdata/flat.txt")
	if diff := cmp.Diff(want.Profiles, got.Profiles); diff != "" {
		t.Error(diff)
	}
	var wantTree, gotTree any
	if want.Node.Decode(&wantTree) != nil || got.Node.Decode(&gotTree) != nil || !cmp.Equal(wantTree, gotTree) {
		t.Error("the documents differ:", cmp.Diff(wantTree, gotTree))
	}
	if len(got.Warnings) != 1 || !strings.Contains(got.Warnings[0], "flat.txt:1: the line breaks are lost") {
		t.Errorf("warnings are %q", got.Warnings)
	}
}

func TestFormatVersion1(t *testing.T) {
	c := mustLoad(t, "testdata/v1.yaml")
	deep, _ := c.Find("deep")
	want := Prior{StepTime: 10 * time.Millisecond, TokensPerStep: 2.5, Acceptance: 0.5}
	if deep.Role != Speed || deep.Depth != 3 || deep.Slots != 2 || deep.Context != 4096 || deep.Prior != want {
		t.Errorf("got %+v", deep)
	}
	if len(c.Warnings) != 1 || !strings.Contains(c.Warnings[0], "still drafts one token at 0") {
		t.Errorf("warnings are %q", c.Warnings)
	}
	text, err := yaml.Marshal(c.Node)
	if err != nil {
		t.Fatal(err)
	}
	for _, kept := range []string{"owner: someone", "id: deep # kept", "notes: {kept: true}"} {
		if !strings.Contains(string(text), kept) {
			t.Errorf("%q is lost", kept)
		}
	}
}

func mtp(depth int) string {
	return fmt.Sprintf("command_env: {SPEC_TYPE: draft-mtp, SPEC_DRAFT_N_MAX: %d}", depth)
}

func TestRoleAndDepth(t *testing.T) {
	tests := []struct {
		profile string
		role    Role
		depth   int
	}{
		{"id: a_speed, status: High_Acceptance_Fallback, " + mtp(3), Acceptance, 3},
		{"id: a_acceptance, status: recommended_single_user_tps, " + mtp(1), Speed, 1},
		{"id: b-speed, status: available_unbenchmarked, " + mtp(1), Speed, 1},
		{"id: speedy, " + mtp(2), Acceptance, 2},
		{"id: deepest, " + mtp(4), Speed, 4},
		{"id: c_speed, " + mtp(0), Baseline, 0},
		{"id: d, command_env: {CTX_SIZE: 512}", Baseline, 0},
		{"id: e, command_env: {SPEC_TYPE: None, SPEC_DRAFT_N_MAX: 3}", Baseline, 0},
		{"id: f, command_env: {SPEC_TYPE: draft-mtp}", "", UnknownDepth},
		{"id: g, command_env: {LLAMA_ARG_SPEC_DRAFT_MODEL: d.gguf, spec-draft-n-max: 2}", Speed, 2},
		{"id: h_speed", Speed, UnknownDepth},
		{"id: h_baseline", Baseline, 0},
	}
	var all []string
	for _, tt := range tests {
		all = append(all, tt.profile)
	}
	for i, p := range mustParse(t, all...).Profiles {
		if tt := tests[i]; p.Role != tt.role || p.Depth != tt.depth {
			t.Errorf("%s: got %q at depth %d, want %q at %d", tt.profile, p.Role, p.Depth, tt.role, tt.depth)
		}
	}
}

func TestPrior(t *testing.T) {
	const step = 10 * time.Millisecond
	tests := map[string]Prior{
		mtp(2) + ", measured: {aggregate_output_tok_s: '200', draft_acceptance: 50%}":              {StepTime: step, TokensPerStep: 2, Acceptance: 0.5},
		mtp(2) + ", measured: {aggregate_output_tok_s: 225, acceptance_by_position: [0.75, 0.5]}":  {StepTime: step, TokensPerStep: 2.25},
		mtp(1) + ", measured: {aggregate_output_tok_s: 175, acceptance_by_position: [0.75, 0.5]}":  {StepTime: step, TokensPerStep: 1.75},
		mtp(2) + ", measured: {aggregate_output_tok_s: 200}":                                       {},
		mtp(2) + ", measured: {aggregate_output_tok_s: 200, mean_accepted_length: 4}":              {},
		mtp(0) + ", measured: {target_only_tok_s: 100}":                                            {StepTime: step, TokensPerStep: 1},
		"measured: {aggregate_output_tok_s: 800, mean_accepted_length: 2, benchmark_shape: c8_12}": {TokensPerStep: 2},
	}
	for profile, want := range tests {
		if got := mustParse(t, "id: p, "+profile).Profiles[0].Prior; got != want {
			t.Errorf("%s: got %+v, want %+v", profile, got, want)
		}
	}
}

func TestIdentity(t *testing.T) {
	p := mustParse(t,
		"id: a, artifact: m, "+mtp(2),
		"id: renamed, artifact: m, measured: {draft_acceptance: 0.5}, command_env: {llama_arg_spec_draft_n_max: '2', SPEC_TYPE: Draft-MTP}",
		"id: deeper, artifact: m, "+mtp(3),
		"id: ngram, artifact: m, command_env: {SPEC_TYPE: ngram-simple}",
		"id: stops, artifact: m, command_env: {SPEC_DRAFT_MODEL: d}",
		"id: runs_on, artifact: m, command_env: {SPEC_DRAFT_MODEL: d, SPEC_DRAFT_P_MIN: 0}",
	).Profiles
	for i, q := range p {
		got := [3]bool{q.Fingerprint == p[0].Fingerprint, q.Drafter == p[0].Drafter, q.Irregular}
		if want := [3]bool{i <= 1, i <= 2, i == 3 || i == 4}; got != want {
			t.Errorf("%s: same fingerprint, same drafter and irregular are %v, want %v", q.ID, got, want)
		}
	}
}

func TestBadCatalogs(t *testing.T) {
	tests := map[string]string{
		"":                         "p.yaml:1: profiles: missing or empty; list profiles under it, each with an id",
		"version: 2":               "p.yaml:1: version: format 2 is newer than this draftgate, which reads format 1; upgrade draftgate",
		"profiles: - id: a # b: c": "p.yaml:1: the line breaks are lost, and can't be restored; copy the file again",
		`profiles:
- id: a
  command_env:
    PARALLEL: two
    N_PARALLEL: 2
    A;B: 1
  measured: {draft_acceptance: 76.5}
- id: a
- artifact: "m\e[2J"`: `p.yaml:4: profiles[0].command_env.PARALLEL: "two" is not valid; write a whole number from -1 to 1073741824
p.yaml:5: profiles[0].command_env.N_PARALLEL: sets the same option as profiles[0].command_env.PARALLEL; keep one
p.yaml:6: profiles[0].command_env."A;B": not a variable's name; use letters, digits and underscores
p.yaml:7: profiles[0].measured.draft_acceptance: "76.5" is not valid; write a number from 0 to 1, with a point for decimals
p.yaml:8: profiles[1]: has the same id as profiles[0]; give each profile its own
p.yaml:9: profiles[2].artifact: holds a line break or an invisible character; remove it
p.yaml:9: profiles[2].id: missing or empty; write the name that pools refer to`,
	}
	for text, want := range tests {
		if _, err := Parse("p.yaml", []byte(text)); fmt.Sprint(err) != want {
			t.Errorf("got\n%v\nwant\n%s", err, want)
		}
	}
}

func TestMisspeltKeyWarns(t *testing.T) {
	got := mustParse(t, "id: a, mesured: {}, artifact_sha256: abc, os: linux").Warnings
	want := []string{`p.yaml:2: profiles[0].mesured: unknown key, kept but not used; did you mean "measured"?`}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
