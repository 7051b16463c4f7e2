package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// A Client calls a running gateway's admin port.
type Client struct {
	Addr  string // host:port, or a URL
	Token string
}

// Status returns the gateway's state.
func (c Client) Status(ctx context.Context) (Status, error) {
	var status Status
	if err := c.call(ctx, http.MethodGet, "/api/status", &status); err != nil {
		return Status{}, err
	}
	if status.Models == nil {
		return Status{}, errors.New("the reply has no models; is that draftgate's admin port?")
	}
	return status, nil
}

func (c Client) call(ctx context.Context, method, path string, result any) error {
	base := c.Addr
	if !strings.Contains(base, "://") {
		base = "http://" + base
	}
	target, err := url.Parse(strings.TrimRight(base, "/") + path)
	if err != nil {
		return errors.New("the admin address is neither host:port nor a URL")
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, target.String(), nil)
	if err != nil {
		return err
	}
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return fmt.Errorf("can't reach a gateway's admin port at %s: %w", target.Host, errors.Unwrap(err))
	}
	defer response.Body.Close()

	decoder := json.NewDecoder(io.LimitReader(response.Body, 64<<20))
	if response.StatusCode != http.StatusOK {
		var body errorBody
		if response.StatusCode == http.StatusNotFound || decoder.Decode(&body) != nil || body.Error.Message == "" {
			body.Error.Message = "is that draftgate's admin port?"
		}
		return fmt.Errorf("%s answered %d: %s", target.Host, response.StatusCode, printable(body.Error.Message))
	}
	if err := decoder.Decode(result); err != nil {
		return fmt.Errorf("%s gave a reply that isn't draftgate's: %w", target.Host, err)
	}
	return nil
}
