package gateway

import (
	"net/http"
	"slices"
	"time"

	"github.com/draftgate/draftgate/internal/estimate"
	"github.com/draftgate/draftgate/internal/history"
	"github.com/draftgate/draftgate/profiles"
	"github.com/draftgate/draftgate/router"
	"github.com/draftgate/draftgate/telemetry"
)

// This file fills in a request's entry in the history.

// conversationMask keeps a conversation's number exact in JavaScript and in jq.
const conversationMask = 1<<53 - 1

// joinExperiment returns the block in which a request has arrived, and has the control route
// the request if the block is the control's. A model that lacks the control's pool takes no part.
func (g *Gateway) joinExperiment(plan *router.Plan, arrived time.Time, req *router.Request) history.Block {
	block := g.experiment.At(arrived)
	if block.Against == "" || block.Against != router.LeastConnections && !hasPool(plan, req.Model, block.Against) {
		return history.Block{}
	}
	if block.Control {
		req.Control = block.Against
	}
	return block
}

// hasPool reports whether a model has a pool of that name or role.
func hasPool(plan *router.Plan, model, name string) bool {
	named := func(p router.Pool) bool { return p.Name == name || string(p.Role) == name }
	return slices.ContainsFunc(plan.Models, func(m router.Model) bool { return m.Name == model && slices.ContainsFunc(m.Pools, named) })
}

// enterRequest notes what kind of request it is, beyond its category.
func (x *exchange) enterRequest(req *router.Request) {
	if e := &x.entry; !req.NoOutput {
		e.Material, e.Tools, e.AfterTool = req.Material, req.Features&router.Tools != 0, req.AfterTool
	}
}

// enterAttempt is called for each attempt, once its lease has been given back.
func (a *attempt) enterAttempt() {
	e, l := &a.entry, a.lease
	e.Attempts++
	e.Category, e.Pool, e.Backend, e.Reason = l.Category.String(), l.Pool, l.Backend, string(l.Reason)
	e.Concurrency, e.Experiment.Strayed = history.Round(l.Concurrency), l.Strayed
	if e.Depth = l.Depth; a.ownDrafts {
		e.Depth = profiles.UnknownDepth
	}
	if len(a.routing.Prefixes) > 0 && e.Conversation == 0 {
		e.Conversation = (a.conversationBase + uint64(l.Conversation)) & conversationMask
	}
	if a.begun && a.pace.events > 0 { // A stream that broke has had its first token too.
		a.enterFirstToken(a.pace.first)
	}
}

// enterFirstToken keeps the earliest, since a stream may be resumed.
func (x *exchange) enterFirstToken(at time.Time) {
	if x.entry.FirstTokenSeconds == 0 && !at.IsZero() {
		x.entry.FirstTokenSeconds = seconds(at.Sub(x.arrived))
	}
}

// enterReply takes a whole reply's figures. A backend may report anything, so those that
// can't be true are left unknown.
func (a *attempt) enterReply(r *telemetry.Reply) {
	e := &a.entry
	e.PrefillSeconds = seconds(r.Prefill)
	e.CachedTokens = max(min(max(r.Cached, r.CachedTokens), r.Input), 0)
	if !a.endpoint.Generates() {
		return
	}
	a.enterFirstToken(r.FirstToken)
	e.ToolCall, e.DecodeSeconds, e.CacheUnknown = r.ToolCall, seconds(r.Decode), !r.CacheKnown
	e.RereadTokens, e.RereadSeconds, e.MissCause = r.Cache.Reread, r.Cache.RereadSeconds, string(r.Cache.Cause)
	if r.Drafted > 0 && r.Accepted >= 0 && r.Accepted <= r.Drafted {
		e.Drafted, e.Accepted = r.Drafted, r.Accepted
	}
	fixedDepth := 0
	if a.lease.FixedDepth && !a.ownDrafts {
		fixedDepth = a.lease.Depth
	}
	e.Steps = stepsOf(&r.Outcome, fixedDepth)
}

// stepsOf returns how often the model ran after the first token, or zero if that is unknown.
// Each step gives one token, and those of its draft that were accepted. fixedDepth is zero
// unless the draft depth is known to be fixed.
func stepsOf(o *router.Outcome, fixedDepth int) int {
	switch {
	case o.Uncounted || o.Accepted < 0 || o.Steps > o.OutputTokens:
		return 0
	case o.Steps > 0:
		return o.Steps
	}
	seeming := o.OutputTokens - 1 - o.Accepted
	return max(seeming+estimate.HiddenSteps(o.Drafted, seeming, fixedDepth), 0)
}

// endEntry is deferred, because a broken reply ends in a panic.
func (x *exchange) endEntry() {
	e := &x.entry
	e.Version, e.Time, e.Endpoint = history.Version, history.Stamp(x.arrived), x.endpoint.Path()
	e.Key, e.Model, e.Stream = x.keyName(), x.model, x.stream
	e.Outcome, e.Status = x.outcome.String(), x.client.status
	if x.outcome == telemetry.InternalError && e.Status == 0 {
		e.Status = http.StatusInternalServerError // recoverPanic is about to send it.
	}
	e.InputTokens, e.OutputTokens, e.TokensEstimated = max(x.bill.input, 0), max(x.bill.output, 0), x.bill.estimated
	e.WaitSeconds, e.TotalSeconds = seconds(x.waited), seconds(time.Since(x.arrived))
	x.experiment.Observe(e)
	if x.requestLog != nil {
		x.requestLog.Record(e)
	}
}

func seconds(d time.Duration) float64 { return history.Round(max(d, 0).Seconds()) }
