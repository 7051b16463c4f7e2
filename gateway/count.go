package gateway

import (
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/draftgate/draftgate/internal/openai"
	"github.com/draftgate/draftgate/router"
)

// count answers a request that needs only a tokenizer. It tries the backends that
// could serve the model, soonest first, until one has the route and works.
func (x *exchange) count(w http.ResponseWriter, r *http.Request) error {
	body, err := x.readBody(r)
	if err != nil {
		return err
	}
	if x.request, err = openai.ScanRequest(x.endpoint, body); err != nil {
		return err
	}
	req, asked, err := describe(x.config.Plan, x.header, x.request)
	if err != nil {
		return err
	}
	x.asked, x.model, x.record.Model = asked, req.Model, req.Model
	if err := x.bill.charge(time.Now(), w.Header(), req.Model, 0); err != nil {
		return err
	}
	// Clients count a prompt to learn whether it fits, so its size is no bar.
	explanation, err := x.explain(&router.Request{Model: req.Model, Pin: req.Pin, Features: req.Features, NoOutput: true})
	if err != nil {
		return err
	}

	all := members(x.config.Plan)
	err = unavailable("the backend was taken out of service")
	for i, c := range explanation.Candidates {
		at := slices.IndexFunc(all, func(m member) bool { return m.model == x.model && m.URL == c.Backend })
		if at < 0 {
			continue // A reload has just added it.
		}
		w.Header().Set(headerPool, c.Pool)
		if err = x.countOn(all[at].ID, i == len(explanation.Candidates)-1); err == nil || x.ctx.Err() != nil {
			break
		}
	}
	return err
}

// countOn answers the client from one backend, or else returns why not. The last
// backend's errors are an answer too.
func (x *exchange) countOn(id string, last bool) error {
	b := x.backend(id)
	reply, err := x.askDirect(x.ctx, b, http.MethodPost, x.endpoint.Path(), x.bodyFor(b))
	if err != nil {
		return err
	}
	defer reply.close()
	if reply.StatusCode < http.StatusBadRequest {
		reply.relay()
		return nil
	}
	text, err := io.ReadAll(io.LimitReader(reply, maxErrorBody))
	if err != nil {
		return err
	}
	e := openai.ParseError(reply.StatusCode, text)
	if fault, _ := judge(e); !last && (fault != router.FaultRequest || b.Stale(text)) {
		return e
	}
	x.outcome = outcomeOfStatus(reply.StatusCode)
	x.send(heldReply{reply.StatusCode, reply.Header, text})
	return nil
}
