package gateway

import (
	"github.com/draftgate/draftgate/backends"
	"github.com/draftgate/draftgate/internal/openai"
	"github.com/draftgate/draftgate/router"
)

// reports is what an attempt's backend says of its work, and what it takes to read that.
type reports struct {
	backends.Inquiry
	// opensEarly is set if a Responses stream may begin before the prefill, so that
	// its first event doesn't mark the first token. llama-server's does mark it.
	opensEarly bool
	loads      bool // the request has to wait for its model to load
	stopWords  bool // the request has some
}

// askForReports asks b what has to be known before a request, and returns the body
// to send.
func (a *attempt) askForReports(b *backends.Backend, body []byte) []byte {
	a.reports.opensEarly = !b.TakesPrefill()
	a.reports.stopWords = a.request != nil && a.request.StopWords
	model, _ := b.ModelName(a.asked, a.model)
	a.reports.loads = b.MustLoad(a.upstream, model)
	a.upstream, body = b.Inquire(a.upstream, &a.reports.Inquiry, a.endpoint, a.stream, body)
	return body
}

// awaitsUsage reports whether events, which hold a stream's finish reason, should
// wait for the chunk with the usage that the gateway asked for. That comes right
// after, and unasked may have to move a field from it into them.
func (a *attempt) awaitsUsage(scanner *openai.ReplyScanner, events []byte) bool {
	return a.reports.Added&openai.StreamUsage != 0 && !a.settled && !a.torn &&
		scanner.Finished() && !scanner.HasUsage() && !endsInDone(events)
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
	o.Drafted, o.Accepted, o.Depth, o.VaryingDepth = d.Drafted, d.Accepted, d.Depth, d.Varying
	// Engines leave out the steps that had no draft, as is common with n-grams. Each
	// of those gave one token, and the first token came from the prefill.
	switch allSteps := o.OutputTokens - 1 - d.Accepted; {
	case d.Steps >= allSteps:
		o.Steps = d.Steps
	case d.Varying:
		o.Steps = allSteps
	}
}
