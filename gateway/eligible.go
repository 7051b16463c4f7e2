package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"slices"

	"github.com/draftgate/draftgate/backends"
	"github.com/draftgate/draftgate/internal/openai"
	"github.com/draftgate/draftgate/router"
)

// This file keeps a request from the backends that can't serve it. The router knows
// them only as Request.Skip.

// A demand is what a request asks of any backend of its model.
type demand struct {
	backends.Demand        // but for the Model, which differs from backend to backend
	asked, model    string // as in exchange
	adapter         string // the LoRA adapter that it names, if any
	needsStored     bool   // it refers to a stored response
}

func demandOf(c *Config, in *openai.Request, asked, model string) demand {
	d := demand{
		Demand: backends.Demand{Endpoint: in.Endpoint, Needs: in.Needs(), Prompt: in.MinPromptTokens, MaxOutput: in.MaxOutput},
		asked:  asked, model: model, needsStored: in.PreviousResponseID != "" || in.Conversation != "",
	}
	for _, b := range c.backendsOf(model) {
		if b.KnowsAdapter(asked) {
			d.adapter = asked
		} else if d.adapter == "" && b.KnowsAdapter(model) {
			d.adapter = model
		}
	}
	return d
}

// backendsOf yields a model's backends, each with its place in the plan.
func (c *Config) backendsOf(model string) iter.Seq2[*router.Backend, *backends.Backend] {
	return func(yield func(*router.Backend, *backends.Backend) bool) {
		at := slices.IndexFunc(c.Plan.Models, func(m router.Model) bool { return m.Name == model })
		if at < 0 {
			return
		}
		for _, pool := range c.Plan.Models[at].Pools {
			for i := range pool.Backends {
				if b := c.Backends.Get(pool.Backends[i].ID); b != nil && !yield(&pool.Backends[i], b) {
					return
				}
			}
		}
	}
}

func (d *demand) on(b *backends.Backend) backends.Demand {
	on := d.Demand
	on.Model, _ = b.ModelName(d.asked, d.model)
	return on
}

// lacksAdapter reports whether b would answer from another model than the one asked for.
func (d *demand) lacksAdapter(b *backends.Backend) bool {
	return d.adapter != "" && !b.ServesAdapter(d.adapter, d.asked, d.model)
}

func (d *demand) whyNot(b *backends.Backend) string {
	if d.lacksAdapter(b) {
		return fmt.Sprintf("it doesn't list the adapter %.64q", d.adapter)
	}
	return b.WhyNot(d.on(b))
}

func (d *demand) adapterMissing() *openai.Error {
	return &openai.Error{Status: http.StatusNotFound, Code: "model_not_found", Param: "model",
		Message: fmt.Sprintf("no backend of model %q serves the adapter %.64q", d.model, d.adapter)}
}

// place fills in req.Skip, and has the router try the request. If that leaves it no
// backend, one that is expected to refuse gets to judge after all: its own words say
// more than ours, and what is known of it may be out of date. But a backend that lacks
// the adapter never does, since it would answer from the base model.
func (d *demand) place(c *Config, req *router.Request, try func() error) error {
	var wrongModel, refusing []string
	total := 0
	for listed, b := range c.backendsOf(d.model) {
		if total++; d.lacksAdapter(b) {
			wrongModel = append(wrongModel, listed.ID)
		} else if d.whyNot(b) != "" {
			refusing = append(refusing, listed.ID)
		}
	}
	if total > 0 && len(wrongModel) == total {
		return d.adapterMissing()
	}
	req.Skip = slices.Concat(wrongModel, refusing)
	err := try()
	if errors.Is(err, router.ErrNoBackend) && len(refusing) > 0 {
		req.Skip = wrongModel
		err = try()
	}
	return err
}

// explain is the router's explanation, with the reason for each backend that is skipped.
func (d *demand) explain(g *Gateway, c *Config, req *router.Request) (explanation router.Explanation, err error) {
	err = d.place(c, req, func() (err error) {
		explanation, err = g.explain(req)
		return err
	})
	for listed, b := range c.backendsOf(d.model) {
		for i := range explanation.Excluded {
			if e := &explanation.Excluded[i]; e.Backend == listed.URL && slices.Contains(req.Skip, listed.ID) {
				e.Why = cmp.Or(d.whyNot(b), e.Why)
			}
		}
	}
	return explanation, err
}

// A refusedBy is a backend's refusal of a request that has gone on to another.
type refusedBy struct {
	backend *backends.Backend
	said    *openai.Error
}

// noteRefusal keeps the attempt's failure for learnRefusals, if it was a refusal.
func (a *attempt) noteRefusal() {
	f, b := a.failure, a.backend(a.lease.Backend)
	// A response that a backend doesn't hold gets the same 404 as a missing route.
	if f.fault == router.FaultUnsupported && f.said != nil && b != nil && !a.demand.needsStored {
		a.refusals = append(a.refusals, refusedBy{b, f.said})
	}
}

// learnRefusals is called once the request has been served. Only that shows that the
// refusals were the backends' own, and no answer to a client's mistake.
func (x *exchange) learnRefusals() {
	for _, r := range x.refusals {
		r.backend.Remember(x.demand.on(r.backend), r.said)
	}
}
