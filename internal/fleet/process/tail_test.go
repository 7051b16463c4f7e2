package process

import (
	"os"
	"strings"
	"testing"
)

func TestLastLinesHoldTheCause(t *testing.T) {
	truncated, err := os.ReadFile("testdata/llama-server-truncated-model.log")
	if err != nil {
		t.Fatal(err)
	}
	for cause, output := range map[string]string{
		"model is corrupted or incomplete": string(truncated),
		"GGML_ASSERT(n > 0) failed":        "ggml.c:1: GGML_ASSERT(n > 0) failed\n" + strings.Repeat("#1 0x7f in main ()\n", 60),
		"OutOfMemoryError":                 strings.Repeat("ERROR File core.py\n", 500) + "torch.OutOfMemoryError\n" + strings.Repeat("shutting down\n", 9),
		"\uFFFD[2Jcleared":                 strings.Repeat("x", 1<<20) + "\n\x1b[2Jcleared",
	} {
		var tail tail
		_, _ = tail.Write([]byte(output))
		lines := tail.lastLines()
		text := strings.Join(lines, "\n")
		if !strings.Contains(text, cause) || len(lines) > finalLines+errorLines || len(text) > len(lines)*(maxLineBytes+1) {
			t.Errorf("want a few short lines with %q, got:\n%s", cause, text)
		}
	}
}
