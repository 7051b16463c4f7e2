package state

import (
	"context"
	"crypto/rand"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/draftgate/draftgate/internal/keys"
	"github.com/draftgate/draftgate/router"
)

const (
	heartbeat = 500 * time.Millisecond
	// silentFor is how long a replica may go unheard before its load is forgotten.
	silentFor = 3 * time.Second
	// reconnectAfter is the pause between one session and the next.
	reconnectAfter = 500 * time.Millisecond
	// patience is the longest that Redis can hold up a start or a shutdown.
	patience = time.Second
)

// A Replica shares a gateway's state with the others on the same Redis. Each
// holds the whole state itself, and Redis carries only the news, so losing Redis
// loses nothing but the news.
type Replica struct {
	id         string
	redis      Redis
	dispatcher Dispatcher
	keys       *keys.Ring
	log        *slog.Logger
	drains     drains

	ordered chan struct{} // an operator's order is yet to be published
	asked   chan struct{} // another replica needs catching up
	joined  chan struct{} // the start need wait no longer
	stop    context.CancelFunc
	done    chan struct{}
	warned  sync.Map // warnings that were given

	notice     atomic.Pointer[Notice] // nil until one is posted
	contends   atomic.Bool
	leadsUntil atomic.Pointer[time.Time] // nil without the lease

	mu        sync.Mutex           // taken before the dispatcher's
	peers     map[string]time.Time // when each was last heard
	notices   map[string]Notice    // the latest of each
	connected bool
	lost      string // why there is no connection
	unstored  string // why the record wasn't stored
}

// Join starts sharing, until Close. It waits a moment to hear from the others,
// so that the first requests go where there is room.
func Join(ctx context.Context, config Redis, d Dispatcher, ring *keys.Ring, log *slog.Logger) *Replica {
	r := newReplica(config, d, ring, log)
	var running context.Context
	running, r.stop = context.WithCancel(context.WithoutCancel(ctx))
	go r.run(running)
	select {
	case <-r.joined:
	case <-ctx.Done():
	case <-time.After(patience):
	}
	return r
}

func newReplica(config Redis, d Dispatcher, ring *keys.Ring, log *slog.Logger) *Replica {
	return &Replica{
		id: rand.Text()[:12], redis: config, dispatcher: d, keys: ring, log: log.With("redis", config.address()),
		notices: map[string]Notice{},
		drains:  drains{}, peers: map[string]time.Time{}, done: make(chan struct{}),
		ordered: make(chan struct{}, 1), asked: make(chan struct{}, 1), joined: make(chan struct{}, 1),
	}
}

func (r *Replica) run(ctx context.Context) {
	defer close(r.done)
	for {
		err := r.session(ctx)
		if ctx.Err() != nil {
			return
		}
		r.noteLost(err)
		signal(r.joined)
		select {
		case <-ctx.Done():
			return
		case <-time.After(reconnectAfter):
		}
	}
}

func (r *Replica) noteConnected() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lost == "" {
		r.log.Info("sharing state", "replica", r.id)
	} else {
		r.log.Info("sharing resumed", "replica", r.id)
	}
	r.connected, r.lost = true, ""
}

func (r *Replica) noteLost(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	why := r.redis.describe(err)
	if r.lost == "" {
		r.log.Warn("sharing stopped; serving from local state until Redis answers", "error", why)
	}
	r.connected, r.lost = false, why
	for id := range r.peers {
		r.forget(id)
	}
}

func (r *Replica) warnOnce(text string, err error) {
	if _, given := r.warned.LoadOrStore(text, true); !given {
		r.log.Warn(text, "error", r.redis.describe(err))
	}
}

// Drain drains or restores a backend here at once, and on the other replicas as
// soon as they can be told.
func (r *Replica) Drain(backend string, drained bool) (err error) {
	r.dispatcher.Do(func(now time.Time, rt *router.Router) (grants []router.Grant) {
		grants, err = r.drains.give(now, rt, backend, drained)
		return grants
	})
	signal(r.ordered)
	return err
}

// Report fills in Redis's part of a Status.
func (r *Replica) Report(s *Status) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s.Redis, s.Connected, s.Replicas, s.RedisError = r.redis.address(), r.connected, len(r.peers)+1, r.lost
	if r.connected {
		s.RedisError = r.unstored
	}
}

// Close says goodbye, so that the others needn't wait to miss this replica.
func (r *Replica) Close() {
	r.stop()
	select {
	case <-r.done:
	case <-time.After(patience): // The session ends by itself, when its exchange times out.
	}
}

// signal leaves a signal in a channel with room for one.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
