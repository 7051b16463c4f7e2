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
func (a *attempt) measure(reply openai.Reply) router.Outcome {
	o := router.Outcome{
		ToolCall: reply.ToolCall, Looping: reply.Looping, Empty: reply.Broken(a.reports.stopWords),
		CacheUnknown: !a.reports.CacheKnown(&reply), Loaded: a.reports.loads, Blocked: a.pace.blocked,
	}
	if reply.Timings.Known {
		takeTimings(&o, &reply)
		return o
	}

	usage := reply.Usage
	o.PromptTokens, o.CachedTokens = max(usage.PromptTokens-usage.CachedTokens, 0), usage.CachedTokens
	o.OutputTokens = cmp.Or(usage.OutputTokens, a.pace.events-reply.Preamble)
	switch {
	case !a.endpoint.Generates():
		o.OutputTokens = 0
		if !a.endpoint.IsMedia() && !o.Loaded { // The time for audio or images follows from no count of tokens.
			o.Prefill = a.pace.first.Sub(a.pace.sent)
		}
		return o
	case a.choices > 1:
		// The choices shared the time and the counts, so they say little about one.
		o.OutputTokens, o.Uncounted = o.OutputTokens/a.choices, true
		return o
	case reply.Prefill > 0 || reply.Decode > 0:
		o.Prefill, o.Decode = reply.Prefill, reply.Decode
	default:
		a.timeByClock(&o, &reply)
	}
	a.countDrafts(&o, &reply)
	return o
}

// takeTimings fills in the figures of a reply that has llama-server's timings.
func takeTimings(o *router.Outcome, reply *openai.Reply) {
	t := reply.Timings
	o.PromptTokens, o.CachedTokens, o.Prefill = t.PromptTokens, cmp.Or(t.CachedTokens, reply.Usage.CachedTokens), t.Prefill
	if whole := reply.Usage.PromptTokens; o.CacheUnknown && t.PromptTokens > 0 && whole > t.PromptTokens {
		o.CachedTokens, o.CacheUnknown = whole-t.PromptTokens, false // Older versions and forks don't count them.
	}
	o.OutputTokens, o.Decode = t.OutputTokens, t.Decode
	o.Drafted, o.Accepted = t.Drafted, t.Accepted
	if t.Drafted == 0 { // TabbyAPI may have them in its usage alone.
		o.Drafted, o.Accepted = reply.Drafts.Drafted, reply.Drafts.Accepted
	}
}

// timeByClock fills in the times of a reply that has none of its own.
func (a *attempt) timeByClock(o *router.Outcome, reply *openai.Reply) {
	p := &a.pace
	switch {
	case p.events == 0:
		o.Elapsed = p.last.Sub(p.sent)
	case p.blocked >= p.last.Sub(p.first)/2:
		o.Prefill = p.first.Sub(p.sent) // From there on, the client set the pace.
	case a.endpoint == openai.Responses && a.reports.opensEarly, reply.Preamble > 0 && o.Loaded:
		o.Elapsed = p.last.Sub(p.sent) // The first event came before the first token.
	default:
		o.Prefill, o.Decode = p.first.Sub(p.sent), p.last.Sub(p.first)
	}
	if o.Loaded {
		o.Prefill = 0 // The clock can't tell it from the load.
	}
}

// tokensUsed is what a whole reply costs its key: the backend's own figures,
// and where it gives none, the gateway's.
func (a *attempt) tokensUsed(reply openai.Reply) (input, output int, estimated bool) {
	usage, t := reply.Usage, reply.Timings
	saidInput, saidOutput := cmp.Or(usage.PromptTokens, t.PromptTokens+t.CachedTokens), max(usage.OutputTokens, t.OutputTokens)
	input, output = cmp.Or(saidInput, a.bill.estimate), max(saidOutput, a.eventsAsTokens(reply))
	// llama-server's figures cover only one of a batch's prompts, and one of the choices.
	if t.Known && a.bill.batch {
		input = max(input, a.bill.estimate)
	}
	if t.Known && a.pace.events == 0 {
		output = max(output, t.OutputTokens*a.choices)
	}
	return input, output, input != saidInput || output != saidOutput
}

// eventsAsTokens counts a stream's events where nothing better is known, or
// where the engine's figures cover only one of several choices.
func (a *attempt) eventsAsTokens(reply openai.Reply) int {
	if a.choices <= 1 && (reply.Usage.OutputTokens > 0 || reply.Timings.Known) {
		return 0
	}
	return a.pace.events
}
