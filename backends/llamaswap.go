package backends

import (
	"context"
	"encoding/json"
	"slices"
)

// describeLlamaSwap keeps to the routes that llama-swap answers by itself: one
// that reaches a model's server would load that model, and unload another.
func describeLlamaSwap(ctx context.Context, get getter, list modelList, f *facts) error {
	f.mustLoad = llamaSwapProcesses(list).mustLoad
	return describeOpenAI(ctx, get, list, f)
}

// swapProcesses gives, for each name of a model that llama-swap starts itself, the
// name of its process. A peer's models and unlisted ones are left out.
type swapProcesses map[string]string

func llamaSwapProcesses(list modelList) swapProcesses {
	processes := swapProcesses{}
	for _, m := range list.Data {
		var meta struct {
			Type    string
			Aliases []string
			PeerID  string
		}
		_ = json.Unmarshal(m.Meta.LlamaSwap, &meta) // Older versions have none.
		if meta.PeerID != "" || meta.Type != "" && meta.Type != "model" {
			continue
		}
		for _, name := range append(meta.Aliases, m.ID) {
			processes[name] = m.ID
		}
	}
	return processes
}

// mustLoad reads /running rather than the status in the list of models, which says
// "loaded" of a model that is still starting.
func (p swapProcesses) mustLoad(ctx context.Context, get getter, model string) bool {
	type process struct{ Model, State string }
	var page struct{ Running []process }
	name, listed := p[model]
	if !listed || get(ctx, "/running", &page) != nil || page.Running == nil {
		return false
	}
	return !slices.Contains(page.Running, process{name, "ready"})
}
