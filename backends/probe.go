package backends

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/draftgate/draftgate/router"
)

const (
	probeEvery     = time.Second
	probeEveryDown = 250 * time.Millisecond // also the least time between two probes
	probeTimeout   = 5 * time.Second
	// probeMisses is how many probes in a row must fail, where the cause could
	// be mere load, before a backend is down.
	probeMisses = 3
	// describeEvery catches a restart that fell between two probes.
	describeEvery = 5 * time.Second
	maxProbeBody  = 8 << 20
)

// A prober is the state of one backend's probe loop.
type prober struct {
	*Backend
	misses    int
	described time.Time
	metered   time.Time
}

// watch probes the backend until ctx ends.
func (b *Backend) watch(ctx context.Context) {
	p := prober{Backend: b}
	p.probe(ctx)
	close(b.probed)
	for sleep(ctx, probeEveryDown, nil) {
		if b.isUp() && p.misses == 0 && !sleep(ctx, probeEvery-probeEveryDown, b.poke) {
			return
		}
		p.probe(ctx)
	}
}

// sleep waits for d or a signal on wake. It returns false if ctx ended first.
func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	select {
	case <-time.After(d):
	case <-wake:
	case <-ctx.Done():
		return false
	}
	return true
}

func (b *Backend) probeSoon() {
	select {
	case b.poke <- struct{}{}:
	default:
	}
}

func (p *prober) probe(ctx context.Context) {
	if p.switchable() {
		p.Refresh(ctx)
		return
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout+p.config.ConnectTimeout)
	defer cancel()
	err := p.examine(ctx)
	served := p.served.Swap(false)
	status := statusOf(err)
	switch {
	case errors.Is(err, ErrLocalLimit): // The backend wasn't asked, so nothing new is known.
	case err == nil:
		p.misses = 0
		p.readMeter(ctx)
		p.setState(p.meter.state())
	case status == http.StatusServiceUnavailable:
		p.setState(router.Loading, err.Error())
	case refusesKey(status):
		p.setState(router.Down, err.Error()+"; check the backend's api_key")
	case errors.Is(err, ErrUnreachable), !p.isUp():
		p.setState(router.Down, err.Error())
	case served:
		p.misses = 0 // A server that completes requests is busy, not down.
	default:
		if p.misses++; p.misses >= probeMisses {
			p.setState(router.Down, err.Error())
		}
	}
}

// readMeter keeps the load and the counters fresh. A server that shows no metrics is
// asked less often.
func (p *prober) readMeter(ctx context.Context) {
	how := p.facts.Load().metering
	if how == nil || p.meter.last().at.IsZero() && p.isUp() && time.Since(p.metered) < describeEvery {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, meterTimeout)
	defer cancel()
	p.metered = time.Now()
	p.measure(ctx, how, p.metered.Add(-meterFresh))
}

// examine checks the backend's health, and renews the facts if they are old.
func (p *prober) examine(ctx context.Context) error {
	was := p.facts.Load()
	if p.isUp() && p.misses == 0 && time.Since(p.described) < describeEvery {
		return p.get(ctx, was.healthPath, nil)
	}
	f, err := discover(ctx, p.get, p.config.Engine)
	if err != nil {
		return err
	}
	if f.partial && p.isUp() {
		f.slots, f.draftWidth, f.neverDrafts = was.slots, was.draftWidth, was.neverDrafts
		f.adaptive, f.reportsCache = was.adaptive, was.reportsCache
	}
	if f.mustLoad == nil && p.isUp() {
		f.mustLoad = was.mustLoad // A server that has slept will sleep again.
	}
	p.abilities.noteAdapters(f.adapters)
	p.facts.Store(f)
	p.described = time.Now()
	return nil
}

// A getter fetches a path of one server, and decodes its JSON into v unless v
// is nil. Any status but 200 is a *statusError.
type getter func(ctx context.Context, path string, v any) error

func (b *Backend) get(ctx context.Context, path string, v any) error {
	header := http.Header{"Accept": {"application/json"}, "User-Agent": {"draftgate"}}
	resp, dead, err := b.client.do(ctx, http.MethodGet, path, header, nil)
	if dead != nil {
		return b.explain(dead)
	}
	if err != nil {
		return probeFailure(ctx, path, err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxProbeBody))
	switch {
	case resp.StatusCode != http.StatusOK:
		return &statusError{path, resp.StatusCode}
	case err != nil:
		return probeFailure(ctx, path, err)
	case v != nil:
		// Servers differ in what they put on these paths. Whatever doesn't
		// decode stays unknown, and the server can serve all the same.
		_ = json.Unmarshal(body, v)
	}
	return nil
}

func probeFailure(ctx context.Context, path string, err error) error {
	if ctx.Err() != nil {
		return fmt.Errorf("GET %s got no answer in time", path)
	}
	return fmt.Errorf("GET %s: %w", path, err)
}

type statusError struct {
	path   string
	status int
}

func (e *statusError) Error() string {
	return fmt.Sprintf("GET %s answered %d %s", e.path, e.status, http.StatusText(e.status))
}

// statusOf returns the HTTP status behind err, or zero.
func statusOf(err error) int {
	if e, ok := errors.AsType[*statusError](err); ok {
		return e.status
	}
	return 0
}

func refusesKey(status int) bool {
	return status == http.StatusUnauthorized || status == http.StatusForbidden
}

// lacksPath reports whether err is a live server's way to say that it has no
// such route for us.
func lacksPath(err error) bool {
	status := statusOf(err)
	return status != 0 && status < 500 || status == http.StatusNotImplemented
}
