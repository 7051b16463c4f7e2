//go:build linux

package chaos

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// Things that the gateway must have been driven to.
const (
	continuation = "a stream was continued"
	keptAlive    = "a stream had a keepalive comment"
	queued       = "requests waited in the queue"
	sharedLoad   = "a replica saw the other's load"
)

// examples is how many failures of each kind are shown.
const examples = 5

// A tally is what clients and backends have seen.
type tally struct {
	mu       sync.Mutex
	verdicts map[verdict]int
	seen     map[any]int // faults, habits, upheavals and the like
	errors   map[string]int
	failures []string
	stalled  map[string]chan struct{}
}

func newTally() *tally {
	return &tally{verdicts: map[verdict]int{}, seen: map[any]int{}, errors: map[string]int{}, stalled: map[string]chan struct{}{}}
}

func (t *tally) saw(what any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.seen[what]++
}

func (t *tally) times(what any) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	if v, ok := what.(verdict); ok {
		return t.verdicts[v]
	}
	return t.seen[what]
}

func (t *tally) fail(v verdict, format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.verdicts[v]++; t.verdicts[v] <= examples {
		t.failures = append(t.failures, string(v)+": "+fmt.Sprintf(format, args...))
	}
}

func (t *tally) failed() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.failures)
}

func (t *tally) record(s script, got received) {
	v, detail := judge(s, got)
	if !slices.Contains(fairEnds, v) {
		t.fail(v, "%s\n%+v\nstatus %d, and the body ends %q", detail, s, got.status, got.body[max(0, len(got.body)-500):])
		return
	}
	t.saw(s.habit)
	if bytes.Contains(got.body, []byte(": keepalive")) {
		t.saw(keptAlive)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.verdicts[v]++
	if detail != "" {
		t.errors[detail]++
	}
}

// await returns a channel that closes when a backend has let go of a request.
func (t *tally) await(nonce string) <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stalled[nonce] = make(chan struct{})
	return t.stalled[nonce]
}

func (t *tally) release(nonce string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if released, ok := t.stalled[nonce]; ok {
		close(released)
		delete(t.stalled, nonce)
	}
}

func (t *tally) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	seen := map[string]int{}
	for what, n := range t.seen {
		switch what.(type) {
		case fault:
			seen[fmt.Sprint("a backend ", what)] = n
		case habit:
			seen[fmt.Sprint("a client ", what)] = n
		default:
			seen[fmt.Sprint(what)] = n
		}
	}
	return table("How requests ended", t.verdicts) + table("Their errors", t.errors) + table("What happened", seen)
}

func table[K ~string](title string, counts map[K]int) string {
	var b strings.Builder
	fmt.Fprintf(&b, "\n%s:", title)
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(&b, "\n%8d  %s", counts[name], name)
	}
	return b.String()
}
