package server

import (
	"encoding/json"
	"time"

	"github.com/draftgate/draftgate/internal/sim/engine"
)

// A body is a whole reply, or one event of a stream.
type body struct {
	Choices     []choice `json:"choices"`
	Created     int64    `json:"created"`
	ID          string   `json:"id"`
	Model       string   `json:"model"`
	Fingerprint string   `json:"system_fingerprint"`
	Object      string   `json:"object"`
	Usage       *usage   `json:"usage,omitzero"`
	Timings     *timings `json:"timings,omitzero"`
}

type choice struct {
	FinishReason *string         `json:"finish_reason"`
	Index        int             `json:"index"`
	Message      object          `json:"message,omitzero"`
	Delta        object          `json:"delta,omitzero"`
	Text         *string         `json:"text,omitzero"`
	Logprobs     json.RawMessage `json:"logprobs,omitzero"`
}

type usage struct {
	CompletionTokens int `json:"completion_tokens"`
	PromptTokens     int `json:"prompt_tokens"`
	TotalTokens      int `json:"total_tokens"`
	Details          struct {
		CachedTokens int `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
}

type timings struct {
	CacheN              int     `json:"cache_n"`
	PromptN             int     `json:"prompt_n"`
	PromptMS            float64 `json:"prompt_ms"`
	PromptPerTokenMS    float64 `json:"prompt_per_token_ms"`
	PromptPerSecond     float64 `json:"prompt_per_second"`
	PredictedN          int     `json:"predicted_n"`
	PredictedMS         float64 `json:"predicted_ms"`
	PredictedPerTokenMS float64 `json:"predicted_per_token_ms"`
	PredictedPerSecond  float64 `json:"predicted_per_second"`
	// Both are absent if nothing was drafted, but none accepted is a zero.
	DraftN         *int `json:"draft_n,omitzero"`
	DraftNAccepted *int `json:"draft_n_accepted,omitzero"`
}

func (r *reply) body(c choice) body {
	b := body{Choices: []choice{c}, Created: r.created, ID: r.id, Model: r.server.options.Model, Fingerprint: buildInfo}
	switch {
	case !r.request.chat:
		b.Object = "text_completion"
	case r.request.Stream:
		b.Object = "chat.completion.chunk"
	default:
		b.Object = "chat.completion"
	}
	return b
}

// choice wraps text as the endpoint does. The reason is empty until the end.
func (r *reply) choice(text, finishReason string) choice {
	var c choice
	if finishReason != "" {
		c.FinishReason = &finishReason
	}
	switch {
	case !r.request.chat:
		c.Text, c.Logprobs = &text, json.RawMessage("null")
	case !r.request.Stream:
		c.Message = object{"role": "assistant", "content": text}
	case text != "":
		c.Delta = object{"content": text}
	default:
		c.Delta = object{}
	}
	return c
}

func newUsage(t engine.Timings) *usage {
	u := &usage{CompletionTokens: t.OutputTokens, PromptTokens: t.CachedTokens + t.PromptTokens}
	u.TotalTokens = u.CompletionTokens + u.PromptTokens
	u.Details.CachedTokens = t.CachedTokens
	return u
}

// newTimings reports wall time, so that a gateway's predictions come true at
// any speed.
func (s *Server) newTimings(t engine.Timings) *timings {
	// llama-server counts microseconds, and never reports none.
	ms := func(d time.Duration) float64 { return float64(max(s.toWall(d).Microseconds(), 1)) / 1000 }
	promptMS, outputMS := ms(t.PromptTime), ms(t.OutputTime)
	out := &timings{
		CacheN:              t.CachedTokens,
		PromptN:             t.PromptTokens,
		PromptMS:            promptMS,
		PromptPerTokenMS:    promptMS / float64(t.PromptTokens),
		PromptPerSecond:     1000 * float64(t.PromptTokens) / promptMS,
		PredictedN:          t.OutputTokens,
		PredictedMS:         outputMS,
		PredictedPerTokenMS: outputMS / float64(t.OutputTokens),
		PredictedPerSecond:  1000 * float64(t.OutputTokens) / outputMS,
	}
	if t.Drafted > 0 {
		out.DraftN, out.DraftNAccepted = &t.Drafted, &t.Accepted
	}
	return out
}
