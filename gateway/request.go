package gateway

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/draftgate/draftgate/internal/classify"
	"github.com/draftgate/draftgate/internal/openai"
	"github.com/draftgate/draftgate/profiles"
	"github.com/draftgate/draftgate/router"
)

// describe tells the router of a request. asked is the client's name for the
// model, without a pool.
func describe(plan *router.Plan, header http.Header, in *openai.Request) (req router.Request, asked string, err error) {
	req = router.Request{
		Features:        features(in),
		Greedy:          in.Greedy,
		Thinking:        in.Thinking,
		AfterTool:       in.AfterTool,
		Material:        in.Endpoint.Generates() && in.HasMaterial(),
		PromptTokens:    in.PromptTokens,
		MinPromptTokens: in.MinPromptTokens,
		MaxOutput:       in.MaxOutput,
		NoOutput:        !in.Endpoint.Generates(),
		Prefixes:        make([]router.Prefix, len(in.Prefixes)),
		Shared:          router.Prefix(in.Shared),
		Parts:           make([]router.Part, len(in.Parts)),
		Digest:          in.Digest,
	}
	for i, p := range in.Prefixes {
		req.Prefixes[i] = router.Prefix(p)
	}
	for i, p := range in.Parts {
		req.Parts[i] = router.Part(p)
	}

	if req.Model, req.Pin, err = plan.ResolveFor(in.Model, in.Endpoint.Capability()); err != nil {
		return req, "", err
	}
	if err := checkCapability(plan, req.Model, in.Endpoint); err != nil {
		return req, "", err
	}
	asked = in.Model
	if at := strings.LastIndexByte(asked, '@'); req.Pin != "" && at >= 0 {
		asked = asked[:at]
	}
	if pin := header.Get(headerPool); pin != "" {
		if req.Pin != "" && req.Pin != pin {
			return req, "", &openai.Error{Status: http.StatusBadRequest, Code: "conflicting_pools", Param: "model",
				Message: fmt.Sprintf("the model names the pool %.64q, but %s names %.64q; give one", req.Pin, headerPool, pin)}
		}
		req.Pin = pin
	}

	if name := header.Get(headerCategory); name != "" {
		if req.Category, err = profiles.ParseCategory(name); err != nil {
			return req, "", &openai.Error{Status: http.StatusBadRequest, Code: "unknown_category", Message: headerCategory + ": " + err.Error()}
		}
	} else if in.Endpoint == openai.Infill {
		req.Category = profiles.Code
	} else if !req.NoOutput {
		result := classify.Conversation(in.Turns, in.System)
		req.Odds = result.Odds
		req.Category, err = profiles.ParseCategory(result.Category)
	}
	return req, asked, err
}

// checkCapability refuses work that a model is known not to do. Its server would too, but
// only after it had been loaded in place of a model that is in use.
func checkCapability(plan *router.Plan, model string, endpoint openai.Endpoint) error {
	able := func(m router.Model) bool { return slices.Contains(m.Capabilities, endpoint.Capability()) }
	unable := func(m router.Model) bool { return m.OnlyCapabilities && m.Name == model && !able(m) }
	if endpoint.OnlyCounts() || !slices.ContainsFunc(plan.Models, unable) {
		return nil
	}
	remedy := ", and no other model here is known to"
	if at := slices.IndexFunc(plan.Models, able); at >= 0 {
		remedy = fmt.Sprintf("; %q can", plan.Models[at].Name)
	}
	return &openai.Error{Status: http.StatusBadRequest, Code: "unsupported_endpoint", Param: "model",
		Message: fmt.Sprintf("model %q can't serve %s%s", model, endpoint.Path(), remedy)}
}

func features(in *openai.Request) (f router.Features) {
	if in.Images {
		f |= router.Images
	}
	if in.Tools {
		f |= router.Tools
	}
	if in.Schema {
		f |= router.Schema
	}
	if in.Logprobs {
		f |= router.Logprobs
	}
	return f
}

// Explain says where a request with this header and body would go, and sends
// nothing. The header may name a key, in X-Draftgate-Key. An error is fit to show, and
// wraps the router's own where it has one.
func (g *Gateway) Explain(header http.Header, body []byte) (router.Explanation, error) {
	var explanation router.Explanation
	config := g.config.Load()
	in, err := config.scan(guessEndpoint(body), body)
	if err != nil {
		return explanation, err
	}
	req, asked, err := describe(config.Plan, header, in)
	if err != nil {
		return explanation, err
	}
	if name := header.Get(headerKey); name != "" {
		key := g.keys.Named(name)
		if key == nil {
			return explanation, fmt.Errorf(`%s names no key; give the name of an entry under "keys", not its secret`, headerKey)
		}
		if !key.May(req.Model) {
			return explanation, fmt.Errorf("the key %q may not use the model %q", name, req.Model)
		}
		setKey(&req, key)
	}
	req.Session = sessionOf(req.Key, header, in)
	g.joinExperiment(config.Plan, time.Now(), &req)
	d := demandOf(config, in, asked, req.Model)
	return d.explain(g, config, &req)
}

func (g *Gateway) explain(req *router.Request) (explanation router.Explanation, err error) {
	g.dispatcher.Do(func(now time.Time, r *router.Router) []router.Grant {
		explanation, err = r.Explain(now, *req)
		return nil
	})
	return explanation, err
}

// guessEndpoint tells which API a body without a path was written for.
func guessEndpoint(body []byte) openai.Endpoint {
	var has struct{ Messages, System, Prompt, Input json.RawMessage }
	_ = json.Unmarshal(body, &has) // ScanRequest has better words for bad JSON.
	switch {
	case has.Messages != nil && has.System != nil:
		return openai.Messages
	case has.Messages == nil && has.Input != nil:
		return openai.Responses
	case has.Messages == nil && has.Prompt != nil:
		return openai.Completions
	}
	return openai.Chat
}
