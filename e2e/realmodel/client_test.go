package realmodel

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

// The names of the two servers. A reply with draft counts is the speed server's.
const (
	speed    = "speed"
	baseline = "baseline"
)

// client is more patient than the harness's, as a reply may queue for minutes on a
// busy machine.
var client = &http.Client{Timeout: 5 * time.Minute, Transport: &http.Transport{DisableKeepAlives: true}}

// A route is a way to the servers: through a proxy, or straight to one of them.
type route struct{ name, url string }

// chatRequest is greedy, so that both proxies ask for the same work. Its salt keeps
// vLLM's prompt cache from favouring the proxy that sends a prompt second.
func chatRequest(p prompt, maxTokens int) map[string]any {
	return map[string]any{
		"model": modelName, "max_tokens": maxTokens, "temperature": 0, "cache_salt": rand.Text(),
		"messages": []map[string]string{{"role": "user", "content": p.Text}},
	}
}

// A result is one request's line in requests.jsonl.
type result struct {
	Sent     time.Time `json:"sent"`
	Stage    string    `json:"stage"` // such as "block 3"
	Route    string    `json:"route"`
	Counted  bool      `json:"counted,omitempty"`
	Line     int       `json:"prompt_line"`
	Category string    `json:"category"`
	Seconds  float64   `json:"seconds"`
	Error    string    `json:"error,omitempty"`

	Server        string  `json:"server,omitempty"`
	Reason        string  `json:"reason,omitempty"` // the gateway's
	PromptTokens  int     `json:"prompt_tokens"`
	CachedTokens  int     `json:"cached_tokens"`
	OutputTokens  int     `json:"output_tokens"`
	Drafted       int     `json:"drafted"`
	Accepted      int     `json:"accepted"`
	QueueMillis   float64 `json:"queue_ms"` // these three are vLLM's own
	PrefillMillis float64 `json:"prefill_ms"`
	DecodeMillis  float64 `json:"decode_ms"`
}

// send makes a chat request, streamed or not, and reads the whole reply.
func send(ctx context.Context, via route, p prompt, request map[string]any) result {
	r := result{Sent: time.Now(), Route: via.name, Line: p.Line, Category: p.Category}
	header, body, err := post(ctx, via.url+"/v1/chat/completions", request)
	r.Seconds, r.Reason = time.Since(r.Sent).Seconds(), header.Get("X-Draftgate-Reason")
	if err == nil {
		err = r.readFigures(body)
	}
	if err != nil {
		r.Error = err.Error()
	}
	return r
}

func post(ctx context.Context, url string, request any) (http.Header, []byte, error) {
	data, err := json.Marshal(request)
	if err != nil {
		return nil, nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(data))
	if err != nil {
		return nil, nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := client.Do(req)
	if err != nil {
		return nil, nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", resp.Status, body)
	}
	return resp.Header, body, err
}

// readFigures takes vLLM's counts and times from a whole reply, or from the last
// event of a stream.
func (r *result) readFigures(body []byte) error {
	for line := range bytes.Lines(body) {
		if event, ok := bytes.CutPrefix(line, []byte("data: ")); ok && bytes.HasPrefix(event, []byte("{")) {
			body = event
		}
	}
	var reply struct {
		Error struct{ Message string }
		Usage struct {
			Prompt  int `json:"prompt_tokens"`
			Output  int `json:"completion_tokens"`
			Details struct {
				Cached int `json:"cached_tokens"`
			} `json:"prompt_tokens_details"`
		}
		Metrics struct {
			Queue   float64 `json:"queue_time_ms"`
			Prefill float64 `json:"time_to_first_token_ms"`
			Decode  float64 `json:"generation_time_ms"`
			Drafts  *struct {
				Drafted  int `json:"num_draft_tokens"`
				Accepted int `json:"num_accepted_draft_tokens"`
			} `json:"speculative_decoding"`
		}
	}
	if err := json.Unmarshal(body, &reply); err != nil {
		return fmt.Errorf("decoding the reply: %w", err)
	}
	if reply.Error.Message != "" {
		return errors.New(reply.Error.Message)
	}
	if reply.Usage.Output == 0 {
		return errors.New("the reply has no tokens")
	}
	r.PromptTokens, r.CachedTokens, r.OutputTokens = reply.Usage.Prompt, reply.Usage.Details.Cached, reply.Usage.Output
	r.QueueMillis, r.PrefillMillis, r.DecodeMillis = reply.Metrics.Queue, reply.Metrics.Prefill, reply.Metrics.Decode
	r.Server = baseline
	if drafts := reply.Metrics.Drafts; drafts != nil {
		r.Server, r.Drafted, r.Accepted = speed, drafts.Drafted, drafts.Accepted
	}
	return nil
}
