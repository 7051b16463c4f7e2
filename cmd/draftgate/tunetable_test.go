package main

import (
	"strings"
	"testing"

	"github.com/draftgate/draftgate/internal/tune"
)

func TestASearchsVerdictClaimsOnlyWhatWasDone(t *testing.T) {
	for want, change := range map[string]func(*tune.Report){
		"no time to tell a small gain from noise": func(*tune.Report) {},
		"by more than the noise":                  func(r *tune.Report) { r.Profiles[1].Confirmed = true },
		"didn't finish.\n":                        func(r *tune.Report) { r.Search.Unfinished = true },
		"the files start target_only":             func(r *tune.Report) { r.Search.Unfinished, r.Commands = true, []string{"serve"} },
	} {
		report := &tune.Report{
			Profiles:  []tune.Row{{ID: "target_only"}, {ID: "ngram_mod"}},
			Finalists: []string{"target_only", "ngram_mod"}, Search: &tune.SearchSummary{},
		}
		change(report)
		if got := strings.Join(searchNotes(report), "\n"); !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}
}
