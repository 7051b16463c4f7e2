package gateway

import (
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/draftgate/draftgate/backends"
	"github.com/draftgate/draftgate/internal/openai"
	"github.com/draftgate/draftgate/router"
	"github.com/draftgate/draftgate/telemetry"
)

// maxErrorBody bounds what is kept of a reply whose status is an error.
const maxErrorBody = 1 << 20

const brokeOff = "the backend's reply broke off before its end"

// maxStale bounds how often a request starts over because a preset was changed.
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
	whole   bool // the reply is no stream, so a comment would spoil it
	settled bool // the lease has been given back

	reports reports
}

// A failure is how an attempt went wrong.
type failure struct {
	fault   router.Fault
	verdict backends.Verdict
	// needContext is the prompt's size, if the backend found it too long.
	needContext int
	// stale is set if the request named a preset that the backend has left.
	stale bool
	// looping is set if the stream was repeating itself when it was cut.
	looping bool
	// connectTimeout is set if timeouts.connect fired, which has no code of its own.
	connectTimeout bool
	// cause is for the log, so it must not quote a backend's message: that may
	// quote the prompt.
	cause error

	// What to tell the client, if no other attempt follows: the backend's own
	// reply, or else err. With neither, the client has been told or has left.
	reply *heldReply
	err   *openai.Error
	// said is what the backend reported, for a client whose stream is open.
	said *openai.Error
}

// run makes the attempt. If it failed in a way that another backend may mend,
// run returns the claim for the next one. Otherwise the client has its answer.
func (a *attempt) run() (next claim, again bool) {
	a.upstream, a.watchdog.cancel = context.WithCancelCause(a.ctx)
	defer func() {
		a.watchdog.stop()
		a.settle(router.Outcome{Fault: router.FaultCanceled}, backends.Inconclusive) // In case of a panic.
	}()

	f := a.call()
	if f == nil {
		return claim{}, false
	}
	a.watchdog.stop() // The backend must let go before another takes over.
	a.failure = f
	if a.begun || a.continuing() || f.fault == router.FaultCanceled {
		// The backend did the work, so leaving before the usage saves a key nothing.
		a.bill.input, a.bill.output = a.bill.estimate, a.pace.events
		if a.following() {
			a.bill.output = a.resume.generated()
		}
	}
	if f.fault == router.FaultBackend && a.ctx.Err() == nil && a.dispatcher.suspect(a.lease) {
		f.verdict = backends.Inconclusive
	}
	a.logFailure()
	a.record.Failed(f.outcome(), a.status)

	if f.stale && !a.continuing() && a.stale < maxStale && a.ctx.Err() == nil {
		// Unlike a retry, this may wait for the same backend and its next preset.
		a.stale++
		a.settle(router.Outcome{Fault: router.FaultCanceled}, backends.Inconclusive)
		return a.dispatcher.submit(&a.routing), true
	}
	outcome := router.Outcome{Fault: f.fault, NeedContext: f.needContext, Looping: f.looping}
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
	outcome := a.measure(scanner)
	a.settle(outcome, backends.Healthy)
	reply := scanner.Reply()
	a.noteStored(scanner)
	a.bill.input, a.bill.output = a.tokensUsed(reply)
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
	body, err := decoded(resp)
	switch {
	case err != nil:
		return a.broke(err)
	case resp.StatusCode/100 != 2:
		return a.rejected(resp, body)
	case isEventStream(resp.Header):
		return a.relayStream(resp, body)
	default:
		return a.relayWhole(resp, body)
	}
}

// body returns what to send to b, or nil if the attempt is over.
func (a *attempt) body(b *backends.Backend) ([]byte, *failure) {
	if !a.continuing() {
		return a.bodyFor(b), nil
	}
	a.pace.start(time.Now())
	a.watchFor(a.config.Timeouts.Idle) // It has only questions to answer so far.
	return a.continuation(b)
}

func (a *attempt) headerForBackend() http.Header {
	header := backendHeader(a.header, []string{a.record.ID})
	a.record.Inject(header)
	return header
}

// decoded returns a reply's plain bytes. We ask for no compression, but a proxy
// in front of the backend may not listen.
func decoded(resp *http.Response) (io.Reader, error) {
	switch coding := strings.ToLower(resp.Header.Get("Content-Encoding")); coding {
	case "", "identity":
		return resp.Body, nil
	case "gzip":
		return gzip.NewReader(resp.Body)
	default:
		return nil, fmt.Errorf("the reply has the unsupported Content-Encoding %.32q", coding)
	}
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
	var client commenter
	if a.keepalive > 0 && !a.torn && !a.whole {
		client = a
	}
	a.watchdog.attend(a.pace.heard, limit, client)
}

