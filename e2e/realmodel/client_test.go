package realmodel

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/draftgate/draftgate/e2e/harness"
)

type prompt struct{ Category, Prompt string }

// request is greedy, so that both proxies ask for the same work.
func request(prompt string, maxTokens int) map[string]any {
	return map[string]any{
		"model": "smol", "max_tokens": maxTokens, "temperature": 0,
		"messages": []map[string]string{{"role": "user", "content": prompt}},
	}
}

type reply struct {
	Choices []struct{ Message struct{ Content string } }
	Usage   struct {
		Prompt int `json:"prompt_tokens"`
		Output int `json:"completion_tokens"`
	}
	Timings struct {
		Drafted  int `json:"draft_n"`
		Accepted int `json:"draft_n_accepted"`
	}

	prompt  prompt
	header  http.Header
	latency time.Duration

	// These are set only for a reply through the gateway.
	forecast forecast       // just before the request
	status   harness.Status // just after the reply
}

func (r reply) pool() string { return r.header.Get("X-Draftgate-Pool") }

// A forecast is what /api/explain says.
type forecast struct {
	PromptTokens int `json:"prompt_tokens"`
	Candidates   []struct {
		Pool     string
		Measured bool
		Millis   float64 `json:"predicted_ms"`
	}
}

func ask(ctx context.Context, url string, body any, headers map[string]string) (r reply, err error) {
	start := time.Now()
	r.header, err = post(ctx, url+"/v1/chat/completions", body, headers, &r)
	r.latency = time.Since(start)
	if err == nil && (len(r.Choices) == 0 || r.Usage.Output == 0) {
		err = errors.New(url + " gave an empty reply")
	}
	return r, err
}

func (f fleet) askNginx(ctx context.Context, body any) (reply, error) {
	return ask(ctx, f.nginx, body, nil)
}

func (f fleet) askGateway(ctx context.Context, body any) (reply, error) {
	var before forecast
	if _, err := post(ctx, f.gateway.AdminURL+"/api/explain", body, nil, &before); err != nil {
		return reply{}, err
	}
	r, err := ask(ctx, f.gateway.URL, body, nil)
	if err != nil {
		return r, err
	}
	r.forecast = before
	return r, f.readStatus(ctx, &r.status)
}

func (f fleet) readStatus(ctx context.Context, into any) error {
	body, err := harness.Get(ctx, f.gateway.AdminURL+"/api/status")
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}

func post(ctx context.Context, url string, body any, headers map[string]string, into any) (http.Header, error) {
	resp, err := harness.Post(ctx, url, body, headers)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	return resp.Header, json.NewDecoder(resp.Body).Decode(into)
}
