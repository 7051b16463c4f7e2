package backends

import (
	"context"

	"github.com/draftgate/draftgate/internal/openai"
)

// describeLMStudio asks for nothing but the list of models, as LM Studio answers
// 200 on any path and logs an error for it.
func describeLMStudio(_ context.Context, _ getter, list modelList, f *facts) error {
	f.healthPath, f.extras, f.countsZero = modelsPath, openai.StreamUsage, true
	return list.missing
}
