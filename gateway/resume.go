package gateway

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/draftgate/draftgate/backends"
	"github.com/draftgate/draftgate/internal/openai"
	"github.com/draftgate/draftgate/router"
	"github.com/draftgate/draftgate/telemetry"
)

// A resumption is what a chat stream keeps so that it can outlive its backend.
type resumption struct {
	openai.Transcript
	obstacle  string // why the stream isn't followed; empty if it is
	weights   string // those that began it
	wantUsage bool

	broke *failure    // the latest break; nil until there is one
	tries int         // continuations asked for
	seam  openai.Seam // the latest
	after int         // the Transcript's chunks at that seam
}

// generated returns how many tokens the client has had, at the least.
func (r *resumption) generated() int { return r.seam.Generated + r.Chunks() - r.after }

// following reports whether the stream passes through a Transcript.
func (x *exchange) following() bool { return x.resume != nil && x.resume.obstacle == "" }

// continuing reports whether attempts now continue a stream that broke.
func (x *exchange) continuing() bool { return x.resume != nil && x.resume.broke != nil }

// prepareToResume is called as the reply begins. It lets the request's body go,
// unless a continuation may need it.
func (a *attempt) prepareToResume() {
	if a.config.ResumeAttempts > 0 && a.stream && a.endpoint == openai.Chat {
		r := &resumption{wantUsage: a.request.IncludeUsage}
		switch b := a.backend(a.lease.Backend); {
		case a.choices > 1:
			r.obstacle = "there are several choices"
		case a.request.Schema:
			r.obstacle = "there is a schema or a grammar"
		case b == nil || !b.TakesPrefill():
			r.obstacle = "the backend is not a llama-server"
		default:
			r.weights = b.Weights()
		}
		a.resume = r
	}
	if !a.following() {
		a.dropBody()
	}
}

// follow notes events, and returns what the client is to get of them.
func (a *attempt) follow(events []byte) ([]byte, error) {
	r := a.resume
	if a.torn {
		if a.continuing() {
			a.torn = false
			return nil, errors.New("an event is too long to splice")
		}
		r.obstacle = "an event is too long to keep"
		a.dropBody()
		return events, nil
	}
	if events = r.Relay(events); r.Obstacle() != "" {
		a.dropBody()
	}
	if r.Repeated() {
		return nil, errors.New("it sent the prefill back")
	}
	return events, nil
}

// mend ends a failed attempt at a stream that the client has had part of. It
// returns the claim for a continuation, or else ends the stream.
func (a *attempt) mend(outcome router.Outcome) (next claim, again bool) {
	r, f := a.resume, a.failure
	if a.begun {
		r.broke = f
	}
	if obstacle := a.obstacle(); obstacle != "" {
		a.settle(outcome, f.verdict)
		a.giveUp(obstacle)
		return claim{}, false
	}
	rest := router.Remainder{Prompt: a.routing.PromptTokens + r.generated()}
	if limit := a.routing.MaxOutput; limit > 0 {
		rest.MaxOutput = max(limit-r.generated(), 1)
	}
	for _, id := range a.dispatcher.router.Alternatives(a.lease) {
		if !r.suits(a.backend(id)) {
			rest.Skip = append(rest.Skip, id)
		}
	}
	a.settled = true
	a.pass.Close(f.verdict)
	return a.dispatcher.resume(a.lease, outcome, rest), true
}

func (r *resumption) suits(b *backends.Backend) bool {
	return b != nil && b.TakesPrefill() && b.Weights() == r.weights
}

// obstacle says why no continuation is to be tried, or is empty.
func (a *attempt) obstacle() string {
	switch r := a.resume; {
	case r.obstacle != "":
		return r.obstacle
	case r.Obstacle() != "":
		return r.Obstacle()
	case r.Finished() && (!r.wantUsage || r.HasUsage()):
		return "nothing is missing"
	case r.weights == "":
		return "the backend's weights are unknown"
	case r.tries >= a.config.ResumeAttempts:
		return "resume.max_attempts is spent"
	}
	if _, err := a.resume.Continue(a.request.WithModel("")); err != nil {
		return err.Error()
	}
	return ""
}

// giveUp ends a stream that no backend will continue.
func (a *attempt) giveUp(why string) {
	r := a.resume
	if a.following() && r.Finished() {
		// The reply is whole, and an error would have the client throw it away.
		a.outcome = telemetry.OK
		a.record.Resume(telemetry.Completed, r.generated(), "")
		_ = a.client.writeNow(time.Now(), r.End(openai.Usage{}))
		return
	}
	a.record.Resume(telemetry.Abandoned, r.generated(), why)
	a.log.LogAttrs(a.ctx, slog.LevelWarn, "stream not resumed", a.record.IDs(), slog.String("why", why))
	a.failure = r.broke // The client never asked for a continuation, so its errors would puzzle.
	a.reportFailure()
}

// continuation returns the body that has b take up the stream. With no body and
// no failure, there was nothing left to generate and the stream has been ended.
func (a *attempt) continuation(b *backends.Backend) ([]byte, *failure) {
	r, first := a.resume, a.bodyWithPoolFields(b)
	if !r.suits(b) {
		return nil, unfit(errors.New("its weights have changed"))
	}
	next, err := r.Continue(first)
	if err != nil {
		return nil, unfit(err)
	}
	prompt, prefilled, f := a.measurePrefill(b, first, next)
	if f != nil {
		return nil, f
	}
	// The text may make fewer tokens now than it took to generate, and a chunk
	// may have held several.
	r.seam, r.after = openai.Seam{Prefilled: prefilled, Generated: max(prefilled, r.generated())}, r.Chunks()
	limit := a.routing.MaxOutput
	if limit > 0 {
		r.seam.Generated = min(r.seam.Generated, limit)
		next.Limit(limit - r.seam.Generated)
	}
	if r.Finished() || limit > 0 && r.seam.Generated == limit {
		a.complete(prompt)
		return nil, nil
	}
	r.tries++
	r.Splice(r.seam)
	return next.Body(), nil
}

// complete ends a stream that lacks only its last events.
func (a *attempt) complete(promptTokens int) {
	r := a.resume
	a.watchdog.stop()
	a.settle(router.Outcome{Fault: router.FaultCanceled}, backends.Healthy) // There is nothing to learn from.
	a.bill.input, a.bill.output, a.bill.estimated = promptTokens, r.seam.Generated, true
	a.bill.settle()
	a.outcome = telemetry.OK
	a.record.Succeeded(&telemetry.Reply{Input: a.bill.input, Output: a.bill.output}, 0)
	a.record.Resume(telemetry.Completed, r.seam.Generated, "")
	var usage openai.Usage
	if r.wantUsage && !a.request.Images { // The tokenizer doesn't count those.
		usage = openai.Usage{PromptTokens: promptTokens, OutputTokens: r.seam.Generated}
	}
	_ = a.client.writeNow(time.Now(), r.End(usage))
}

// unfit is the failure for a healthy backend that can't continue this stream.
func unfit(why error) *failure {
	return &failure{fault: router.FaultUnsupported, cause: fmt.Errorf("it cannot continue the stream: %w", why),
		err: badGateway("backend_failed", brokeOff)}
}
