package harness

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
)

// client never reuses a connection, because llama-server closes them without
// notice, and never retries, so that a test sees each failure.
var client = &http.Client{Timeout: Patience, Transport: &http.Transport{DisableKeepAlives: true}}

// Get returns the body at url. Any status but 200 is an error.
func Get(ctx context.Context, url string) ([]byte, error) {
	resp, err := send(ctx, http.MethodGet, url, nil, nil)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	return io.ReadAll(resp.Body)
}

// Post sends body, unless it is nil, as JSON, and returns once the response's
// headers arrive. Any status but 200 is an error.
func Post(ctx context.Context, url string, body any, headers map[string]string) (*http.Response, error) {
	if body == nil {
		return send(ctx, http.MethodPost, url, nil, headers)
	}
	data, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	return send(ctx, http.MethodPost, url, bytes.NewReader(data), headers)
}

func send(ctx context.Context, method, url string, body io.Reader, headers map[string]string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		return nil, err
	}
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	for name, value := range headers {
		req.Header.Set(name, value)
	}
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK {
		defer resp.Body.Close()
		text, _ := io.ReadAll(resp.Body)
		return nil, fmt.Errorf("%s %s: %s: %s", method, url, resp.Status, text)
	}
	return resp, nil
}
