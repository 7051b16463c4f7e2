package sdk

import (
	"encoding/json"
	"testing"

	"github.com/draftgate/draftgate/e2e/harness"
)

// A Usage is the tokens of one request, as the SDK saw them.
type Usage struct {
	Key, Model    string // Key is the secret
	Input, Output int
}

// UseEveryRoute has the Python SDK ask for chats, completions, responses and embeddings with
// each key, streamed and not.
func UseEveryRoute(t testing.TB, baseURL, chatModel, embeddingModel string, keys ...string) (used []Usage) {
	t.Helper()
	args := append([]string{harness.Path("e2e/sdk/usage.py"), baseURL, chatModel, embeddingModel}, keys...)
	output, _ := harness.Run(t, harness.Tool(t, "python"), args...)
	if err := json.Unmarshal([]byte(output), &used); err != nil || len(used) == 0 {
		t.Fatalf("decoding %q: %v", output, err)
	}
	return used
}
