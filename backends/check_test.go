package backends

import (
	"log/slog"
	"net/url"
	"testing"
	"time"
)

func TestWhatStandsStillOnAMeteredEngineExcusesACheckOnlyForAWhile(t *testing.T) {
	longAgo := time.Now().Add(-time.Hour)
	for name, stall := range map[string]func(*Backend){
		"a frozen queue": func(b *Backend) { b.meter.load.queues = true },
		"an overdue unstreamed request": func(b *Backend) {
			b.evidence.flights[&flight{admitted: longAgo, call: &Call{Due: longAgo}}] = struct{}{}
		},
	} {
		b := newBackend(Config{URL: &url.URL{Scheme: "http", Host: "127.0.0.1:1"}}, nil, slog.New(slog.DiscardHandler))
		f := &facts{}
		f.metering = &vllmMetering
		b.facts.Store(f)
		stall(b)
		if !b.occupied(t.Context(), "m", time.Now()) || b.occupied(t.Context(), "m", time.Now().Add(-lastCheckPatience)) {
			t.Errorf("%s should excuse a check at first, and not after %s", name, lastCheckPatience)
		}
	}
}
