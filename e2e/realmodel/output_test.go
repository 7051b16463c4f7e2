package realmodel

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/draftgate/draftgate/e2e/harness"
)

// An output is the folder that keeps a run's report, its logs and a line for each
// request. A run that fails leaves them there too.
type output struct {
	folder string

	mu      sync.Mutex
	results []result
}

func newOutput(t *testing.T, folder string) *output {
	if entries, _ := os.ReadDir(folder); len(entries) > 0 {
		t.Fatalf("%s has files in it; give -out a new or empty folder", folder)
	}
	if err := os.MkdirAll(folder, 0o750); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { progress("the report, the logs and requests.jsonl are in %s", folder) })
	return &output{folder: folder}
}

func progress(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%s %s\n", time.Now().Format(time.TimeOnly), fmt.Sprintf(format, args...))
}

func (o *output) append(t *testing.T, name, text string) {
	file, err := os.OpenFile(filepath.Join(o.folder, name), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err == nil {
		defer file.Close()
		_, err = file.WriteString(text)
	}
	if err != nil {
		t.Error(err)
	}
}

// record keeps a request's result, and fails the test if the request failed.
func (o *output) record(t *testing.T, stage string, r result) result {
	r.Stage = stage
	if r.Error != "" {
		t.Errorf("%s, prompt %d to %s: %s", stage, r.Line, r.Route, r.Error)
	}
	line, err := json.Marshal(r)
	if err != nil {
		t.Error(err)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.results = append(o.results, r)
	o.append(t, "requests.jsonl", string(line)+"\n")
	return r
}

// recorded returns the results so far that match.
func (o *output) recorded(match func(result) bool) []result {
	o.mu.Lock()
	defer o.mu.Unlock()
	return filter(o.results, match)
}

func (o *output) keepLog(t *testing.T, name string, process *harness.Process) {
	t.Cleanup(func() { o.append(t, name, process.Log(t)) })
}

// keepGatewayState saves the status and as many decisions as the gateway keeps.
func (o *output) keepGatewayState(t *testing.T, stage string, gateway *harness.Gateway) {
	for name, path := range map[string]string{"status": "/api/status", "decisions": "/api/decisions?limit=1000"} {
		body, err := harness.Get(t.Context(), gateway.AdminURL+path)
		if err != nil {
			t.Error(err)
		}
		o.append(t, fmt.Sprintf("%s-%s.json", stage, name), string(body))
	}
}

// printf adds to the report, which is Markdown.
func (o *output) printf(t *testing.T, format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	fmt.Print(text)
	o.append(t, "report.md", text)
}

// table begins a table in the report, and returns the function that adds a row. In
// both the heading and a row's format, " | " parts the cells.
func (o *output) table(t *testing.T, heading string) (row func(format string, cells ...any)) {
	o.printf(t, "\n| %s |\n|%s\n", heading, strings.Repeat("---|", strings.Count(heading, "|")+1))
	return func(format string, cells ...any) { o.printf(t, "| "+format+" |\n", cells...) }
}

// verdict reports whether a target was met, and fails the test if it wasn't.
func (o *output) verdict(t *testing.T, met bool, target string) {
	t.Helper()
	if met {
		o.printf(t, "\nMet: %s.\n", target)
		return
	}
	o.printf(t, "\n**Missed:** %s.\n", target)
	t.Errorf("missed: %s", target)
}

func filter(results []result, match func(result) bool) (matching []result) {
	for _, r := range results {
		if match(r) {
			matching = append(matching, r)
		}
	}
	return matching
}

func servedBy(server string, results []result) []result {
	return filter(results, func(r result) bool { return r.Server == server })
}

// total adds up the results' counts and times.
func total(results []result) (sum result) {
	for _, r := range results {
		sum.Seconds += r.Seconds
		sum.PromptTokens += r.PromptTokens
		sum.CachedTokens += r.CachedTokens
		sum.OutputTokens += r.OutputTokens
		sum.Drafted += r.Drafted
		sum.Accepted += r.Accepted
		sum.PrefillMillis += r.PrefillMillis
		sum.DecodeMillis += r.DecodeMillis
	}
	return sum
}

func meanSeconds(results []result) float64 { return total(results).Seconds / float64(len(results)) }
