// Package openai reads and writes what the gateway needs of the OpenAI wire
// formats, and of Anthropic's Messages API beside them.
//
// [ScanRequest] checks a request and takes from it what routing needs. A
// [ReplyScanner] reads a reply's figures while its bytes are relayed. An
// [Error] is a failure in either direction. Nothing here decodes a whole body
// or changes one, apart from [Request.WithModel].
package openai

// An Endpoint is an API, and so the shape of its requests, replies and errors.
type Endpoint uint8

// The endpoints.
const (
	Chat Endpoint = iota
	Completions
	Responses
	Embeddings
	Messages // Anthropic's
)

// Path returns the endpoint's URL path, such as "/v1/chat/completions".
func (e Endpoint) Path() string {
	return [...]string{"/v1/chat/completions", "/v1/completions", "/v1/responses", "/v1/embeddings", "/v1/messages"}[e]
}

func (e Endpoint) String() string {
	return [...]string{"chat", "completions", "responses", "embeddings", "messages"}[e]
}
