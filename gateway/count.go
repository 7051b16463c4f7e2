package gateway

import (
	"net/http"
	"time"

	"github.com/draftgate/draftgate/backends"
	"github.com/draftgate/draftgate/router"
)

// count answers a request that needs only a model's tokenizer or its chat template.
func (x *exchange) count(r *http.Request) error {
	if err := x.readRequest(r); err != nil {
		return err
	}
	req, asked, err := describe(x.config.Plan, x.header, x.request)
	if err != nil {
		return err
	}
	x.asked, x.model, x.record.Model = asked, req.Model, req.Model
	if err := x.bill.charge(time.Now(), x.client.Header(), req.Model, 0); err != nil {
		return err
	}
	// Clients count a prompt to learn whether it fits, so its size is no bar.
	return x.askModel(router.Request{Model: req.Model, Pin: req.Pin, Features: req.Features}, true, func(b *backends.Backend) error {
		reply, err := x.query(b, http.MethodPost, x.endpoint.Path(), x.backendHeader(), x.bodyFor(b))
		if err != nil {
			return err
		}
		defer reply.close()
		reply.relay()
		return nil
	})
}
