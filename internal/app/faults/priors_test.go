package faults

import (
	"net/http/httptest"
	"testing"

	"github.com/draftgate/draftgate/internal/sim/server"
)

// In the published file, the dense model is fastest at depth 3, while the MoE
// translates faster at depth 3 and reviews code faster at depth 2.
func TestPublishedPriorsRouteTheFirstRequest(t *testing.T) {
	for _, test := range []struct{ model, category, want string }{
		{"Qwen3.6-27B-UD-Q8_K_XL", "code_review", "deep"},
		{"Qwen3.6-35B-A3B-UD-Q4_K_XL", "translate", "deep"},
		{"Qwen3.6-35B-A3B-UD-Q4_K_XL", "code_review", "shallow"},
	} {
		t.Run(test.model+" "+test.category, func(t *testing.T) {
			t.Parallel()
			// The backends are alike, so only the priors can tell the pools apart.
			alike := func(fields string) string {
				backend, err := server.New(server.Options{Depth: 2, Speed: 1000})
				if err != nil {
					t.Fatal(err)
				}
				s := httptest.NewServer(backend)
				t.Cleanup(s.Close)
				return "{" + fields + ", backends: ['" + s.URL + "']}"
			}
			g := start(t, "priors: {file: ../../bench/testdata/mtp-categories-strix-halo.json, target: vulkan-radv, model: "+test.model+"}",
				alike("name: plain, draft_depth: 0"), alike("name: shallow, draft_depth: 2"), alike("name: deep, draft_depth: 3"))
			if got := g.must(g.fresh(), category(test.category)); got.pool != test.want || got.reason != "fastest" {
				t.Errorf("got %v, want %s as the fastest", got, test.want)
			}
		})
	}
}
