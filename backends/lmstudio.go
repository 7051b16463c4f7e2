package backends

import (
	"bytes"
	"net/http"
)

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
