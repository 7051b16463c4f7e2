package backends

import (
	"bytes"
	"context"
	"net/http"

	"github.com/draftgate/draftgate/internal/openai"
)

// describeLMStudio asks for nothing but the list of models, as LM Studio answers
// 200 on any path and logs an error for it.
func describeLMStudio(_ context.Context, _ getter, list modelList, f *facts) error {
	f.healthPath, f.extras, f.countsZero = modelsPath, openai.StreamUsage, true
	return list.missing
}

// maxMissingRoute is longer than LM Studio's answer for a route that it lacks.
const maxMissingRoute = 1 << 10

// markMissingRoute makes that answer a 404. With its own status of 200 it would
// pass for a count of tokens, or for a fault that counts against the breaker.
func markMissingRoute(resp *http.Response) {
	if resp.StatusCode != http.StatusOK || resp.ContentLength < 0 || resp.ContentLength > maxMissingRoute {
		return
	}
	if bytes.HasPrefix(peek(resp, maxMissingRoute), []byte(`{"error":"Unexpected endpoint or method`)) {
		resp.StatusCode = http.StatusNotFound
	}
}
