package e2e

import (
	"strings"
	"testing"

	"github.com/draftgate/draftgate/e2e/harness"
)

func TestDemoTellsItsStory(t *testing.T) {
	story, _ := harness.Run(t, harness.Binary(t), "demo", "--once", "--speed", "10",
		"--listen", harness.FreeAddr(t), "--admin-listen", harness.FreeAddr(t))
	rest := strings.ToLower(story)
	for _, word := range []string{"simulated", "healthy", "collapse", "fallback", "recover"} {
		var found bool
		if _, rest, found = strings.Cut(rest, word); !found {
			t.Fatalf("%q is missing, or out of order, in:\n%s", word, story)
		}
	}
}
