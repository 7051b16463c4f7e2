package faults

import (
	"strings"
	"testing"
)

func TestAbandonedStreamShowsInTheTraceAndTheMetrics(t *testing.T) {
	exported := collect(t)
	g := start(t, "resume: {enabled: true}", fast(newMock(t, sending(delta("One")))))
	g.post(g.fresh(streamed))
	g.wantMetric(`draftgate_resumes_total{model="m",result="abandoned"} 1`)
	_, text := exported(g)
	for _, part := range []string{`"resume"`, `"abandoned"`, `"draftgate.why"`} {
		if !strings.Contains(text, part) {
			t.Errorf("the trace lacks %s:\n%s", part, text)
		}
	}
}
