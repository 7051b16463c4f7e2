package profiles

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"unicode"
)

var namesALine = regexp.MustCompile(`^p\.yaml(:[1-9]\d*:|: line [1-9]\d*) .`)

func FuzzCatalog(f *testing.F) {
	for _, path := range []string{"testdata/v1.yaml", "testdata/flat.txt", exampleCatalog} {
		text, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(text[:min(len(text), 1200)]) // The fuzzer is slow to explore long inputs.
	}
	f.Add([]byte("profiles:\n- &a {id: a, " + mtp(2) + ", measured: {aggregate_output_tok_s: 225, acceptance_by_position: [0.75, 50%]}}\n- {<<: *a, id: b}"))
	f.Add([]byte("profiles: - id: a command_env: PARALLEL: 2 CTX_SIZE: '512' SPEC_DRAFT_MODEL: \"d\" measured: target_only_tok_s: 9"))
	f.Fuzz(func(t *testing.T, text []byte) {
		c, err := Parse("p.yaml", text)
		if err != nil {
			checkMessages(t, strings.Split(err.Error(), "\n"))
			return
		}
		checkMessages(t, c.Warnings)
		for _, p := range c.Profiles {
			if found, _ := c.Find(p.ID); p.ID == "" || !reflect.DeepEqual(found, p) {
				t.Errorf("the id %q doesn't lead to its profile", p.ID)
			}
			if p.Depth < UnknownDepth || p.Depth > MaxDepth || (p.Depth == 0) != (p.Role == Baseline) ||
				p.Slots < 0 || p.Slots > MaxSlots || p.Context < 0 || p.Context > MaxContext {
				t.Errorf("an impossible profile: %+v", p)
			}
			most := float64(MaxDepth + 1)
			if p.Depth > 0 && !p.Irregular {
				most = float64(p.Depth + 1)
			}
			if q := p.Prior; q.StepTime < 0 || !(q.Acceptance >= 0 && q.Acceptance <= 1) ||
				q.TokensPerStep != 0 && !(q.TokensPerStep >= 1 && q.TokensPerStep <= most) {
				t.Errorf("an impossible prior at depth %d: %+v", p.Depth, q)
			}
		}
	})
}

func checkMessages(t *testing.T, messages []string) {
	t.Helper()
	for _, message := range messages {
		if !namesALine.MatchString(message) || strings.ContainsFunc(message, unicode.IsControl) {
			t.Errorf("%q should name a line, and be safe to print", message)
		}
	}
}
