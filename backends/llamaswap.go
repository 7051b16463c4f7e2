package backends

import (
	"context"

	"github.com/draftgate/draftgate/internal/openai"
)

// describeLlamaSwap keeps to the routes that llama-swap answers by itself: one
// that reaches a model's server would load that model, and unload another. So a
// configured engine only says what to ask of the replies.
func describeLlamaSwap(ctx context.Context, get getter, list modelList, f *facts) error {
	switch f.engine {
	case engineVLLM:
		f.extras = openai.StreamUsage
	case engineSGLang:
		f.extras = openai.StreamUsage | openai.SpecDetails
	}
	return describeOpenAI(ctx, get, list, f)
}
