package main

import (
	"strings"
	"testing"

	"github.com/draftgate/draftgate/internal/plan"
)

func TestPlanTableKeepsNamesAsText(t *testing.T) {
	const name = "deep\x1b[2J"
	report := &plan.Report{Model: name, Advice: plan.Advice{Summary: name, BestSingle: name, Profiles: []plan.Share{{Name: name}}}}
	var table strings.Builder
	if err := writePlanTable(&table, report); err != nil {
		t.Fatal(err)
	}
	if got := table.String(); strings.Count(got, "deep\uFFFD[2J") != 4 || strings.Contains(got, "\x1b") {
		t.Errorf("a control character got through, or a name is missing:\n%s", got)
	}
}
