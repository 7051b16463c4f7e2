package tune

import (
	"testing"

	"github.com/draftgate/draftgate/internal/textfile"
	"github.com/draftgate/draftgate/profiles"
)

// Tune rewrites a user's catalogue, so any that loads must survive the edit.
func FuzzEdit(f *testing.F) {
	f.Add("profiles:\n  - id: a # kept\n    measured:\n      draft_acceptance: 0.1 # old\n\n    evidence: |\n      text\n  - id: b\n")
	f.Add("x: &m {measured: {mean_accepted_length: 2}}\nprofiles:\n- <<: *m\n  'id': a\n- {id: b}")
	f.Add("profiles:\n- note: \"a\u2028b\u0085c\"\n  id: a\n  measured:")
	f.Add("profiles:\n- id: a\n  ? measured\n  :\n")
	f.Add("profiles: {id: a, status: s}")
	f.Fuzz(func(t *testing.T, written string) {
		before, err := profiles.Parse("catalogue", []byte(written))
		if err != nil {
			return
		}
		text, _ := textfile.Decode([]byte(written))
		edited, _, err := edit(text, before.Node, []change{
			{section: "measured", key: "draft_acceptance", value: 0.25},
			{section: "evidence", key: "summary_json", value: "a: #b.json"},
		})
		if err != nil {
			return
		}
		after := mustParse(t, string(edited))
		if got := after.Profiles[0].Measured.Acceptance; got == nil || *got != 0.25 || len(after.Profiles) != len(before.Profiles) {
			t.Fatalf("the change is not in:\n%s", edited)
		}
		for i, p := range before.Profiles {
			if q := after.Profiles[i]; q.ID != p.ID || q.Fingerprint != p.Fingerprint || i > 0 && q.Prior != p.Prior {
				t.Fatalf("%s changed in:\n%s", p.ID, edited)
			}
		}
	})
}
