package backends

import (
	"context"

	"github.com/draftgate/draftgate/internal/openai"
)

// describeTabbyAPI has streams asked for their usage, which holds the draft counts.
func describeTabbyAPI(ctx context.Context, get getter, list modelList, f *facts) error {
	f.extras, f.countsZero = openai.StreamUsage, true
	return describeOpenAI(ctx, get, list, f)
}
