package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/draftgate/draftgate/internal/fleet/swap"
	"github.com/draftgate/draftgate/router"
)

const (
	pollEvery  = 5 * time.Millisecond // during a change
	drainLimit = 10 * time.Minute     // after which a switch gives way, and not the requests
)

var (
	errNotOurs    = errors.New("this gateway lost the lease, left switch mode or is stopping")
	errLeftConfig = errors.New("the backend has left the config")
	errStopping   = errors.New("the gateway is stopping")
	errUnwanted   = errors.New("no request waits for it any more")
)

// A change drains and unloads some instances, and then loads one.
type change struct {
	reason  swap.Reason
	leaving []*instance // they share one process; none if there is room
	target  *instance   // nil if nothing is to be loaded
	began   time.Time
}

func (c *change) involved() []*instance {
	if c.target == nil {
		return c.leaving
	}
	return append(slices.Clip(c.leaving), c.target)
}

// begin closes a change's instances to requests, and carries it out in the background.
func (f *Fleet) begin(now time.Time, c *change) {
	c.began = now
	if c.target != nil {
		c.target.phase = awaiting
	}
	for _, in := range c.leaving {
		in.phase, in.closedAt = leaving, now
	}
	switch in := c.target; {
	case c.reason == swap.Switch:
		in.phase, in.until = arriving, now.Add(in.loadTime())
		f.showOrder(in, Draining)
	case c.reason == swap.Preload && in.server.kind == switchable && in.order == nil:
		in.order = startOrder(in)
	}
	f.tasks.Go(func() { f.carryOut(c) })
}

// carryOut holds Fleet.mu, except while it waits.
func (f *Fleet) carryOut(c *change) {
	f.mu.Lock()
	defer f.mu.Unlock()
	defer func() {
		for _, in := range c.involved() {
			in.phase, in.changedAt, in.otherLoadAt = settled, time.Now(), time.Time{}
			in.server.changedAt = in.changedAt
			signal(in.server.poke)
		}
		f.dirty = true // One of them may have left the settings meanwhile.
		f.sync()
		signal(f.poke)
	}()
	defer f.announce(c)()

	err := f.drain(c)
	start := time.Now()
	if err == nil && c.leaving != nil {
		err = f.unload(c)
	}
	switch {
	case err == nil && c.target != nil:
		f.load(c.target, start)
	case err != nil && c.reason == swap.Switch:
		f.endOrder(c.target, Abandoned, err)
	case err != nil && !errors.Is(err, errUnwanted) && f.ctx.Err() == nil:
		f.log.Warn("the model wasn't unloaded", "model", c.leaving[0].model, "backend", c.leaving[0].backend.ID, "error", err)
		if c.target != nil {
			c.target.backOff(time.Now())
		} else {
			f.unlocked(func() { pause(f.ctx, firstBackoff) })
		}
	}
}

// unlocked lets the rest of the fleet go on while wait runs.
func (f *Fleet) unlocked(wait func()) {
	f.mu.Unlock()
	defer f.mu.Lock()
	wait()
}

// poll waits a moment, and reports whether the fleet still runs.
func (f *Fleet) poll() (ok bool) {
	f.unlocked(func() { ok = pause(f.ctx, pollEvery) })
	return ok
}

func (f *Fleet) demandFor(backend string) (d router.Demand) {
	f.options.Dispatcher.Do(func(now time.Time, r *router.Router) []router.Grant {
		d = r.Demand(now, backend)
		return nil
	})
	return d
}

// drain waits until no replica has a request on the leaving instances, or will send one.
func (f *Fleet) drain(c *change) error {
	for c.leaving != nil {
		busy := slices.ContainsFunc(c.leaving, func(in *instance) bool {
			return f.demandFor(in.backend.ID).Own > 0 || !f.drainedByReplicas(in)
		})
		switch {
		case c.leaving[0].server.seen.err != nil:
			return c.leaving[0].server.seen.err
		case c.reason == swap.Switch && c.target.inPool(c.target.order.To) == nil:
			return errLeftConfig
		case !f.mayChange(c.leaving[0].server) || c.reason == swap.Switch && !f.maySwitch(c.target):
			return errNotOurs
		case c.reason == swap.Demand && f.demandFor(c.target.backend.ID).Waiting == 0:
			return errUnwanted
		case !busy:
			return nil
		case c.reason == swap.Switch && time.Since(c.began) > drainLimit:
			return fmt.Errorf("requests still ran after %s", drainLimit)
		case !f.poll():
			return errStopping
		}
	}
	return nil
}

// unload stops the drained instances.
func (f *Fleet) unload(c *change) (err error) {
	in := c.leaving[0]
	s, p := in.server, in.profile
	if c.reason == swap.Switch {
		if err := f.checkUnchanged(in); err != nil {
			return err
		}
		f.showOrder(in, Loading)
	} else if c.reason != swap.Demand {
		f.log.Info("unloading the model", "model", in.model, "backend", in.backend.ID, "reason", c.reason)
	}
	for _, in := range c.leaving {
		f.detach(time.Now(), in)
		in.preload = c.reason == swap.Config && in.server.kind == spawned
	}
	f.sync()
	f.unlocked(func() {
		ctx, cancel := context.WithTimeoutCause(f.ctx, drainLimit, fmt.Errorf("not done after %s", drainLimit))
		defer cancel()
		err = s.driver.unload(ctx, p)
	})
	return err
}
