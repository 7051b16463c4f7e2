package backends

import "context"

// describeOllama probes the list of models, which loads none. Ollama has no
// /health, and reports nothing of drafts.
func describeOllama(_ context.Context, _ getter, list modelList, f *facts) error {
	f.healthPath = modelsPath
	return list.missing
}