// rejected handles a reply whose status isn't a success.
func (a *attempt) rejected(resp *http.Response, body io.Reader) *failure {
	status := resp.StatusCode
	if e := misconfigured(status); e != nil {
		return &failure{fault: router.FaultUnavailable, verdict: backends.Faulty, cause: e, err: e}
	}
	text, err := io.ReadAll(io.LimitReader(body, maxErrorBody))
	if err != nil {
		return a.broke(err)
	}
	if backend := a.backend(a.lease.Backend); backend != nil && backend.Stale(text) {
		backend.Refresh(a.ctx)
		return &failure{fault: router.FaultUnavailable, stale: true, cause: errors.New("its preset was changed"),
			err: unavailable("the backend is changing presets")}
	}
	return reported(openai.ParseError(status, text), &heldReply{status, resp.Header, text})
}

// reported is the failure for an error that the backend put into words.
func reported(e *openai.Error, reply *heldReply) *failure {
	f := &failure{cause: fmt.Errorf("the backend reported error %d", e.Status), needContext: e.PromptTokens, reply: reply, said: e}
	f.fault, f.verdict = judge(e)
	return f
}

// broke is the failure for an exchange with the backend that ended with err.
func (a *attempt) broke(err error) *failure {
	f := &failure{fault: router.FaultBackend, verdict: backends.Faulty, cause: err}
	timeouts := a.config.Timeouts
	switch {
	case a.ctx.Err() != nil:
		return a.abandoned(context.Cause(a.ctx))
	case errors.Is(context.Cause(a.upstream), errSilent):
		f.err = timedOut("the backend sent nothing more", "idle", timeouts.Idle)
		if a.pace.first.IsZero() {
			f.err = timedOut("the backend did not begin its reply", "first_byte", timeouts.FirstByte)
		}
		f.cause = f.err
	case errors.Is(err, backends.ErrUnreachable):
		f.fault, f.err = router.FaultUnavailable, unavailable("the backend is unreachable")
		if e, ok := errors.AsType[net.Error](err); ok && e.Timeout() {
			f.err.Message += " within timeouts.connect"
			f.connectTimeout = true
		}
	default:
		f.err = badGateway("backend_failed", brokeOff)
	}
	return f
}

// abandoned is the failure for a client that left or stopped reading, or ran out
// of time. That is no fault of the backend's, unless its silence was the reason.
func (a *attempt) abandoned(cause error) *failure {
	f := &failure{fault: router.FaultCanceled, cause: cause}
	f.err, _ = errors.AsType[*openai.Error](cause)
	patience := a.lease.ReplyPatience
	if a.stream {
		patience = a.lease.StreamPatience
	}
	if silence := time.Since(a.pace.heard); patience > 0 && silence > patience {
		f.fault, f.verdict = router.FaultBackend, backends.Faulty
		f.cause = fmt.Errorf("silent for %s, where the whole reply should take %s", silence.Round(time.Millisecond), a.lease.Predicted.Round(time.Millisecond))
	}
	return f
}

// reportFailure ends the exchange with this attempt's failure.
func (a *attempt) reportFailure() {
	f := a.failure
	a.outcome = f.outcome()
	if f.err == nil && errors.Is(a.ctx.Err(), context.Canceled) {
		a.outcome = telemetry.Canceled
	}
	switch {
	case a.client.committed():
		if e := cmp.Or(f.err, f.said); e != nil && !a.torn {
			a.breakOff(e)
		}
		if f.err != nil || f.fault == router.FaultCanceled || a.ctx.Err() != nil {
			panic(http.ErrAbortHandler)
		}
	case f.reply != nil:
		a.label()
		a.send(*f.reply)
	case f.err != nil:
		a.label()
		a.sendError(f.err)
	default:
		a.refuse(context.Canceled)
	}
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

func (a *attempt) logFailure() {
	f, level := a.failure, slog.LevelWarn
	if f.err == nil && f.verdict != backends.Faulty && f.fault != router.FaultBackend {
		level = slog.LevelDebug // Clients leave and send bad requests all day.
	}
	a.log.LogAttrs(a.ctx, level, "attempt failed", append(a.attrs(), slog.String("fault", f.fault.String()), slog.String("cause", f.cause.Error()))...)
}

func (a *attempt) attrs() []slog.Attr {
	l := a.lease
	return []slog.Attr{
		a.record.IDs(), slog.String("model", l.Model), slog.String("pool", l.Pool), slog.String("backend", l.Backend),
		slog.String("category", l.Category.String()), slog.String("reason", string(l.Reason)), slog.Int("attempt", l.Attempt),
	}
}
