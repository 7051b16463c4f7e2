package autopilot

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/draftgate/draftgate/backends"
	"github.com/draftgate/draftgate/internal/plan"
	"github.com/draftgate/draftgate/internal/state"
)

const (
	drainLimit = 10 * time.Minute // after which the switch gives way, and not the requests
	loadLimit  = 15 * time.Minute
	usualLoad  = 30 * time.Second // until one has been timed
)

// carryOut holds a backend, drains it, loads the preset, checks it and lets it
// rejoin. The error says why the switch wasn't made.
func (a *Autopilot) carryOut(ctx context.Context, m Model, s plan.Switch) (r Record, err error) {
	b, h := m.Switchable[s.Backend], a.tracks[s.Backend]
	from, to := m.presetOf(s.From), m.presetOf(s.To)
	r = Record{Time: time.Now().UTC(), Model: m.Name, Switch: s, Result: Draining}
	a.begin(r)
	defer func() { a.end(&r, err) }()
	defer a.gateway.Hold(s.Backend, cmp.Or(h.took, usualLoad))()
	name := rand.Text()[:12]
	a.post(func(n *state.Notice) { n.Switch, n.Backend = name, s.Backend })
	defer a.post(func(n *state.Notice) { n.Switch, n.Backend = "", "" })

	if err = a.drain(ctx, name, s.Backend); err == nil {
		b.Refresh(ctx)
		if now := b.Loadout(); now.Ready != (from != "") || now.Ready && now.Preset != from {
			err = errors.New("its preset was changed meanwhile")
		}
	}
	if err != nil {
		r.Result = Abandoned
		return r, err
	}

	r.Result = Loading
	a.show(&r)
	start := time.Now()
	err = replace(ctx, b, from, to)
	if err == nil {
		err = a.checkContext(b, h)
	}
	switch {
	case err == nil:
		r.Result, h.took = Done, time.Since(start)
		if h.chosen.Name != "" {
			h.left = to
		}
	case ctx.Err() != nil:
		r.Result, err = Abandoned, errors.New("the gateway is stopping; the server carries on with the load")
	case from == "":
		r.Result = Failed
	default:
		r.Result = RolledBack
		if again := replace(ctx, b, to, from); again != nil {
			r.Result, err = Failed, fmt.Errorf("%w; and going back: %w", err, again)
		}
	}
	r.took = time.Since(start)
	return r, err
}

// checkContext catches what the arguments can't show: a server that fits the
// context to its memory may give less than before.
func (a *Autopilot) checkContext(b *backends.Backend, h *history) error {
	if got := b.Loadout().Context; got > 0 && got < h.chosen.Context && !a.gateway.Config().Allow.Context {
		return fmt.Errorf("it came up with a context of %d, down from %d; add context to autopilot.allow", got, h.chosen.Context)
	}
	return nil
}

// drain waits until no replica has a request on the backend, or will send one.
func (a *Autopilot) drain(ctx context.Context, name, backend string) error {
	for deadline := time.Now().Add(drainLimit); ; {
		drained := a.running(backend) == 0
		for _, n := range a.replicas.Notices() {
			drained = drained && slices.Contains(n.Drained, name)
		}
		switch {
		case !a.decides():
			return errors.New("this gateway lost the lease, left switch mode or is stopping")
		case drained:
			return nil
		case time.Now().After(deadline):
			return fmt.Errorf("requests still ran after %s", drainLimit)
		case !pause(ctx, pollEvery):
			return errors.New("the gateway is stopping")
		}
	}
}

// running counts this replica's requests on a backend.
func (a *Autopilot) running(backend string) int {
	status := a.gateway.Status()
	all := status.Removed
	for _, m := range status.Models {
		for _, p := range m.Pools {
			all = append(all, p.Backends...)
		}
	}
	for _, b := range all {
		if b.ID == backend {
			return b.InFlight - b.OnOtherReplicas
		}
	}
	return 0
}

// replace stops one preset before it starts the other, since a server that may
// run several would keep both in memory.
func replace(ctx context.Context, b *backends.Backend, from, to string) error {
	defer b.Refresh(ctx)
	ctx, cancel := context.WithTimeoutCause(ctx, loadLimit, fmt.Errorf("not done after %s", loadLimit))
	defer cancel()
	if from != "" {
		if err := b.Control().Unload(ctx, from); err != nil {
			return err
		}
	}
	if _, err := b.Control().Load(ctx, to); err != nil {
		return err
	}
	b.Refresh(ctx)
	if now := b.Loadout(); !now.Ready || now.Preset != to {
		return fmt.Errorf("preset %q loaded, but doesn't answer", to)
	}
	return nil
}

// follow drains for other replicas' switches and tells them when it has, in every
// mode. A hold ends with its switch, or when the replica behind it falls silent.
func (a *Autopilot) follow(ctx context.Context) {
	holds := map[string]func(){} // by switch
	defer func() {
		for _, end := range holds {
			end()
		}
	}()
	var told []string
	for pause(ctx, pollEvery) {
		var live, drained []string
		for _, n := range a.replicas.Notices() {
			if n.Switch == "" {
				continue
			}
			live = append(live, n.Switch)
			if holds[n.Switch] == nil {
				holds[n.Switch] = a.holdForPeer(ctx, n.Backend)
			}
			if a.running(n.Backend) == 0 {
				drained = append(drained, n.Switch)
			}
		}
		for name, end := range holds {
			if !slices.Contains(live, name) {
				end()
				delete(holds, name)
			}
		}
		if slices.Sort(drained); !slices.Equal(drained, told) {
			told = drained
			a.post(func(n *state.Notice) { n.Drained = drained })
		}
	}
}

func (a *Autopilot) holdForPeer(ctx context.Context, backend string) (end func()) {
	a.log.Info("draining for another replica's switch", "backend", backend)
	release := a.gateway.Hold(backend, usualLoad)
	return func() {
		defer release()
		for _, m := range a.gateway.Config().Models {
			if b := m.Switchable[backend]; b != nil {
				b.Refresh(ctx)
			}
		}
	}
}

func (a *Autopilot) post(change func(*state.Notice)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change(&a.notice)
	a.replicas.Post(a.notice)
}
