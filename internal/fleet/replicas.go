package fleet

import (
	"crypto/rand"
	"maps"
	"slices"
	"time"

	"github.com/draftgate/draftgate/internal/state"
)

// Replicas share servers, so one of them holds a lease on changing those. It announces
// each drain, and waits until all the others have drained that backend too.

const followEvery = 25 * time.Millisecond

// Replicas are the other gateways of the same fleet; see state.Replica.
type Replicas interface {
	Contend(wanted bool)
	Leads() bool
	Post(state.Notice)
	Notices() map[string]state.Notice
}

// alone stands in for Replicas where there is no Redis.
type alone struct{}

func (alone) Contend(bool)                     {}
func (alone) Leads() bool                      { return true }
func (alone) Post(state.Notice)                {}
func (alone) Notices() map[string]state.Notice { return nil }

// A notice is what this replica tells the others.
type notice struct {
	drains  map[string]string // the name of each of its own, by backend
	drained []string          // the names of the others' that it has done
}

// A peerHold keeps requests from an instance while another replica changes its server.
type peerHold struct {
	since, ended time.Time // ended is zero while the change goes on
}

// holds reports whether the hold is in force. It outlasts the change until the server has
// been asked what it runs now.
func (h peerHold) holds(s *server) bool {
	return !h.since.IsZero() && (h.ended.IsZero() || !s.seen.began.After(h.ended))
}

func (f *Fleet) post() {
	drains := map[string]string{}
	for backend, name := range f.notice.drains {
		drains[name] = backend
	}
	f.replicas.Post(state.NewNotice(drains, f.notice.drained))
}

// announce asks the other replicas to drain for a change, until end is called.
func (f *Fleet) announce(c *change) (end func()) {
	if c.leaving == nil || c.leaving[0].server.kind == spawned || c.leaving[0].onRequest() {
		return func() {}
	}
	if f.notice.drains == nil {
		f.notice.drains = map[string]string{}
	}
	for _, in := range c.leaving {
		f.notice.drains[in.backend.ID] = rand.Text()[:12]
	}
	f.post()
	return func() {
		for _, in := range c.leaving {
			delete(f.notice.drains, in.backend.ID)
		}
		f.post()
	}
}

func (f *Fleet) drainedByReplicas(in *instance) bool {
	name, announced := f.notice.drains[in.backend.ID]
	for _, n := range f.replicas.Notices() {
		if announced && !slices.Contains(n.Drained, name) {
			return false
		}
	}
	return true
}

// followReplicas drains for other replicas' changes and tells them when it has, in every
// mode. A hold ends with its change, or when the replica behind it falls silent.
func (f *Fleet) followReplicas() {
	var before map[string]string
	for pause(f.ctx, followEvery) {
		drains := map[string]string{}
		for _, n := range f.replicas.Notices() {
			maps.Copy(drains, n.Drains())
		}
		if len(drains)+len(before) > 0 {
			f.drainForReplicas(drains)
		}
		before = drains
	}
}

// drainForReplicas takes the backend of each drain, by the drain's name.
func (f *Fleet) drainForReplicas(drains map[string]string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	asked := slices.Collect(maps.Values(drains))
	for _, in := range f.instances {
		switch hold, active := &in.peerHold, !in.peerHold.since.IsZero() && in.peerHold.ended.IsZero(); {
		case slices.Contains(asked, in.backend.ID) && !active:
			*hold = peerHold{since: time.Now()}
			f.log.Info("draining for another replica's switch", "backend", in.backend.ID)
		case !slices.Contains(asked, in.backend.ID) && active:
			hold.ended = time.Now()
			signal(in.server.poke)
		}
	}
	f.sync()
	var drained []string
	for _, name := range slices.Sorted(maps.Keys(drains)) {
		if f.demandFor(drains[name]).Own == 0 {
			drained = append(drained, name)
		}
	}
	if !slices.Equal(drained, f.notice.drained) {
		f.notice.drained = drained
		f.post()
	}
}
