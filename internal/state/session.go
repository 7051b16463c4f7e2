package state

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// News goes out at once for a burst of messages, and then once in each gap, so
	// that the cost of sharing stops growing with the traffic.
	burst = 16
	gap   = 4 * time.Millisecond
	// settling is how long after a request's end its key is surely charged.
	settling = 20 * time.Millisecond
	// stall is how long a message may take before the others' load is doubted.
	stall = 250 * time.Millisecond
)

// A session is one unbroken connection. Any error ends it, and the next starts
// with a new client. So a restart, a failover and a moved slot are all one case,
// and no message is ever missed unnoticed.
type session struct {
	*Replica
	client redis.UniversalClient
}

// session shares until Redis fails or ctx ends.
func (r *Replica) session(ctx context.Context) error {
	s := session{r, r.redis.client()}
	defer s.client.Close()
	connecting, cancel := context.WithTimeout(ctx, 2*redisTimeout)
	defer cancel()
	// Subscribe hides the error of its dial, and Ping names it.
	if err := s.client.Ping(connecting).Err(); err != nil {
		return err
	}
	subscription := s.client.Subscribe(connecting, r.redis.channel())
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer subscription.Close()
	if _, err := subscription.ReceiveTimeout(connecting, redisTimeout); err != nil {
		return err
	}
	s.fetch(connecting)
	if err := s.greet(connecting); err != nil {
		return err
	}

	live, end := context.WithCancelCause(ctx)
	defer end(nil)
	tasks.Go(func() { end(s.listen(live, subscription)) })
	tasks.Go(func() { s.keepStored(live) })
	tasks.Go(func() { s.keepLease(live) })
	err := s.speak(live)
	if ctx.Err() != nil {
		s.leave(context.WithoutCancel(ctx))
	}
	return err
}

func (s session) greet(ctx context.Context) error {
	// What piled up without Redis is stale, and the hello holds the sum of it.
	s.compose(justNews)
	hello := s.compose(everything)
	hello.Hello = true
	listeners, err := s.publish(ctx, hello)
	if err != nil {
		return err
	}
	s.noteConnected()
	// A Cluster counts only one node's listeners, so there the start waits it out.
	if _, cluster := s.client.(*redis.ClusterClient); listeners <= 1 && !cluster {
		signal(s.joined)
	}
	return nil
}

func (s session) leave(ctx context.Context) {
	goodbye := s.compose(withDrains)
	goodbye.Goodbye = true
	if _, err := s.publish(ctx, goodbye); err == nil {
		s.store(ctx)
		if s.contends.Load() {
			_, _ = s.claim(ctx, 0) // Else it soon expires.
		}
	}
}

func (s session) listen(ctx context.Context, subscription *redis.PubSub) error {
	// Its own messages come back too, so silence means that the subscription is dead.
	own := fmt.Sprintf(`{"version":%d,"replica":%q,`, version, s.id)
	for {
		received, err := subscription.ReceiveTimeout(ctx, heartbeat+redisTimeout)
		if err != nil {
			return err
		}
		if m, ok := received.(*redis.Message); ok && !strings.HasPrefix(m.Payload, own) {
			s.hear([]byte(m.Payload))
		}
	}
}

func (s session) speak(ctx context.Context) error {
	beat, settled := time.NewTicker(heartbeat), time.NewTimer(settling)
	defer beat.Stop()
	defer settled.Stop()
	var due time.Time // of the next message
	for {
		var m *message
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-s.dispatcher.News():
			m = s.compose(justNews)
			settled.Reset(settling)
		case <-settled.C:
			if len(s.keys.Levels(time.Now())) == 0 {
				continue
			}
			m = s.compose(justNews)
		case <-s.ordered:
			m = s.compose(withDrains)
		case <-s.asked:
			m = s.compose(everything)
		case <-beat.C:
			s.forgetSilent()
			m = s.compose(withDrains)
		}
		// A shutdown must not drop news that has been taken from the router.
		if _, err := s.publish(context.WithoutCancel(ctx), m); err != nil {
			return err
		}
		if earliest := time.Now().Add(-burst * gap); due.Before(earliest) {
			due = earliest
		}
		due = due.Add(gap)
		time.Sleep(time.Until(due))
	}
}

func (s session) publish(ctx context.Context, m *message) (listeners int64, err error) {
	data, err := json.Marshal(m)
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, redisTimeout)
	defer cancel()
	defer time.AfterFunc(stall, s.doubtLoad).Stop()
	listeners, err = s.client.Publish(ctx, s.redis.channel(), data).Result()
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("no answer within %s", redisTimeout)
	}
	return listeners, err
}
