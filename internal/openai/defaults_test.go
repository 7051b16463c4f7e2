package openai

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestAddDefaults(t *testing.T) {
	const dotted, nested = `{"speculative.n_max":4}`, `{"speculative":{"n_max":4,"p_min":0}}`
	for _, c := range []struct {
		name, body, defaults, want string
		ownDrafts                  bool
	}{
		{"other bytes stay", "{ \"prompt\" : \"\\u00e9<\", \"seed\":1e0 }\n", dotted, "{ \"prompt\" : \"\\u00e9<\", \"seed\":1e0 ,\"speculative.n_max\":4}\n", false},
		{"empty body", `{}`, nested, nested, false},
		{"no object", `[1]`, dotted, `[1]`, false},
		{"dotted against dotted", `{"speculative.n_max":1}`, dotted, `{"speculative.n_max":1}`, true},
		{"nested against dotted", `{"speculative":{"n_max":1}}`, dotted, `{"speculative":{"n_max":1}}`, true},
		{"dotted against nested", `{"speculative.n_max":1}`, nested, `{"speculative.n_max":1,"speculative":{"p_min":0}}`, true},
		{"nested against nested", `{"speculative":{"n_max":1}}`, nested, `{"speculative":{"n_max":1,"p_min":0}}`, true},
		{"an escaped name", `{"speculative\u002en_max":1}`, dotted, `{"speculative\u002en_max":1}`, true},
		{"the same depth", `{"speculative":{"n_max":4}}`, dotted, `{"speculative":{"n_max":4}}`, false},
		{"another draft setting", `{"speculative.p_min":0.9}`, dotted, `{"speculative.p_min":0.9,"speculative.n_max":4}`, true},
		{"null is not set", `{"speculative.n_max":null,"speculative":null}`, dotted, `{"speculative.n_max":4,"speculative":null}`, false},
		{"a value in place of the object", `{"speculative":false}`, nested, `{"speculative":false}`, true},
		{"a field that isn't about drafts", `{"top_k":1}`, `{"min_p":0.1,"top_k":40}`, `{"top_k":1,"min_p":0.1}`, false},
		{"the name inside a prompt", `{"messages":[{"speculative.n_max":1}]}`, dotted, `{"messages":[{"speculative.n_max":1}],"speculative.n_max":4}`, false},
		{"nothing to add", `{"speculative.n_max":1}`, `{}`, `{"speculative.n_max":1}`, true},
	} {
		got, ownDrafts := AddDefaults([]byte(c.body), c.defaults)
		if string(got) != c.want || ownDrafts != c.ownDrafts {
			t.Errorf("%s: got %s, %v; want %s, %v", c.name, got, ownDrafts, c.want, c.ownDrafts)
		}
	}
}

func FuzzAddDefaults(f *testing.F) {
	f.Add(`{"speculative":{"n_min":1,"x":{}},"a":[{}]}`)
	f.Add(`{"speculative":null,"speculative":{},"top_k":null}`)
	f.Fuzz(func(t *testing.T, body string) {
		const defaults = `{"speculative":{"n_max":4},"top_k":1}`
		if !json.Valid([]byte(body)) {
			return
		}
		once, _ := AddDefaults([]byte(body), defaults)
		if twice, _ := AddDefaults(once, defaults); !json.Valid(once) || string(twice) != string(once) {
			t.Errorf("%s became %s, and then %s", body, once, twice)
		}
	})
}

func TestAddDefaultsOpensOnlyWhatLeadsToADefault(t *testing.T) {
	allocations := func(leaves int) float64 {
		body := []byte(`{"speculative":{"` + strings.Repeat("k", 50_000) + `":{` + strings.Repeat(`"a":1,`, leaves) + `"a":1}}}`)
		return testing.AllocsPerRun(5, func() {
			if _, ownDrafts := AddDefaults(body, `{"speculative.n_max":4}`); !ownDrafts {
				t.Error("the client's setting went unnoticed")
			}
		})
	}
	if few, many := allocations(1), allocations(8000); many > 2*few {
		t.Errorf("%v allocations for one leaf under a long name, and %v for 8,000", few, many)
	}
}
