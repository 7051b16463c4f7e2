package gateway

import (
	"net/http"
	"time"

	"github.com/draftgate/draftgate/router"
)

// This file keeps a silent stream open. The first comment costs the reply its
// status, so none is sent until a proxy might give up. It doesn't end failover.

var keepaliveComment = []byte(": keepalive\n\n")

// commentDue returns when the client is next owed a comment, or zero for never.
func (x *exchange) commentDue() time.Time {
	if x.keepalive == 0 {
		return time.Time{}
	}
	return x.client.wrote.Add(x.keepalive)
}

// comment keeps the stream open while the request waits for a slot.
func (x *exchange) comment() {
	if !x.client.committed() {
		h := x.client.Header()
		h.Set("Content-Type", "text/event-stream")
		if h[headerCategory] == nil {
			h.Set(headerCategory, x.routing.Category.String())
		}
		unbuffered(h)
		x.client.WriteHeader(http.StatusOK)
	}
	_ = x.client.writeNow(time.Now(), keepaliveComment) // If the client has left, the context ends.
}

// comment keeps the stream open while the backend is silent. The watchdog calls it.
func (a *attempt) comment() {
	a.label()
	a.exchange.comment()
}

// awaitWithComments is the Dispatcher's await, with comments in the meantime.
func (x *exchange) awaitWithComments(c claim) (*router.Lease, error) {
	if c.waiter == nil || x.keepalive == 0 {
		return x.dispatcher.await(x.ctx, c)
	}
	timer := time.NewTimer(time.Until(x.commentDue()))
	defer timer.Stop()
	for {
		select {
		case g := <-c.waiter:
			return g.Lease, g.Err
		case <-x.ctx.Done():
			return x.dispatcher.await(x.ctx, c)
		case <-timer.C:
			x.comment()
			timer.Reset(x.keepalive)
		}
	}
}

func unbuffered(h http.Header) {
	h.Set("Cache-Control", "no-cache")
	h.Set("X-Accel-Buffering", "no") // Or an nginx in front would hold events back.
}
