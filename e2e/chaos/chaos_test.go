//go:build linux

package chaos

import (
	"cmp"
	"context"
	"flag"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/draftgate/draftgate/e2e/harness"
)

var (
	full     = flag.Bool("full", false, "send 100,000 requests, to a gateway built without the race detector")
	requests = flag.Int64("requests", 0, "send at least this many requests (default 4,000, or 100,000 with -full)")
	seed     = flag.Uint64("seed", 1, "decides the requests, their faults and the order of upheavals")
	binary   = flag.String("binary", "", "run this draftgate, and build none")
)

const (
	clients = 64
	// calmRequests come after the storm, and must all succeed.
	calmRequests = 200
	// overtime bounds the requests that are added while a fault has yet to happen.
	overtime = 500_000
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestChaos(t *testing.T) {
	f := startFleet(t)
	defer func() {
		for _, failure := range f.tally.failed() {
			t.Error(failure)
		}
	}()
	var start []holdings
	for _, r := range f.replicas {
		start = append(start, f.resting(t, r))
	}

	sent, looks := f.weather(t)
	if n := f.tally.times(whole); n < sent*2/3 {
		t.Errorf("only %d of %d requests got a whole reply", n, sent)
	}
	f.reload(t, calm, nil)
	f.awaitRest(t)
	f.wantFullService(t)
	f.awaitRest(t)

	for i, r := range f.replicas {
		end := f.awaitReturn(t, r, start[i])
		t.Logf("replica %d: at the start %v; at the end %v", i, start[i], end)
		if len(looks[i]) < 3 {
			t.Fatalf("replica %d gave its metrics only %d times", i, len(looks[i]))
		}
		early, late := footprints(looks[i])
		t.Logf("replica %d: live heap %.1f -> %.1f MiB, resident %.0f -> %.0f MiB", i, early.heap, late.heap, early.resident, late.resident)
		if !flat(early, late, sent) {
			t.Errorf("the memory of replica %d is not flat", i)
		}
	}
	for i, r := range f.replicas {
		r.Signal(t, syscall.SIGTERM)
		if code := r.Wait(t); code != 0 {
			t.Errorf("replica %d exited with %d", i, code)
		}
		log := r.Log(t)
		for _, word := range []string{"panic", "NaN", promptWord, apiKey} {
			if at := strings.Index(log, word); at >= 0 {
				t.Errorf("the log of replica %d has %q: %.2000s", i, word, log[max(0, at-200):])
			}
		}
	}
}

// weather runs the load through the storm. It returns how many requests that
// took, and each replica's vitals on the way.
func (f *fleet) weather(t *testing.T) (sent int, looks [2][]vitals) {
	least := cmp.Or(*requests, 4000)
	if *full {
		least = cmp.Or(*requests, 100_000)
	}
	storm := newStorm(t, f)
	missing := slices.Concat(storm.names(), []any{
		readsSlowly, stopsReading, leavesBody, leavesEarly, leavesReply, continuation, keptAlive, queued, sharedLoad, cutOff,
	})
	for _, kind := range faults {
		missing = append(missing, kind)
	}
	f.reload(t, setup{hasty: true, policy: "adaptive", connect: 1}, nil)

	began := time.Now()
	ctx, cancel := context.WithCancel(t.Context())
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer cancel()
	var taken atomic.Int64
	var mayEnd atomic.Bool
	tasks.Go(func() {
		f.load(func() (script, bool) {
			for ctx.Err() == nil {
				if n := taken.Load(); n >= least && mayEnd.Load() || n >= least+overtime {
					cancel()
				} else if taken.CompareAndSwap(n, n+1) {
					return newScript(stormFrom + int(n)), true
				}
			}
			return script{}, false
		})
	})
	for i, r := range f.replicas {
		tasks.Go(func() { looks[i] = r.watch(ctx, t) })
	}

	for ctx.Err() == nil && len(f.tally.failed()) == 0 {
		storm.step()
		f.noteLoad(t)
		// A short run goes on until everything has happened, but not for ever.
		missing = slices.DeleteFunc(missing, func(what any) bool { return f.tally.times(what) > 0 })
		mayEnd.Store(len(missing) == 0 || time.Since(began) > 3*harness.Patience)
	}
	cancel()
	storm.stop()
	tasks.Wait()
	t.Logf("seed %d: %d requests in %v%v", *seed, taken.Load(), time.Since(began).Round(time.Second), f.tally)
	if len(f.tally.failed()) > 0 {
		t.FailNow()
	}
	if len(missing) > 0 {
		t.Errorf("these never happened: %q", missing)
	}
	return int(taken.Load()), looks
}

// noteLoad counts the signs of load that must later be gone.
func (f *fleet) noteLoad(t *testing.T) {
	for _, r := range f.replicas {
		s := r.mustStatus(t)
		if s.queued() > 0 {
			f.tally.saw(queued)
		}
		if slices.ContainsFunc(s.backends(), func(b backendStatus) bool { return b.OnOtherReplicas > 0 }) {
			f.tally.saw(sharedLoad)
		}
	}
}

// load has the clients play scripts until there are no more. Half use each replica.
func (f *fleet) load(next func() (script, bool)) {
	var group sync.WaitGroup
	for i := range clients {
		group.Go(func() {
			c := &client{addr: f.replicas[i%2].addr, tally: f.tally}
			defer c.hangUp()
			for s, ok := next(); ok; s, ok = next() {
				c.play(s)
			}
		})
	}
	group.Wait()
}

// wantFullService checks that the storm has left no mark that a client can see.
func (f *fleet) wantFullService(t *testing.T) {
	before := f.tally.times(whole)
	var taken atomic.Int64
	f.load(func() (script, bool) {
		n := int(taken.Add(1))
		return newScript(n), n <= calmRequests
	})
	if n := f.tally.times(whole) - before; n != calmRequests {
		t.Errorf("after the storm, %d of %d requests got a whole reply", n, calmRequests)
	}

	f.awaitRest(t)
	for i, r := range f.replicas {
		c := &client{addr: r.addr}
		s := newScript(largest)
		got, _ := c.exchange(s)
		c.hangUp()
		if v, detail := judge(s, got); v != whole {
			t.Errorf("replica %d may still count bytes against limits.waiting: a body of that size got %s (%s)", i, v, detail)
		}
	}
}
