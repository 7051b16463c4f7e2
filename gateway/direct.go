package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"time"

	"github.com/draftgate/draftgate/backends"
	"github.com/draftgate/draftgate/internal/openai"
	"github.com/draftgate/draftgate/telemetry"
)

// Some requests leave the model alone, and engines answer them while every slot
// is busy. They go straight to a backend that is up: no queue, no lease, and no say in
// a breaker, since their success shows nothing of whether it can generate.

// These errors say that a backend wasn't there to be asked.
var (
	errOutOfService = unavailable("the backend was taken out of service")
	errUnreachable  = unavailable("the backend is unreachable")
)

// keyName is empty if no keys are configured.
func (x *exchange) keyName() string {
	if x.bill.key == nil {
		return ""
	}
	return x.bill.key.Name
}

// A directReply is a backend's answer, read under timeouts.idle. Its holder
// closes it.
type directReply struct {
	*http.Response
	exchange *exchange
	upstream context.Context
	watchdog watchdog
}

// askDirect sends a request outside the router. An error is fit for the client.
func (x *exchange) askDirect(ctx context.Context, b *backends.Backend, method, path string, header http.Header, body []byte) (*directReply, error) {
	if b == nil {
		return nil, errOutOfService
	}
	r := &directReply{exchange: x}
	r.upstream, r.watchdog.cancel = context.WithCancelCause(ctx)
	r.watchdog.expect(time.Now(), x.config.Timeouts.Idle)
	var err error
	if r.Response, err = b.Do(r.upstream, method, path, header, body); err != nil { //nolint:bodyclose // By close.
		defer r.watchdog.stop()
		return nil, r.broke(err)
	}
	if e := misconfigured(r.StatusCode); e != nil {
		r.close()
		return nil, e
	}
	return r, nil
}

// misconfigured is the error for a status that, relayed, would tell the client
// to mend its own key or URL.
func misconfigured(status int) *openai.Error {
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return badGateway("backend_auth", fmt.Sprintf("the backend refused the gateway's credentials with %d; check its api_key in the gateway's config", status))
	case status/100 == 1 || status/100 == 3:
		return badGateway("backend_redirect", fmt.Sprintf("the backend answered %d, and redirects are not followed; check its url in the gateway's config", status))
	}
	return nil
}

func (r *directReply) Read(p []byte) (int, error) {
	r.watchdog.expect(time.Now(), r.exchange.config.Timeouts.Idle)
	defer r.watchdog.pause()
	n, err := r.Body.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = r.broke(err)
	}
	return n, err
}

func (r *directReply) close() {
	_ = r.Body.Close()
	r.watchdog.stop()
}

// broke gives the client's form of an error from the connection.
func (r *directReply) broke(err error) error {
	x := r.exchange
	switch cause := context.Cause(r.upstream); {
	case errors.Is(cause, errSilent):
		return timedOut("the backend sent nothing", "idle", x.config.Timeouts.Idle)
	case cause != nil:
		return cause
	}
	x.log.LogAttrs(x.ctx, slog.LevelWarn, "request to a backend failed", x.record.IDs(), slog.String("cause", err.Error()))
	switch {
	case errors.Is(err, backends.ErrLocalLimit):
		return unavailable(backends.ErrLocalLimit.Error())
	case errors.Is(err, backends.ErrUnreachable):
		return errUnreachable
	}
	return badGateway("backend_failed", brokeOff)
}

// relay passes the reply on as it comes.
func (r *directReply) relay() {
	x := r.exchange
	x.outcome = outcomeOfStatus(r.StatusCode)
	copyReplyHeader(x.client.Header(), r.Header)
	if isEventStream(r.Header) {
		unbuffered(x.client.Header())
	}
	x.client.WriteHeader(r.StatusCode)
	for buf := make([]byte, 32<<10); ; {
		n, err := r.Read(buf)
		if n > 0 && x.client.writeNow(time.Now(), buf[:n]) != nil {
			err = context.Canceled
		}
		switch {
		case errors.Is(err, io.EOF):
			return
		case err != nil:
			x.outcome = outcomeOf(err)
			panic(http.ErrAbortHandler) // Or the reply would pass for whole.
		}
	}
}

func outcomeOfStatus(status int) telemetry.Outcome {
	switch {
	case status < http.StatusBadRequest:
		return telemetry.OK
	case status < http.StatusInternalServerError:
		return telemetry.BadRequest
	}
	return telemetry.BackendError
}
