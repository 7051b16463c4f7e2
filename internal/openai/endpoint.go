// Package openai reads and writes what the gateway needs of the OpenAI wire
// formats, and of Anthropic's Messages API and llama-server's own routes.
//
// [ScanRequest] checks a request and takes from it what routing needs. A
// [ReplyScanner] reads a reply's figures while its bytes are relayed. An
// [Error] is a failure in either direction. None of them decodes a whole body.
//
// Three things change bytes. [Request.WithModel] renames the model. [Extras] asks
// an engine for its reports, and takes them out of the reply. A [Transcript]
// decodes a chat stream, to make a [Continuation] and splice its reply on.
package openai

// An Endpoint is an API, and so the shape of its requests, replies and errors.
type Endpoint uint8

// The endpoints.
const (
	Chat Endpoint = iota
	Completions
	Responses
	Embeddings
	Messages    // Anthropic's
	CountTokens // Anthropic's too
	Rerank
	Infill           // llama-server's own, as are the next two
	NativeCompletion // not to be confused with OpenAI's Completions
	Tokenize
)

var endpoints = [...]struct{ name, path string }{
	Chat:             {"chat", "/v1/chat/completions"},
	Completions:      {"completions", "/v1/completions"},
	Responses:        {"responses", "/v1/responses"},
	Embeddings:       {"embeddings", "/v1/embeddings"},
	Messages:         {"messages", "/v1/messages"},
	CountTokens:      {"count_tokens", "/v1/messages/count_tokens"},
	Rerank:           {"rerank", "/v1/rerank"},
	Infill:           {"infill", "/infill"},
	NativeCompletion: {"completion", "/completion"},
	Tokenize:         {"tokenize", "/tokenize"},
}

// Endpoints yields every endpoint.
func Endpoints(yield func(Endpoint) bool) {
	for e := range Endpoint(len(endpoints)) {
		if !yield(e) {
			return
		}
	}
}

// Path returns the endpoint's URL path, such as "/v1/chat/completions".
func (e Endpoint) Path() string { return endpoints[e].path }

func (e Endpoint) String() string { return endpoints[e].name }

// Generates reports whether the endpoint's replies hold new tokens.
func (e Endpoint) Generates() bool {
	return e != Embeddings && e != Rerank && !e.OnlyCounts()
}

// OnlyCounts reports whether the endpoint needs the tokenizer alone, and not
// the model.
func (e Endpoint) OnlyCounts() bool { return e == CountTokens || e == Tokenize }

// anthropic reports whether the endpoint's errors take Anthropic's envelope.
func (e Endpoint) anthropic() bool { return e == Messages || e == CountTokens }
