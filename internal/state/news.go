package state

import (
	"errors"
	"time"

	"github.com/draftgate/draftgate/router"
)

// An extent is how much a message says. Each includes those before it.
type extent int

const (
	justNews extent = iota
	withDrains
	everything
)

// compose collects what has happened here since the last message.
func (r *Replica) compose(e extent) *message {
	m := &message{Version: version, Replica: r.id, Spent: r.keys.Spent()}
	if n := r.notice.Load(); n != nil {
		m.Notice = *n
	}
	if e == everything {
		m.Levels = r.keys.Levels(time.Now())
	}
	r.dispatcher.Do(func(now time.Time, rt *router.Router) (grants []router.Grant) {
		if e >= withDrains {
			m.Drains, grants = r.drains.current(now, rt)
		}
		if e == everything {
			m.Learned = new(rt.Snapshot())
		}
		m.News = rt.Bulletin(now)
		select {
		case <-r.dispatcher.News(): // This message answers it.
		default:
		}
		return grants
	})
	return m
}

// hear takes in a message from the channel.
func (r *Replica) hear(data []byte) {
	var m message
	if err := decode(data, &m); errors.Is(err, errNewer) {
		r.warnOnce("ignoring a newer replica's messages; upgrade this one", err)
		return
	} else if err != nil {
		r.warnOnce("ignoring messages that can't be read; give state.redis a prefix of its own", err)
		return
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	_, known := r.peers[m.Replica]
	r.peers[m.Replica], r.notices[m.Replica] = time.Now(), m.Notice
	r.dispatcher.Do(func(now time.Time, rt *router.Router) []router.Grant {
		// Drains come first, so that no slot which the news frees is taken on one.
		grants := r.drains.follow(now, rt, m.Drains)
		grants = append(grants, rt.Hear(now, m.Replica, m.News)...)
		if m.Learned != nil {
			rt.Restore(now, *m.Learned)
		}
		return grants
	})
	r.keys.Hear(time.Now(), m.Spent)
	r.keys.Adopt(time.Now(), m.Levels)

	switch {
	case m.Goodbye:
		r.log.Info("a replica left", "replica", m.Replica)
		r.forget(m.Replica)
	case !known:
		r.log.Info("a replica joined", "replica", m.Replica)
		signal(r.asked)
	case m.Hello:
		signal(r.asked)
	}
	if m.Learned != nil {
		signal(r.joined)
	}
}

// forgetSilent frees the slots of the replicas that seem to have died.
func (r *Replica) forgetSilent() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, heard := range r.peers {
		if time.Since(heard) > silentFor {
			r.log.Warn("a replica fell silent; its slots are free again", "replica", id)
			r.forget(id)
		}
	}
}

// doubtLoad frees the others' slots until they are next heard. While Redis
// stalls, the news that a slot is free can't arrive.
func (r *Replica) doubtLoad() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for id := range r.peers {
		r.clearLoad(id)
	}
}

func (r *Replica) forget(id string) {
	delete(r.peers, id)
	delete(r.notices, id)
	r.clearLoad(id)
}

func (r *Replica) clearLoad(id string) {
	r.dispatcher.Do(func(now time.Time, rt *router.Router) []router.Grant { return rt.Hear(now, id, router.Bulletin{}) })
}
