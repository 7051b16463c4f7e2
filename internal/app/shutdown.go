package app

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize/english"
)

// Withdraw fails /readyz and goes on serving for timeouts.unready, or until ctx
// ends. Called before Shutdown, it lets load balancers turn away from the port
// before it closes.
func (a *App) Withdraw(ctx context.Context) {
	delay := a.settings.Load().Timeouts.Unready
	if delay == 0 {
		return
	}
	a.gateway.BeginShutdown()
	// A balancer of connections can move a client only when it connects again.
	a.client.withdraw()
	a.log.Info("failing /readyz, so that load balancers look elsewhere", "for", delay)
	select {
	case <-time.After(delay):
	case <-ctx.Done():
	}
}

// errDrainLimit tells the end of timeouts.drain from that of the caller's context.
var errDrainLimit = errors.New("timeouts.drain has passed")

// Shutdown takes no new requests, and lets running and queued ones finish until
// timeouts.drain passes or ctx ends. It reports an error if it had to cut any,
// unless a timeouts.drain of zero asked for that.
func (a *App) Shutdown(ctx context.Context) error {
	a.gateway.BeginShutdown()
	a.stopReloads()
	a.fleet.Retire()
	drain := a.settings.Load().Timeouts.Drain
	a.log.Info("draining", "requests", a.client.running.Load(), "timeout", drain)
	ctx, cancel := context.WithTimeoutCause(ctx, drain, errDrainLimit)
	defer cancel()
	// Its error would count a connection that never sent a request.
	_ = a.client.server.Shutdown(ctx)
	cut, cause := int(a.client.running.Load()), context.Cause(ctx)
	a.client.server.Close()
	// The admin port stays up to the end, so that the drain can be watched.
	a.admin.server.Close()
	a.autopilot.Stop()
	a.stopTimeline()
	a.stopLiveReport()
	// Until now, other replicas' switches had to hear of this one's requests.
	a.stopState()
	a.release()

	a.log.Info("stopped", "requests_cut", cut)
	switch requests := english.Plural(cut, "request", ""); {
	case cut == 0 || drain == 0:
		return nil
	case errors.Is(cause, errDrainLimit):
		return fmt.Errorf("cut %s that still ran after timeouts.drain, %s", requests, drain)
	default:
		return fmt.Errorf("cut %s that still ran: %w", requests, cause)
	}
}

// release frees what Start acquires before it serves, as far as it got.
func (a *App) release() {
	for _, p := range []*port{a.client, a.admin} {
		if p != nil {
			p.listener.Close()
		}
	}
	// Stopping the models may take long, and must not cost the last records.
	a.stopHistory()
	if a.fleet != nil {
		a.fleet.Close()
		a.dispatcher.Close()
	}
	a.stopTelemetry()
}
