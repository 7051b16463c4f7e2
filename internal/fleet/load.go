package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/draftgate/draftgate/router"
)

// This file is the second half of a change: loading a model, and what follows if that fails.

const loadLimit = 15 * time.Minute

// load gives an instance the first of its profiles that comes up. Start is when the device
// went out of service.
func (f *Fleet) load(in *instance, start time.Time) {
	if len(in.profiles) == 0 {
		return // It has left the settings.
	}
	order, from := in.order, in.profile
	var failure error
	for _, p := range f.toTry(in) {
		began := time.Now()
		err := f.loadProfile(in, p, start)
		if err != nil && in.find(p.name) == nil { // A reload has replaced it, so its failure says nothing.
			f.endOrder(in, Abandoned, errLeftConfig)
			return
		}
		f.options.Loaded(in.model, in.backend.ID, time.Since(began), err)
		switch {
		case f.ctx.Err() != nil:
			f.endOrder(in, Abandoned, errors.New("the gateway is stopping; a server in router mode carries on with the load"))
			return
		case err == nil && order != nil && order.From != "" && p.pool != order.To:
			f.endOrder(in, RolledBack, failure)
			return
		case err == nil && order != nil:
			order.To = p.pool
			in.trial = probation{from.pool, time.Now().Add(order.Probation)}
			f.endOrder(in, Done, nil)
			return
		case err == nil:
			if failure != nil {
				f.log.Warn("the model's first profile failed to load", "model", in.model, "pool", from.pool, "error", explain(failure, true))
			}
			f.log.Info("loaded the model", "model", in.model, "pool", p.pool, "backend", in.backend.ID, "took", time.Since(start).Round(time.Millisecond))
			return
		}
		failure, start = cmp.Or(failure, err), time.Now()
	}
	in.profile, f.dirty = cmp.Or(in.find(from.name), from), true
	f.fail(in, cmp.Or(failure, errLeftConfig))
}

// toTry returns the profiles to load, each in case those before it fail.
func (f *Fleet) toTry(in *instance) []*profile {
	if in.order != nil && in.order.From != "" {
		to := in.inPool(in.order.To)
		if to == nil {
			f.endOrder(in, Abandoned, errLeftConfig)
			return f.toTry(in)
		}
		return slices.DeleteFunc([]*profile{to, in.find(in.profile.name)}, func(p *profile) bool { return p == nil })
	}
	rank := func(p *profile) int { return slices.Index([]bool{p.name == in.profile.name, p.plain, true}, true) }
	all := slices.DeleteFunc(in.offered(), func(p *profile) bool { return f.bars(in, p) != "" })
	slices.SortStableFunc(all, func(a, b *profile) int { return cmp.Compare(rank(a), rank(b)) })
	if in.server.kind == spawned {
		return all[:min(len(all), 2)] // The others are the same file with other settings.
	}
	return all
}

// loadProfile starts one profile, and waits until its backend says that it is up.
func (f *Fleet) loadProfile(in *instance, p *profile, start time.Time) (err error) {
	s, keep := in.server, f.loadedOn(in.server)
	ctx, cancel := context.WithCancelCause(f.ctx)
	defer cancel(nil)
	in.cancelLoad = cancel
	in.phase, in.until, in.profile, f.dirty = arriving, time.Now().Add(in.loadTime()), p, true
	if in.order != nil {
		f.showOrder(in, Loading)
	}
	f.sync()
	f.unlocked(func() {
		ctx, cancel := context.WithTimeoutCause(ctx, loadLimit, fmt.Errorf("not done after %s", loadLimit))
		defer cancel()
		err = s.driver.load(ctx, p, keep)
	})
	in.cancelLoad = nil
	if err != nil {
		return err
	}

	f.attach(time.Now(), in, p)
	if f.sync(); in.onRequest() || len(in.profiles) == 0 {
		in.loads++
		return nil
	}
	if err = f.awaitUp(in); err != nil {
		f.detach(time.Now(), in)
		f.sync()
		f.unlocked(func() { _ = s.driver.unload(f.ctx, p) }) // It has failed either way.
		return err
	}
	in.lastLoad, in.loadedAt, in.loads = time.Since(start), time.Now(), in.loads+1
	f.options.Dispatcher.Do(func(_ time.Time, r *router.Router) []router.Grant {
		r.AddLoadTime(in.backend.ID, in.lastLoad)
		return nil
	})
	return nil
}

func (f *Fleet) awaitUp(in *instance) error {
	for deadline := time.Now().Add(stoppedPatience); ; {
		report := f.reports.get(in.backend.ID)
		switch {
		case report.State == router.Up:
			return f.checkContext(in, report.Context)
		case len(in.profiles) == 0:
			return errLeftConfig
		case time.Now().After(deadline):
			return fmt.Errorf("it loaded, but doesn't answer: %s", cmp.Or(report.Detail, "it is "+string(report.State)))
		case !f.poll():
			return errStopping
		}
	}
}

// fail has an instance's requests refused for a while, after none of its profiles loaded.
func (f *Fleet) fail(in *instance, err error) {
	_, started := errors.AsType[*startError](err)
	if beside := f.loadedBeside(in); started && len(beside) > 0 {
		err = fmt.Errorf("%w; it shared the device with %s, so it may fit with a lower max_loaded", err, strings.Join(beside, ", "))
	}
	repeated := in.failure != nil
	in.failure = err
	// A child that has never run is started again only for a request.
	in.preload = in.server.kind == switchable || in.server.kind == spawned && in.preload && in.loads > 0
	wait := in.backOff(time.Now())
	f.endOrder(in, Failed, err)

	stranded := f.options.Stranded != nil && !slices.ContainsFunc(f.instances, func(o *instance) bool {
		return o.server.kind != spawned || o.failure == nil || o.loads > 0
	})
	if stranded {
		f.options.Stranded(fmt.Errorf("model %q failed to load: %s", in.model, explain(err, true)))
	} else {
		f.log.Error("the model failed to load", "model", in.model, "error", explain(err, !repeated), "next_try_after", wait)
	}
}

// loadedBeside returns the other models that are in memory on an instance's device.
func (f *Fleet) loadedBeside(in *instance) (models []string) {
	for _, other := range f.instances {
		if other != in && other.loaded() && in.backend.Device != "" && other.backend.Device == in.backend.Device {
			models = append(models, other.model)
		}
	}
	return models
}

// explain words a failure to load, with or without the child's own last lines.
func explain(err error, withOutput bool) string {
	if e, ok := errors.AsType[*startError](err); ok && withOutput && len(e.output) > 0 {
		return err.Error() + "; its output ends:\n" + strings.Join(e.output, "\n")
	}
	return err.Error()
}

// refusal words a failure to load for clients. An engine's output names files, so it is
// shown only where there are no keys, and every client is trusted.
func (f *Fleet) refusal(in *instance) string {
	if in.server.kind == spawned && len(f.settings.Keys) == 0 {
		return "it failed to load: " + explain(in.failure, true)
	}
	return "it failed to load; the gateway's log says why"
}
