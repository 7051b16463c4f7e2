package gateway

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/draftgate/draftgate/backends"
	"github.com/draftgate/draftgate/internal/history"
	"github.com/draftgate/draftgate/internal/openai"
	"github.com/draftgate/draftgate/router"
	"github.com/draftgate/draftgate/telemetry"
)

// An exchange is one client request, from its arrival to the end of its reply,
// over as many attempts as that takes.
type exchange struct {
	*Gateway
	config   *Config         // as it was on arrival
	ctx      context.Context // ends when the client leaves, or at the total deadline
	header   http.Header     // the client's
	client   clientWriter
	remote   string // the client's address and port
	endpoint openai.Endpoint
	arrived  time.Time
	bill     bill
	record   telemetry.Request
	outcome  telemetry.Outcome // set with the client's answer
	entry    history.Record
	waited   time.Duration // in the queue, over all attempts

	// request holds the body. It is nil once the reply has begun, so that a long
	// stream doesn't keep a long prompt in memory, unless it may be resumed.
	request *openai.Request
	held    int64 // its bytes, as counted in Gateway.bodyBytes

	asked   string // the client's name for the model
	model   string // the configured name
	stream  bool
	choices int

	keepalive time.Duration // zero unless the reply is a stream that gets keepalives
	resume    *resumption   // nil until a chat stream begins with resume on

	// routing is kept to submit the request anew, after an attempt that was stale.
	routing router.Request
	stale   int // such attempts so far

	// These are kept for Gateway.storedTurns.
	turn         storedTurn
	conversation uint64 // zero unless the request names a stored one

	demand   demand
	refusals []refusedBy
}

// A heldReply is a backend's whole answer, not yet sent to the client.
type heldReply struct {
	status int
	header http.Header
	body   []byte
}

// newExchange begins an exchange. Its caller calls end once the client has its answer.
func (g *Gateway) newExchange(w http.ResponseWriter, r *http.Request, endpoint openai.Endpoint) (x *exchange, end context.CancelFunc) {
	config := g.config.Load()
	x = &exchange{Gateway: g, config: config, ctx: r.Context(), header: r.Header, remote: r.RemoteAddr, endpoint: endpoint, arrived: time.Now()}
	x.client = newClientWriter(w, config.Timeouts, x.arrived)
	x.record.ID, end = w.Header().Get(headerRequestID), func() {}
	if total := config.Timeouts.Total; total > 0 {
		x.ctx, end = context.WithTimeoutCause(x.ctx, total, timedOut("the request did not finish", "total", total))
	}
	return x, end
}

// handle answers a request that takes no slot. The history leaves those out, so that its
// counts are of the work that the models did.
func (g *Gateway) handle(w http.ResponseWriter, r *http.Request, endpoint openai.Endpoint, route string, answer func(*exchange) error) {
	x, end := g.newExchange(w, r, endpoint)
	defer end()
	x.conduct(w, r, route, answer)
}

// conduct calls answer once the request's key is known. An error from answer is sent to
// the client.
func (x *exchange) conduct(w http.ResponseWriter, r *http.Request, route string, answer func(*exchange) error) {
	x.record = x.telemetry.Begin(r.Header, telemetry.Call{ID: x.record.ID, Method: r.Method, Route: route, Arrived: x.arrived})
	defer x.endRecord()
	defer x.bill.settle()
	defer x.dropBody()

	var err error
	if x.bill.key, err = x.authenticate(w, r); err == nil {
		x.record.Key = x.keyName()
		err = answer(x)
	}
	if err != nil {
		x.refuse(err)
	}
	x.client.extend(time.Now()) // net/http has yet to write the end of the body.
}

// serve answers a request that takes a slot.
func (g *Gateway) serve(w http.ResponseWriter, r *http.Request, endpoint openai.Endpoint) {
	x, end := g.newExchange(w, r, endpoint)
	defer end()
	defer x.endEntry()
	x.conduct(w, r, endpoint.Path(), func(x *exchange) error {
		claim, err := x.admit(r)
		if err == nil {
			x.run(claim)
		}
		return err
	})
}

