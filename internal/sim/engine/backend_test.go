package engine

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/draftgate/draftgate/profiles"
)

const ms = time.Millisecond

// newBackend takes a preset, or "" for round figures: 1 ms a prompt token, and
// 10 ms a plain step plus 5 for each further request.
func newBackend(t testing.TB, preset string, config Config) *Backend {
	t.Helper()
	config.Hardware = Hardware{PrefillRate: 1000, Slots: 1, Steps: []Step{{0, 10, 5}, {1, 15, 5}, {2, 20, 5}}}
	if preset != "" {
		config.Hardware, _ = Preset(preset)
	}
	b, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func submit(t testing.TB, b *Backend, now time.Duration, r Request) {
	if err := b.Submit(now, r); err != nil {
		t.Fatal(err)
	}
}

func request(id uint64, prompt, output int) Request {
	return Request{ID: id, Seed: id, Prompt: []Span{{Key: id, Tokens: prompt}}, OutputTokens: output}
}

// drain runs the backend until it is idle, and returns its Done events.
func drain(b *Backend) []Event {
	var done []Event
	for next, busy := b.Next(); busy; next, busy = b.Next() {
		done = append(done, b.Advance(next)...)
	}
	return slices.DeleteFunc(done, func(e Event) bool { return e.Kind != Done })
}

func TestTimings(t *testing.T) {
	for name, test := range map[string]struct {
		depth, output int
		acceptance    float64
		want          Timings
	}{
		"no draft":      {0, 10, 1, Timings{0, 100, 100 * ms, 10, 90 * ms, 0, 0}},
		"all accepted":  {2, 10, 1, Timings{0, 100, 115 * ms, 10, 60 * ms, 6, 6}},
		"none accepted": {2, 10, 0, Timings{0, 100, 115 * ms, 10, 180 * ms, 15, 0}},
		"one token":     {2, 1, 1, Timings{0, 100, 115 * ms, 1, 0, 0, 0}},
		"two tokens":    {2, 2, 1, Timings{0, 100, 115 * ms, 2, 20 * ms, 0, 0}},
		"context fills": {0, 999, 1, Timings{0, 100, 100 * ms, 21, 200 * ms, 0, 0}},
	} {
		b := newBackend(t, "", Config{Depth: test.depth, Context: 121})
		r := request(1, 100, test.output)
		r.Acceptance = test.acceptance
		submit(t, b, 0, r)
		if diff := cmp.Diff(test.want, drain(b)[0].Timings); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestPromptTooLong(t *testing.T) {
	err := newBackend(t, "", Config{Context: 100}).Submit(0, request(1, 100, 1))
	if got, ok := errors.AsType[*ContextError](err); !ok || *got != (ContextError{100, 100}) {
		t.Errorf("got %v", err)
	}
}

func TestSharingTheDevice(t *testing.T) {
	// Request 1 arrives at 0 and request 2 at 125 ms; each reads 100 tokens and
	// takes 10 steps.
	for name, test := range map[string]struct {
		slots  int
		cancel uint64
		at     time.Duration
		want   []time.Duration
	}{
		"the second waits":         {slots: 1, want: []time.Duration{200 * ms, 400 * ms}},
		"prefill stalls the first": {slots: 2, want: []time.Duration{335 * ms, 365 * ms}},
		"cancel a waiter":          {1, 2, 150 * ms, []time.Duration{200 * ms}},
		"cancel a writer":          {1, 1, 155 * ms, []time.Duration{355 * ms}},
		"cancel a reader":          {2, 2, 140 * ms, []time.Duration{210 * ms}},
		"cancel one of two":        {2, 1, 240 * ms, []time.Duration{335 * ms}},
		"cancel too late":          {1, 1, 200 * ms, []time.Duration{200 * ms, 400 * ms}},
	} {
		b := newBackend(t, "", Config{Slots: test.slots})
		submit(t, b, 0, request(1, 100, 11))
		submit(t, b, 125*ms, request(2, 100, 11))
		if test.cancel != 0 {
			b.Cancel(test.at, test.cancel)
		}
		var got []time.Duration
		for _, event := range drain(b) {
			got = append(got, event.Time)
		}
		if running, waiting := b.Load(); !slices.Equal(got, test.want) || running+waiting != 0 {
			t.Errorf("%s: done at %v with %d left, want %v", name, got, running+waiting, test.want)
		}
	}
}

func TestAcceptanceIsDrawnByToken(t *testing.T) {
	for _, a := range []float64{0.1, 0.54, 0.95} {
		b := newBackend(t, "", Config{Depth: 3})
		r := request(1, 1, 100_000)
		r.Acceptance = a
		submit(t, b, 0, r)
		timings := drain(b)[0].Timings
		got := float64(timings.Accepted) / float64(timings.Drafted)
		if want := profiles.ReportedAcceptance(a, 3); math.Abs(got-want) > 0.01 {
			t.Errorf("at %v: reported %.3f, want %.3f", a, got, want)
		}
	}
}

// Virtual time skips steps and real time reports them. Both must be one model.
func TestProgressChangesNothing(t *testing.T) {
	run := func(seed uint64, reportEvery int) []Event {
		random := rand.New(rand.NewPCG(seed, 0))
		b := newBackend(t, "", Config{Depth: 2, Slots: 3, Seed: seed})
		var now time.Duration
		for id := range uint64(100) {
			now += time.Duration(random.Int64N(int64(time.Second)))
			r := request(id, 1+random.IntN(200), 1+random.IntN(80))
			r.Acceptance, r.ReportEvery = random.Float64(), reportEvery
			submit(t, b, now, r)
			if random.IntN(5) == 0 {
				b.Cancel(now, id-random.Uint64N(3))
			}
		}
		return drain(b)
	}
	for seed := range uint64(10) {
		want := run(seed, 0)
		for _, every := range []int{0, 1, 3} {
			if got := run(seed, every); len(got) < 50 || !slices.Equal(got, want) {
				t.Errorf("seed %d, every %d steps (-want +got):\n%s", seed, every, cmp.Diff(want, got))
			}
		}
	}
}

func TestCache(t *testing.T) {
	b := newBackend(t, "", Config{})
	var now time.Duration
	cached := func(prompt ...Span) int {
		submit(t, b, now, Request{Prompt: prompt, OutputTokens: 10})
		done := drain(b)[0]
		now = done.Time
		return done.Timings.CachedTokens
	}
	check := func(name string, got, want int) {
		t.Helper()
		if got != want {
			t.Errorf("%s: %d tokens cached, want %d", name, got, want)
		}
	}
	system := Span{Key: 1000, Tokens: 500}
	check("first turn", cached(system, Span{1, 20}), 0)
	check("the same again", cached(system, Span{1, 20}), 519)
	check("another conversation", cached(system, Span{2, 20}), 500)
	for turn := 1; turn <= 2*cachedConversations; turn++ {
		check("next turn", cached(system, Span{1, 20 + 30*turn}), 500+30*turn)
	}
	for key := range uint64(cachedConversations - 2) {
		cached(Span{100 + key, 20})
	}
	check("the oldest of 32", cached(system, Span{2, 50}), 530)
	cached(Span{200, 20})
	check("evicted, but for the system prompt", cached(system, Span{1, 5000}), 500)
}

// BenchmarkRun measures one backend through 6,000 requests of 250 tokens.
func BenchmarkRun(b *testing.B) {
	for _, preset := range []string{"strix-moe", "spark"} {
		b.Run(preset, func(b *testing.B) {
			for b.Loop() {
				backend := newBackend(b, preset, Config{Depth: 3})
				closedLoop(b, backend, backend.Config().Slots, 6000, 1000, Request{OutputTokens: 250, Acceptance: 0.8})
			}
		})
	}
}
