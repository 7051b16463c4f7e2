package gateway

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/draftgate/draftgate/backends"
	"github.com/draftgate/draftgate/internal/openai"
	"github.com/draftgate/draftgate/router"
)

// maxStale bounds how often a request starts over because a preset was changed, a shared
// cache overflowed, or its pool's depth was refused.
const maxStale = 3

// An attempt is one try at one backend. It holds a lease and a breaker's pass,
// and gives each back once.
type attempt struct {
	*exchange
	lease    *router.Lease
	pass     backends.Pass
	upstream context.Context // ends with the exchange, or by the watchdog
	watchdog watchdog
	pace     pace
	status   int      // the backend's; zero until it answers
	failure  *failure // nil unless it has failed

	begun   bool // the client has had the model's bytes, so there is no going back
	torn    bool // and the last of them stop in the middle of an event or a body
	whole   bool // the reply is no stream, so a keepalive would spoil it
	settled bool // the lease has been given back

	// ownDrafts is set if the client's settings for drafts took the place of its pool's.
	ownDrafts bool

	reports reports
}

// run makes the attempt. If it failed in a way that another backend may mend,
// run returns the claim for the next one. Otherwise the client has its answer.
func (a *attempt) run() (next claim, again bool) {
	a.upstream, a.watchdog.cancel = context.WithCancelCause(a.ctx)
	defer func() {
		a.watchdog.stop()
		a.settle(router.Outcome{Fault: router.FaultCanceled}, backends.Inconclusive) // In case of a panic.
		a.enterAttempt()
	}()

	f := a.call()
	if f == nil {
		return claim{}, false
	}
	a.watchdog.stop() // The backend must let go before another takes over.
	a.failure = f
	if a.begun || a.continuing() || f.fault == router.FaultCanceled {
		// The backend did the work, so leaving before the usage saves a key nothing.
		a.bill.input, a.bill.output, a.bill.estimated = a.bill.estimate, a.pace.events, true
		if a.following() {
			a.bill.output = a.resume.generated()
		}
	}
	a.logFailure()
	a.noteRefusal()
	a.record.Failed(f.outcome(), a.status)

	depthLimit := a.depthLimit()
	if (f.stale || depthLimit > 0) && !a.begun && !a.continuing() && a.stale < maxStale && a.ctx.Err() == nil {
		// Unlike a retry, this may wait for the same backend.
		a.stale++
		a.settle(router.Outcome{Fault: router.FaultCanceled, DepthLimit: depthLimit}, backends.Inconclusive)
		return a.dispatcher.submit(&a.routing), true
	}
	outcome := router.Outcome{Fault: f.fault, NeedContext: f.needContext, Looping: f.looping, DepthLimit: depthLimit}
	outcome.Disconnected = f.verdict == backends.Faulty
	if a.resume != nil && a.ctx.Err() == nil && f.fault != router.FaultCanceled {
		return a.mend(outcome)
	}
	if a.begun || a.ctx.Err() != nil || f.fault == router.FaultRequest || f.fault == router.FaultCanceled {
		a.settle(outcome, f.verdict)
		a.reportFailure()
		return claim{}, false
	}
	a.settled = true
	a.pass.Close(f.verdict)
	return a.dispatcher.retry(a.lease, outcome), true
}

// settle gives back the pass and then the lease, so that the freed slot isn't
// granted on a backend whose breaker has just opened. Later calls do nothing.
func (a *attempt) settle(outcome router.Outcome, verdict backends.Verdict) {
	if a.settled {
		return
	}
	a.settled = true
	a.pass.Close(verdict)
	a.dispatcher.finish(a.lease, outcome)
}

