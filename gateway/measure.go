package gateway

import (
	"cmp"
	"time"

	"github.com/draftgate/draftgate/internal/openai"
	"github.com/draftgate/draftgate/router"
)

// A pace records when a backend's output came.
type pace struct {
	sent        time.Time
	first, last time.Time     // of the model's output; zero until there is some
	heard       time.Time     // when the present silence began
	blocked     time.Duration // spent writing to the client

	events, reports int
}

func (p *pace) start(now time.Time) { p.sent, p.heard = now, now }

func (p *pace) output(now time.Time) {
	if p.first.IsZero() {
		p.first = now
	}
	p.last, p.heard = now, now
}

// count takes a stream's totals of model events and of progress reports. Only
// these end a silence: a hung server can go on sending comments.
func (p *pace) count(now time.Time, events, reports int) {
	switch {
	case events > p.events:
		p.output(now)
	case reports > p.reports:
		p.heard = now
	}
	p.events, p.reports = events, reports
}

// excuse leaves out of the silence a time in which we weren't listening.
func (p *pace) excuse(d time.Duration) {
	p.heard = p.heard.Add(d)
	p.blocked += d
}

// measure is what a whole reply teaches the router: the engine's own timings
// where it gives them, and else what the clock and the usage show.
func (a *attempt) measure(scanner *openai.ReplyScanner) router.Outcome {
	reply := scanner.Reply()
	o := router.Outcome{Looping: reply.Looping, Empty: reply.Empty}
	if t := reply.Timings; t.Known {
		o.PromptTokens, o.CachedTokens, o.Prefill = t.PromptTokens, t.CachedTokens, t.Prefill
		o.OutputTokens, o.Decode = t.OutputTokens, t.Decode
		o.Drafted, o.Accepted = t.Drafted, t.Accepted
		if t.Drafted == 0 { // TabbyAPI may have them in its usage alone.
			o.Drafted, o.Accepted = reply.Drafts.Drafted, reply.Drafts.Accepted
		}
		return o
	}

	p, usage := &a.pace, reply.Usage
	o.PromptTokens, o.CachedTokens = max(usage.PromptTokens-usage.CachedTokens, 0), usage.CachedTokens
	o.OutputTokens = usage.OutputTokens
	if o.OutputTokens == 0 {
		o.OutputTokens = p.events
	}
	switch {
	case !a.endpoint.Generates():
		o.OutputTokens = 0
		if !a.endpoint.OnlyCounts() {
			o.Prefill = p.first.Sub(p.sent)
		}
		return o
	case a.choices > 1:
		// The choices shared the time and the counts, so they say little about one.
		o.OutputTokens, o.Uncounted = o.OutputTokens/a.choices, true
		return o
	case reply.Decode > 0:
		o.Prefill, o.Decode = reply.Prefill, reply.Decode
	case p.events == 0:
		o.Elapsed = p.last.Sub(p.sent)
	case p.blocked >= p.last.Sub(p.first)/2:
		o.Prefill = p.first.Sub(p.sent) // From there on, the client set the pace.
	case a.endpoint == openai.Responses && a.reports.opensEarly:
		o.Elapsed = p.last.Sub(p.sent)
	default:
		o.Prefill, o.Decode = p.first.Sub(p.sent), p.last.Sub(p.first)
	}
	a.countDrafts(&o, &reply)
	return o
}

// tokensUsed is what a whole reply costs its key: the backend's own figures,
// and where it gives none, the gateway's.
func (a *attempt) tokensUsed(reply openai.Reply) (input, output int) {
	usage, t := reply.Usage, reply.Timings
	return cmp.Or(usage.PromptTokens, t.PromptTokens+t.CachedTokens, a.bill.estimate),
		max(usage.OutputTokens, t.OutputTokens, a.eventsAsTokens(reply))
}

// eventsAsTokens counts a stream's events where nothing better is known, or
// where the engine's figures cover only one of several choices.
func (a *attempt) eventsAsTokens(reply openai.Reply) int {
	if a.choices <= 1 && (reply.Usage.OutputTokens > 0 || reply.Timings.Known) {
		return 0
	}
	return a.pace.events
}
