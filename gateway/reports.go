package gateway

import (
	"github.com/draftgate/draftgate/backends"
	"github.com/draftgate/draftgate/internal/openai"
	"github.com/draftgate/draftgate/router"
)

// reports is what an attempt's backend says of its drafts, and how.
type reports struct {
	backends.Inquiry
	// opensEarly is set if a Responses stream may begin before the prefill, so that
	// its first event doesn't mark the first token. llama-server's does mark it.
	opensEarly bool
}

// askForReports returns the body to send to b.
func (a *attempt) askForReports(b *backends.Backend, body []byte) []byte {
	a.reports.opensEarly = !b.TakesPrefill()
	a.upstream, body = b.Inquire(a.upstream, &a.reports.Inquiry, a.endpoint, a.stream, body)
	return body
}

// unasked takes out of whole events, or of a whole reply, what only the gateway
// asked for.
func (a *attempt) unasked(data []byte) []byte {
	switch added := a.reports.Added; {
	case added == 0, a.torn:
		return data
	case a.begun:
		return added.RemoveFromEvents(data)
	default:
		return added.RemoveFromBody(data)
	}
}

// countDrafts fills in the draft counts of a reply without llama-server's timings.
func (a *attempt) countDrafts(o *router.Outcome, reply *openai.Reply) {
	d := a.reports.Drafts(a.ctx, reply, o.OutputTokens)
	// Output without counts would otherwise tell the router that drafting has stopped.
	o.Uncounted = !d.Known
	o.Drafted, o.Accepted = d.Drafted, d.Accepted
	// Engines leave out the steps that had no draft, as is common with n-grams.
	if d.Steps+d.Accepted >= o.OutputTokens-1 {
		o.Steps = d.Steps
	}
}
