package openai

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestErrorForms(t *testing.T) {
	e := &Error{Status: 503, Code: "no_backend", Message: "none\n\nis \"up\""}
	const (
		message   = `"message":"none\n\nis \"up\""`
		inner     = `"error":{` + message + `,"type":"server_error","param":null,"code":"no_backend"}`
		anthropic = `{"type":"error","error":{"type":"overloaded_error",` + message + `}}`
	)
	for _, tt := range []struct {
		endpoint    Endpoint
		body, event string
	}{
		{Chat, `{` + inner + `}`, `data: {` + inner + "}\n\n"},
		{Responses, `{` + inner + `}`, "event: error\n" +
			`data: {"type":"error","code":"no_backend",` + message + `,"param":null,"sequence_number":0,` + inner + "}\n\n"},
		{Messages, anthropic, "event: error\ndata: " + anthropic + "\n\n"},
	} {
		if diff := cmp.Diff(tt.body, string(e.Body(tt.endpoint))); diff != "" {
			t.Errorf("%v body:\n%s", tt.endpoint, diff)
		}
		if diff := cmp.Diff(tt.event, string(e.Event(tt.endpoint))); diff != "" {
			t.Errorf("%v event:\n%s", tt.endpoint, diff)
		}
		if r := (capture{endpoint: tt.endpoint, stream: true}).read(tt.event); r.Err == nil || r.Err.Message != e.Message || r.Pending != 0 {
			t.Errorf("%v event reads back as %+v", tt.endpoint, r)
		}
	}
}

func TestParseError(t *testing.T) {
	for body, want := range map[string]Error{
		``:                                  {Message: "Bad Gateway"},
		`<html><h1>502</h1></html>`:         {Message: "Bad Gateway"},
		"upstream is down\n":                {Message: "upstream is down"},
		`{"detail":"Not Found"}`:            {Message: "Not Found"},
		`{"error":{"message":"no","type":"`: {Message: "no"},
		`{"object":"error","message":"no","type":"BadRequestError","param":"n","code":400}`: {Type: "BadRequestError", Param: "n", Message: "no"},
	} {
		want.Status = 502
		if diff := cmp.Diff(&want, ParseError(502, []byte(body))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", body, diff)
		}
	}
}

func TestContextErrors(t *testing.T) {
	for _, tt := range []struct {
		message         string
		exceeded        bool
		prompt, context int
	}{
		{"request (1520 tokens) exceeds the available context size (1024 tokens), try increasing it", true, 1520, 1024},
		{"This model's maximum context length is 8192 tokens. However, your request has 9000 input tokens.", true, 9000, 8192},
		{"This model's maximum context length is 8192 tokens. However, you requested 8203 tokens (7691 in the messages, 512 in the completion).", true, 7691, 8192},
		{"The decoder prompt (length 9000) is longer than the maximum model length of 8192.", true, 9000, 8192},
		{"The input (61709 tokens) is longer than the model's context length (40960 tokens).", true, 61709, 40960},
		{"Requested token count exceeds the model's maximum context length of 4096 tokens. You requested a total of 5000 tokens: 3000 tokens from the input messages and 2000 tokens for the completion.", true, 3000, 4096},
		{"This model's maximum context length is 4096 tokens. However, your messages resulted in 5000 tokens (4900 in the messages, 100 in the functions).", true, 5000, 4096},
		{"Your input exceeds the context window of this model.", true, 0, 0},
		{"prompt is too long: 5000 tokens > 4096 maximum", true, 5000, 4096},
		{"Context size has been exceeded.", false, 0, 0},
		{"context deadline exceeded", false, 0, 0},
	} {
		e := ParseError(400, (&Error{Message: tt.message}).Body(Chat))
		if e.ContextExceeded() != tt.exceeded || e.PromptTokens != tt.prompt || e.ContextSize != tt.context {
			t.Errorf("%s: exceeded %v, %d tokens of %d", tt.message, e.ContextExceeded(), e.PromptTokens, e.ContextSize)
		}
	}
}
