package gateway

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/draftgate/draftgate/internal/keys"
	"github.com/draftgate/draftgate/internal/openai"
	"github.com/draftgate/draftgate/router"
)

// authenticate returns the holder of the request's key, or nil if no keys are
// configured.
func (g *Gateway) authenticate(w http.ResponseWriter, r *http.Request) (*keys.Client, error) {
	var bearer string
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		bearer = strings.TrimSpace(token)
	}
	apiKey := r.Header.Get("X-Api-Key")
	if client, ok := g.keys.Authenticate(bearer, apiKey); ok {
		return client, nil
	}
	w.Header().Set("WWW-Authenticate", `Bearer realm="draftgate"`)
	message := "the API key is not one of this gateway's"
	if bearer == "" && apiKey == "" {
		message = "an API key is needed; send it as Authorization: Bearer KEY, or as x-api-key"
	}
	return nil, &openai.Error{Status: http.StatusUnauthorized, Code: "invalid_api_key", Message: message}
}

// setKey tells the router whose request it is. key is nil if no keys are configured.
func setKey(req *router.Request, key *keys.Client) {
	if key != nil {
		req.Key, req.Priority, req.MaxConcurrent = key.Name, key.Priority, key.MaxConcurrent
	}
}

func forbidden(model string) *openai.Error {
	return &openai.Error{Status: http.StatusForbidden, Code: "model_not_allowed", Param: "model",
		Message: fmt.Sprintf("this API key may not use the model %q; GET /v1/models lists those that it may", model)}
}

// A bill is what a request costs its key.
type bill struct {
	key      *keys.Client // nil if no keys are configured
	open     bool         // the estimate has been charged, and awaits the truth
	estimate int
	batch    bool // the estimate is the sum of several prompts

	input, output int
	estimated     bool // the gateway had to count some of those
}

// charge holds the request to its key's models and limits.
func (b *bill) charge(now time.Time, h http.Header, model string, promptTokens int) error {
	if !b.key.May(model) {
		return forbidden(model)
	}
	return b.spend(now, h, promptTokens)
}

// spend holds the request to its key's limits.
func (b *bill) spend(now time.Time, h http.Header, promptTokens int) error {
	b.estimate = promptTokens
	if b.key == nil {
		return nil
	}
	ruling := b.key.Admit(now, promptTokens)
	showQuota(h, "Requests", ruling.Requests)
	showQuota(h, "Tokens", ruling.Tokens)
	if ruling.Spent == "" {
		b.open = true
		return nil
	}
	wait := ruling.RetryAfter.Truncate(time.Millisecond) + time.Millisecond
	h.Set(headerRetryAfter, wholeSeconds(wait))
	h.Set("Retry-After-Ms", strconv.FormatInt(wait.Milliseconds(), 10))
	return &openai.Error{Status: http.StatusTooManyRequests, Type: ruling.Spent, Code: "rate_limit_exceeded",
		Message: fmt.Sprintf("this API key has spent its %s_per_minute; try again in %s", ruling.Spent, wait)}
}

// settle charges what was used. It may be called more than once.
func (b *bill) settle() {
	if b.open {
		b.open = false
		b.key.Settle(time.Now(), b.estimate, b.input, b.output)
	}
}

const rateLimitPrefix = "X-Ratelimit-"

func showQuota(h http.Header, of string, q keys.Quota) {
	if q.Limit > 0 {
		h[rateLimitPrefix+"Limit-"+of] = []string{strconv.Itoa(q.Limit)}
		h[rateLimitPrefix+"Remaining-"+of] = []string{strconv.Itoa(q.Remaining)}
		h[rateLimitPrefix+"Reset-"+of] = []string{q.Reset.Round(time.Millisecond).String()}
	}
}

func wholeSeconds(d time.Duration) string {
	return strconv.FormatInt(int64((d+time.Second-1)/time.Second), 10)
}