// admit reads the request and hands it to the router.
func (x *exchange) admit(r *http.Request) (claim, error) {
	if err := x.readRequest(r); err != nil {
		return claim{}, err
	}
	req, asked, err := describe(x.config.Plan, x.header, x.request)
	if err != nil {
		return claim{}, err
	}
	x.asked, x.model, x.stream, x.choices = asked, req.Model, x.request.Stream, x.request.Choices
	if x.stream && x.endpoint.Generates() {
		x.keepalive = x.config.Timeouts.Keepalive
	}
	x.record.Model, x.record.Stream, x.record.MaxTokens = x.model, x.stream, req.MaxOutput
	setKey(&req, x.bill.key)
	x.entry.Experiment = x.joinExperiment(x.config.Plan, x.arrived, &req)
	req.Session = sessionOf(req.Key, x.header, x.request)
	x.addStoredTurns(&req)
	x.bill.batch = x.request.BatchTokens > 0
	if err := x.bill.charge(time.Now(), x.client.Header(), req.Model, max(req.PromptTokens, x.request.BatchTokens)); err != nil {
		return claim{}, err
	}
	if err := x.findStored(&req); err != nil {
		return claim{}, err
	}
	x.enterRequest(&req)
	x.demand, x.routing = demandOf(x.config, x.request, asked, req.Model), req
	var c claim
	err = x.demand.place(x.config, &x.routing, func() error {
		x.explainInTrace(&x.routing)
		c = x.dispatcher.submit(&x.routing)
		return c.grant.Err
	})
	return c, err
}

// run makes attempts until one answers the client, or the router allows no more.
func (x *exchange) run(c claim) {
	var last *attempt
	for {
		lease, err := x.await(c)
		switch {
		case err == nil:
		case x.continuing() && x.ctx.Err() == nil:
			last.giveUp("no backend with the same weights would take it")
			return
		case last != nil && x.ctx.Err() == nil:
			// Why the last attempt failed says more than why there is no next.
			last.reportFailure()
			return
		default:
			x.refuse(err)
			return
		}
		last = &attempt{exchange: x, lease: lease}
		var again bool
		if c, again = last.run(); !again {
			return
		}
	}
}

// backend finds a lease's backend. A request that waited through a reload may
// be given one that it didn't know, or one that has just been removed.
func (x *exchange) backend(id string) *backends.Backend {
	if b := x.Gateway.config.Load().Backends.Get(id); b != nil {
		return b
	}
	return x.config.Backends.Get(id)
}

// clientName tells clients apart, by their keys or else by their addresses.
func (x *exchange) clientName() string {
	host, _, _ := net.SplitHostPort(x.remote)
	return cmp.Or(x.keyName(), host)
}

// bodyFor returns the request's body with the model named as b needs it.
func (x *exchange) bodyFor(b *backends.Backend) []byte {
	name, rename := b.ModelName(x.asked, x.model)
	if !rename {
		name = ""
	}
	return x.request.WithModel(name)
}

// refuse answers with an error, if the client still listens.
func (x *exchange) refuse(err error) {
	if e, ok := errors.AsType[*replyError](err); ok {
		x.outcome = outcomeOfStatus(e.status)
		x.send(e.heldReply)
		return
	}
	x.outcome = outcomeOf(err)
	x.sendError(err)
}

func (x *exchange) sendError(err error) {
	if errors.Is(err, context.Canceled) {
		panic(http.ErrAbortHandler) // To return would be to answer 200.
	}
	e := refusal(err)
	if errors.Is(err, router.ErrTooLong) {
		e.PromptTokens = x.routing.MinPromptTokens
		e = x.overflow(e)
	}
	x.log.LogAttrs(x.ctx, slog.LevelDebug, "request refused", x.record.IDs(), slog.Int("status", e.Status), slog.String("code", e.Code))
	if x.client.committed() {
		x.breakOff(e)
	}
	x.send(heldReply{e.Status, http.Header{"Content-Type": jsonValue}, e.Body(x.endpoint)})
}

// breakOff ends a stream whose status has been sent, and does not return. The
// SDKs take a stream that just stops for a finished one. So it says that it
// broke, and then leaves the HTTP body without its proper end too.
func (x *exchange) breakOff(e *openai.Error) {
	_ = x.client.writeNow(time.Now(), e.Event(x.endpoint))
	panic(http.ErrAbortHandler)
}

// send writes a whole reply.
func (x *exchange) send(reply heldReply) {
	h := x.client.Header()
	copyReplyHeader(h, reply.header)
	h["Content-Length"] = []string{strconv.Itoa(len(reply.body))}
	busy := reply.status == http.StatusTooManyRequests || reply.status == http.StatusServiceUnavailable
	if busy && h.Get(headerRetryAfter) == "" {
		h.Set(headerRetryAfter, wholeSeconds(x.dispatcher.retryAfter(x.model)))
	}
	x.client.WriteHeader(reply.status)
	_ = x.client.write(time.Now(), reply.body) // There is no one left to tell.
}
