package backends

import (
	"context"
	"math"
	"net/http"
	"sync"
	"time"

	"github.com/draftgate/draftgate/internal/openai"
	"github.com/draftgate/draftgate/router"
)

const (
	metricsPath = "/metrics"
	// meterPatience is the longest that a request or a reply's end is held for the counters.
	meterPatience = time.Second
	// None is held once slowStreak readings in a row have taken over meterSlow. One
	// slow reading may be a hiccup, and shouldn't cost the next replies their counts.
	meterSlow  = 250 * time.Millisecond
	slowStreak = 3
	// meterFresh is how long a reading serves the replies that end after it, which
	// keeps a busy engine from being read once for each.
	meterFresh   = 250 * time.Millisecond
	meterTimeout = 2 * time.Second
)

// A metering says how to read an engine's Prometheus page.
type metering struct {
	names  map[string]metric
	worker string        // the label that tells its schedulers apart
	lag    time.Duration // for which its gauges may show requests that have ended
	// complete, if set, works out the draft counts that the counters leave out. It
	// reports false if it can't.
	complete func(change *figures, f *facts) bool
}

// A reading is what a meter knew at one time.
type reading struct {
	at     time.Time // zero if the server shows no metrics
	totals figures   // the counters' growth since we began to watch, and metricYield
	slow   bool      // the page takes too long to hold a reply for
	depth  int       // of its drafts; zero if it doesn't say
	asleep bool
}

// A meter follows a server's counters and its load.
type meter struct {
	turn chan struct{} // held while the page is read
	page metricsPage   // the last one; guarded by turn

	mu     sync.Mutex
	latest reading
	load   load
	// sent counts our requests that generate, and counted is how many of them are
	// known to be wholly in the latest reading.
	sent, counted int
	// ownCounts means that the last chat or completion had draft counts in its reply.
	ownCounts bool
	slowReads int // in a row
}

// state returns the state and the detail of a server whose health check passes. A
// sleeping vLLM passes it too, and takes requests, but holds them until it is woken.
func (m *meter) state() (router.State, string) {
	if m.last().asleep {
		return router.Down, "it is asleep, and gets no requests until it is woken with POST /wake_up"
	}
	return router.Up, ""
}

func (m *meter) last() reading {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.latest
}

// measure reads the server's metrics, unless another caller has begun to since.
func (b *Backend) measure(ctx context.Context, how *metering, since time.Time) {
	b.measureBeside(ctx, how, since, 0)
}

// measureFor reads the server's metrics for a request that holds a place on it but
// isn't generating: it is yet to be sent, or has just ended.
func (b *Backend) measureFor(ctx context.Context, how *metering) {
	ctx, cancel := context.WithTimeout(ctx, meterPatience)
	defer cancel()
	b.measureBeside(ctx, how, time.Now(), 1)
}

// measureBeside is measure while so many of our requests in flight are idle.
func (b *Backend) measureBeside(ctx context.Context, how *metering, since time.Time, idle int) {
	m := &b.meter
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }()
	case <-ctx.Done():
		return
	}
	if m.last().at.After(since) {
		return
	}
	m.mu.Lock()
	sent, quiet := m.sent, m.load.ours <= idle
	m.mu.Unlock()
	start := time.Now()
	page, err := b.fetchMetrics(ctx, how)

	m.mu.Lock()
	if m.slowReads++; time.Since(start) <= meterSlow {
		m.slowReads = 0
	}
	m.latest.slow = m.slowReads >= slowStreak
	switch {
	case err != nil && ctx.Err() != nil:
		// It is only slow, or the client has left.
	case len(page) == 0:
		m.latest.at, m.latest.asleep, m.load.others, m.load.queues = time.Time{}, false, 0, false
	default:
		if m.page != nil {
			for i, gained := range page.growth(m.page) {
				m.latest.totals[i] += gained
			}
		}
		m.page, m.latest.at = page, start
		m.latest.totals[metricYield] = page.meanYield()
		m.latest.depth, m.latest.asleep = page.depth(), page.asleep()
		if quiet {
			m.counted = sent
		}
		m.load.see(start, count(page.gauge(metricRunning, how.worker)), count(page.gauge(metricWaiting, how.worker)), how.lag)
	}
	m.mu.Unlock()
	b.publish()
}

func (p metricsPage) meanYield() float64 {
	var sum, n float64
	for _, f := range p {
		if f[metricYield] > 0 {
			sum, n = sum+f[metricYield], n+1
		}
	}
	return sum / max(n, 1)
}

func count(v float64) int { return int(math.Round(min(max(v, 0), 1<<24))) }

func (b *Backend) fetchMetrics(ctx context.Context, how *metering) (metricsPage, error) {
	header := http.Header{"Accept": {"text/plain"}, "User-Agent": {"draftgate"}}
	resp, _, err := b.client.do(ctx, http.MethodGet, metricsPath, header, nil)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, &statusError{metricsPath, resp.StatusCode}
	}
	return readMetrics(resp.Body, how.names)
}

// readingBefore returns the reading from which a request that is about to be sent
// has its drafts counted. The latest may lack the end of an earlier reply, whose
// drafts would then pass for this one's. It is renewed if that can make the counts
// exact, unless the reply is likely to bring its own.
func (b *Backend) readingBefore(ctx context.Context, how *metering, mayHaveOwn bool) reading {
	m := &b.meter
	m.mu.Lock()
	usable := !m.latest.at.IsZero() && !m.latest.slow
	renew := usable && m.counted < m.sent && m.load.ours <= 1 && (!mayHaveOwn || !m.ownCounts)
	m.mu.Unlock()
	if renew {
		b.measureFor(ctx, how)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sent++
	return m.latest
}

func (m *meter) noteOwnCounts(had bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ownCounts = had
}

// draftsSince returns a reply's share of what the server has drafted since a
// reading. That is exact for a request that ran alone. Beside others, it is the
// average of them all.
func (b *Backend) draftsSince(ctx context.Context, before reading, tokens int) openai.Drafts {
	f, now := b.facts.Load(), b.meter.last()
	if f.metering == nil || before.at.IsZero() || tokens == 0 {
		return openai.Drafts{}
	}
	covered := now.totals[metricTokens]-before.totals[metricTokens] >= float64(tokens)
	if !now.slow && (!covered || time.Since(now.at) > meterFresh) {
		b.measureFor(ctx, f.metering)
		now = b.meter.last()
	}
	change := now.totals
	for m := range counterCount {
		change[m] -= before.totals[m]
	}
	// A few tokens say too little to stand for the whole reply.
	if change[metricTokens] < float64(tokens)/4 || f.metering.complete != nil && !f.metering.complete(&change, f) {
		return openai.Drafts{}
	}
	share := float64(tokens) / change[metricTokens]
	return openai.Drafts{
		Known:    true,
		Drafted:  count(change[metricDrafted] * share),
		Accepted: count(change[metricAccepted] * share),
		Steps:    count(change[metricSteps] * share),
		Depth:    now.depth,
		Varying:  depthVaried(change[metricSteps], change[metricDrafted], now.depth),
	}
}
