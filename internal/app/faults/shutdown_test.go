package faults

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/draftgate/draftgate/internal/app"
	"github.com/draftgate/draftgate/internal/config"
)

func TestBalancersSeeTheWithdrawal(t *testing.T) {
	t.Parallel()
	g := start(t, "timeouts: {unready: 1h}", fast(newMock(t, deep.serve)))
	go g.app.Withdraw(t.Context())
	eventually(t, "/readyz fails", func() bool { return g.get(g.url("/readyz")).status == http.StatusServiceUnavailable })
	eventually(t, "it says so", func() bool { return strings.Contains(g.log.String(), "failing /readyz") })
	g.client.CloseIdleConnections()
	g.must(g.fresh())
}

func TestCancelledShutdownOwnsUpToWhatItCut(t *testing.T) {
	t.Parallel()
	a := newMock(t, holding(nil))
	g := start(t, "", fast(a))
	pending := g.background(t.Context(), g.fresh(streamed))
	eventually(t, "it runs", func() bool { return hits(a) == 1 })
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := g.app.Shutdown(ctx); !errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), "cut 1 request") {
		t.Errorf("got %v", err)
	}
	want(t, "the stream succeeds", (<-pending).ok(), false)
}

// It runs alone, so that no other test takes the port.
func TestFailedStartFreesItsPort(t *testing.T) {
	settings, err := config.Parse("draftgate.yaml", []byte(configText("", fast(newMock(t, deep.serve)))))
	noError(t, err)
	free, err := net.Listen("tcp", "127.0.0.1:0")
	noError(t, err)
	noError(t, free.Close())
	settings.Listen, settings.Admin.Listen = free.Addr().String(), free.Addr().String()
	if _, err := app.Start(t.Context(), settings, app.Options{}); err == nil || !strings.Contains(err.Error(), "--admin-listen") {
		t.Fatalf("got %v, want an error about the admin port", err)
	}
	again, err := net.Listen("tcp", settings.Listen)
	noError(t, err)
	noError(t, again.Close())
}