// succeed settles an attempt whose reply is whole.
func (a *attempt) succeed(scanner *openai.ReplyScanner) {
	if a.settled {
		return
	}
	reply := scanner.Reply()
	outcome := a.measure(reply)
	outcome.OwnDrafts = a.ownDrafts
	a.learnRefusals()
	a.settle(outcome, backends.Healthy)
	a.noteStored(scanner)
	a.noteTurn(&reply)
	a.bill.input, a.bill.output, a.bill.estimated = a.tokensUsed(reply)
	if a.continuing() {
		a.bill.input, a.bill.output = a.resume.seam.Usage(a.bill.input, a.bill.output)
	}
	a.bill.settle()
	a.recordSuccess(&reply, &outcome)
	if a.log.Enabled(a.ctx, slog.LevelDebug) {
		a.log.LogAttrs(a.ctx, slog.LevelDebug, "request served", append(a.attrs(),
			slog.Duration("took", time.Since(a.arrived)), slog.Int("tokens", outcome.OutputTokens),
			slog.Int("drafted", outcome.Drafted), slog.Int("accepted", outcome.Accepted))...)
	}
}

// call sends the request and relays the reply. It returns nil on success.
func (a *attempt) call() *failure {
	backend := a.backend(a.lease.Backend)
	admitted := false
	if backend != nil {
		a.pass, admitted = backend.Admit()
	}
	if !admitted {
		return &failure{fault: router.FaultUnavailable, cause: errors.New("taken out of service since it was chosen"),
			err: unavailable("the backend was taken out of service")}
	}

	if a.demand.lacksAdapter(backend) { // It has changed while the request waited.
		return &failure{fault: router.FaultUnsupported, cause: errors.New("it doesn't list the adapter"), err: a.demand.adapterMissing()}
	}
	a.describeTo(backend)
	request, f := a.body(backend)
	if request == nil {
		return f
	}
	request = a.askForReports(backend, request)
	a.pace.start(time.Now())
	a.watch()
	resp, err := backend.Post(a.upstream, a.endpoint.Path(), a.headerForBackend(), request)
	if err != nil {
		return a.broke(err)
	}
	defer resp.Body.Close()
	a.status = resp.StatusCode
	if resp.StatusCode/100 != 2 {
		return a.rejected(resp, resp.Body)
	}
	return a.relay(resp)
}

// describeTo tells blame what the request is.
func (a *attempt) describeTo(b *backends.Backend) {
	call := backends.Call{Endpoint: a.endpoint, Client: a.clientName(), Digest: a.routing.Digest, Stream: a.stream}
	call.Model, _ = b.ModelName(a.asked, a.model)
	if patience := a.patience(); patience > 0 {
		call.Due = time.Now().Add(patience)
	}
	a.pass.Describe(call)
}

// body returns what to send to b, or nil if the attempt is over.
func (a *attempt) body(b *backends.Backend) ([]byte, *failure) {
	if !a.continuing() {
		return a.bodyWithPoolFields(b), nil
	}
	a.pace.start(time.Now())
	a.watchFor(a.config.Timeouts.Idle) // It has only questions to answer so far.
	return a.continuation(b)
}

func (a *attempt) headerForBackend() http.Header {
	header := a.backendHeader()
	a.record.Inject(header)
	return header
}

// watch sets the watchdog to the limit that now applies.
func (a *attempt) watch() {
	limit := a.config.Timeouts.Idle
	if a.pace.first.IsZero() {
		limit = a.config.Timeouts.FirstByte
	}
	a.watchFor(limit)
}

func (a *attempt) watchFor(limit time.Duration) {
	var client waitingClient
	if a.keepalive > 0 && !a.torn && !a.whole {
		client = a
	}
	a.watchdog.attend(a.pace.heard, limit, client)
}

// label tells the client where its request went, and why.
func (a *attempt) label() {
	if a.client.committed() {
		return
	}
	values := []string{a.lease.Pool, a.lease.Category.String(), string(a.lease.Reason)}
	h := a.client.Header()
	h[headerPool], h[headerCategory], h[headerReason] = values[0:1:1], values[1:2:2], values[2:3:3]
}

func (a *attempt) attrs() []slog.Attr {
	l := a.lease
	return []slog.Attr{
		a.record.IDs(), slog.String("model", l.Model), slog.String("pool", l.Pool), slog.String("backend", l.Backend),
		slog.String("category", l.Category.String()), slog.String("reason", string(l.Reason)), slog.Int("attempt", l.Attempt),
	}
}
