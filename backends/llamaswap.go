package backends

import "context"

// describeLlamaSwap keeps to the routes that llama-swap answers by itself: one
// that reaches a model's server would load that model, and unload another.
func describeLlamaSwap(ctx context.Context, get getter, list modelList, f *facts) error {
	return describeOpenAI(ctx, get, list, f)
}
