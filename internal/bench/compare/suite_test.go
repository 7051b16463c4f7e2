package compare

import (
	"net/http/httptest"
	"path/filepath"
	"slices"
	"testing"

	"github.com/draftgate/draftgate/internal/bench"
	"github.com/draftgate/draftgate/internal/sim/server"
	"github.com/draftgate/draftgate/profiles"
)

// The release wrote the file, from a simulated backend, before the suite had code
// edits and tool calls. Its flags were --category code,extract --repeats 2.
func TestAResultOfTheReleasePairsWithANewOne(t *testing.T) {
	backend, err := server.New(server.Options{Depth: 2, Speed: 1000, Seed: 1})
	if err != nil {
		t.Fatal(err)
	}
	s := httptest.NewServer(backend)
	defer s.Close()
	prompts := slices.DeleteFunc(bench.Suite(), func(p bench.Prompt) bool { return p.Category != profiles.Code && p.Category != profiles.Extract })
	result, err := bench.Measure(t.Context(), []bench.Target{{URL: s.URL}}, bench.Options{Prompts: prompts, Repeats: 2, MaxTokens: 8})
	if err != nil {
		t.Fatal(err)
	}
	path, err := result.Save(filepath.Join(t.TempDir(), "new.json"), result.WriteJSON)
	if err != nil {
		t.Fatal(err)
	}
	report, err := Files([]string{"testdata/suite-of-30.json", path}, "", "", 1)
	if err != nil {
		t.Fatal(err)
	}
	if len(report.Groups) != 1 || report.Groups[0].Pairs != 12 || len(report.Unpaired) != 12 {
		t.Errorf("want both rounds of the six old prompts paired, and of the six new ones unpaired; got %+v", report)
	}
}
