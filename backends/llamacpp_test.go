package backends

import (
	"fmt"
	"testing"
)

func TestWeights(t *testing.T) {
	weights := func(path string, size int, presets ...string) string {
		c := configFor(t, "b", serve(t, pages{
			"/v1/models": fmt.Sprintf(`{"data":[{"id":"p","owned_by":"llamacpp","status":{"value":"loaded"},"meta":{"n_params":7,"size":%d}}]}`, size),
			"/props":     fmt.Sprintf(`{"total_slots":1,"model_path":%q}`, path),
		}).URL)
		c.Presets = presets
		b, _ := start(t, c)
		return b.Weights()
	}
	one := weights("/models/a.gguf", 10)
	if one == "" || one != weights(`C:\llm\a.gguf`, 10) || one != weights("a.gguf", 10, "p") {
		t.Errorf("one file has several identities, among them %q", one)
	}
	if one == weights("/models/b.gguf", 10) || one == weights("/models/a.gguf", 11) {
		t.Errorf("several files have the identity %q", one)
	}
	if got := weights("", 10); got != "" {
		t.Errorf("an unknown file has the identity %q", got)
	}
}
