package openai

import (
	"bytes"
	"encoding/json"
)

// ScanRequest checks body and reads it in one pass. The result refers to body,
// which must not change afterwards. An error is an [*Error] with status 400.
func ScanRequest(endpoint Endpoint, body []byte) (*Request, error) {
	var v struct {
		Model  string
		Stream bool
	}
	if err := json.Unmarshal(body, &v); err != nil {
		return nil, &Error{Status: 400, Code: CodeInvalidJSON, Message: err.Error()}
	}
	r := &Request{Endpoint: endpoint, Model: v.Model, Stream: v.Stream, Choices: 1, body: body}
	r.modelStart = bytes.IndexByte(body, '{') + 1
	r.modelEnd = r.modelStart
	if i := bytes.Index(body, quote(v.Model)); v.Model != "" && i >= 0 {
		r.modelStart, r.modelEnd = i, i+len(quote(v.Model))
	}
	return r, nil
}
