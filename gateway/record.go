package gateway

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/draftgate/draftgate/internal/openai"
	"github.com/draftgate/draftgate/router"
	"github.com/draftgate/draftgate/telemetry"
)

// This file puts what happens to a request into telemetry's terms.

// explainInTrace shows a traced request's candidates. That repeats the router's
// predictions, so the others go without.
func (x *exchange) explainInTrace(req *router.Request) {
	if !x.record.Traced() {
		return
	}
	if explanation, err := x.explain(req); err == nil { // Submitting gives the same error.
		x.record.Explain(&explanation)
	}
}

// await is the Dispatcher's, with a record of the wait.
func (x *exchange) await(c claim) (*router.Lease, error) {
	var since time.Time
	if c.waiter != nil {
		since = time.Now()
	}
	lease, err := x.awaitKeepingAlive(c)
	switch {
	case err == nil:
		x.waited += lease.Waited
		x.record.Granted(lease)
	case c.waiter != nil:
		waited := time.Since(since)
		x.waited += waited
		x.record.GaveUp(waited, outcomeOf(err))
	}
	return lease, err
}

func (a *attempt) recordSuccess(reply *openai.Reply, measured *router.Outcome) {
	a.outcome = telemetry.OK
	if a.log.Enabled(a.ctx, slog.LevelDebug) {
		a.log.LogAttrs(a.ctx, slog.LevelDebug, "reply measured", a.record.IDs(), slog.Any("figures", *measured))
	}
	r := telemetry.Reply{
		Outcome: *measured, ID: reply.ID, Model: reply.Model, FinishReason: reply.FinishReason,
		Input: a.bill.input, Cached: cmp.Or(reply.Usage.CachedTokens, reply.Timings.CachedTokens), Output: a.bill.output,
	}
	if a.endpoint.Generates() {
		r.Cache, r.CacheKnown = a.lease.CacheUse(measured)
	}
	switch p := &a.pace; {
	case !a.endpoint.Generates():
	case p.events > 0:
		r.FirstToken = p.first
	case measured.Prefill > 0:
		r.FirstToken = p.sent.Add(min(measured.Prefill, p.last.Sub(p.sent)))
	}
	a.enterReply(&r)
	a.record.Succeeded(&r, a.status)
}

// endRecord is deferred, because a broken reply ends in a panic.
func (x *exchange) endRecord() {
	if x.outcome == telemetry.InternalError {
		x.log.LogAttrs(x.ctx, slog.LevelError, "request failed inside the gateway", x.record.IDs())
	}
	x.record.End(x.outcome, x.client.status)
}

// outcome is the attempt's. Where a client leaves a silent backend, the request
// was canceled, and yet the attempt failed.
func (f *failure) outcome() telemetry.Outcome {
	switch {
	case f.connectTimeout:
		return telemetry.ConnectTimeout
	case f.err != nil:
		return outcomeOf(f.err)
	}
	switch f.fault {
	case router.FaultCanceled:
		return telemetry.Canceled
	case router.FaultRequest, router.FaultContext, router.FaultUnsupported:
		return telemetry.BadRequest
	}
	return telemetry.BackendError
}

var outcomesByCode = map[string]telemetry.Outcome{
	codeNoBackend:        telemetry.NoBackend,
	"queue_full":         telemetry.QueueFull,
	"queue_timeout":      telemetry.QueueTimeout,
	"first_byte_timeout": telemetry.FirstByteTimeout,
	"idle_timeout":       telemetry.IdleTimeout,
	"total_timeout":      telemetry.TotalTimeout,
}

// outcomeOf sorts an error of the gateway's own.
func outcomeOf(err error) telemetry.Outcome {
	if errors.Is(err, context.Canceled) {
		return telemetry.Canceled
	}
	e := refusal(err)
	if outcome, ok := outcomesByCode[e.Code]; ok {
		return outcome
	}
	switch e.Status {
	case http.StatusUnauthorized, http.StatusForbidden:
		return telemetry.Unauthorized
	case http.StatusTooManyRequests:
		return telemetry.RateLimited
	case http.StatusBadGateway:
		return telemetry.BackendError
	case http.StatusInternalServerError:
		return telemetry.InternalError
	}
	return telemetry.BadRequest
}
