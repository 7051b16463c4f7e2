package sdk

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/ssestream"

	"github.com/draftgate/draftgate/e2e/harness"
)

// Go returns a client that uses the Go SDK.
func Go(t testing.TB) Client {
	return func(call Call) (Result, error) {
		options := []option.RequestOption{
			option.WithBaseURL(call.BaseURL + "/v1"),
			option.WithAPIKey(cmp.Or(call.APIKey, "unused")),
			option.WithMaxRetries(0),
			option.WithRequestTimeout(harness.Patience),
		}
		for name, value := range call.Headers {
			options = append(options, option.WithHeader(name, value))
		}
		var result Result
		if err := result.fill(t.Context(), openai.NewClient(options...), call); err != nil {
			result.Error = describe(err)
		}
		return result, nil
	}
}

func (r *Result) fill(ctx context.Context, client openai.Client, call Call) error {
	if call.ListModels {
		models := client.Models.ListAutoPaging(ctx)
		for models.Next() {
			r.Models = append(r.Models, models.Current().ID)
		}
		return models.Err()
	}

	params := openai.ChatCompletionNewParams{
		Model:       call.Model,
		Messages:    []openai.ChatCompletionMessageParamUnion{openai.UserMessage(call.Prompt)},
		MaxTokens:   openai.Int(int64(call.MaxTokens)),
		Temperature: openai.Float(0),
	}
	var resp *http.Response
	if !call.Stream {
		completion, err := client.Chat.Completions.New(ctx, params, option.WithResponseInto(&resp))
		if err != nil {
			return err
		}
		r.ReadHeader(resp.Header)
		r.Text, r.FinishReason = completion.Choices[0].Message.Content, completion.Choices[0].FinishReason
		return r.readTimings(completion.JSON.ExtraFields["timings"].Raw())
	}

	stream := client.Chat.Completions.NewStreaming(ctx, params, option.WithResponseInto(&resp))
	defer stream.Close()
	for stream.Next() {
		chunk := stream.Current()
		r.ReadHeader(resp.Header)
		r.Text += chunk.Choices[0].Delta.Content
		r.FinishReason = chunk.Choices[0].FinishReason
		if err := r.readTimings(chunk.JSON.ExtraFields["timings"].Raw()); err != nil {
			return err
		}
		if r.Chunks++; r.Chunks == call.CancelAfter {
			break
		}
	}
	return stream.Err()
}

func (r *Result) readTimings(raw string) error {
	if raw == "" {
		return nil
	}
	return json.Unmarshal([]byte(raw), &r.Timings)
}

func describe(err error) *Error {
	if e, ok := errors.AsType[*openai.Error](err); ok {
		return &Error{Class: "openai.Error", Status: e.StatusCode, Type: e.Type, Message: e.Message}
	}
	if e, ok := errors.AsType[*ssestream.StreamError](err); ok {
		return &Error{Class: "ssestream.StreamError", Message: e.Message}
	}
	return &Error{Class: "error", Message: err.Error()}
}
