package fleet

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/draftgate/draftgate/internal/routermode"
)

// This file follows the changes that the gateway didn't make: a crash, a preset loaded by
// hand or by another replica, and llama-swap's own choices.

const (
	firstBackoff = time.Second // also outlasts the gap in a change made by hand
	lastBackoff  = time.Minute
	// plainHold is how long a model stays on a plain profile after another kept crashing.
	plainHold = time.Hour
)

// forgetOutdated lets go of presets that the settings no longer have, once their replies
// have ended. They stay loaded until their room is needed, like any that someone else loaded.
func (f *Fleet) forgetOutdated(now time.Time) {
	for _, in := range f.instances {
		if in.outdated() && in.phase == settled && in.server.kind != spawned && in.demand.Own == 0 {
			f.detach(now, in)
		}
	}
}

func (f *Fleet) followServers(now time.Time) {
	for _, in := range f.instances {
		seen := &in.server.seen
		if in.phase != settled || len(in.profiles) == 0 || seen.err != nil || !seen.began.After(in.changedAt) {
			continue
		}
		if in.onRequest() {
			f.followOnRequest(now, in)
		} else {
			f.follow(now, in)
		}
	}
}

func (f *Fleet) follow(now time.Time, in *instance) {
	candidates := in.profiles
	if in.loaded() || in.find(in.profile.name) != nil { // With room for several, the one in use stays in use.
		candidates = slices.Concat([]*profile{in.profile}, in.profiles)
	}
	first := func(test func(routermode.Preset) bool) *profile {
		at := slices.IndexFunc(candidates, func(p *profile) bool {
			preset, _ := in.preset(p)
			return test(preset)
		})
		if at < 0 {
			return nil
		}
		return candidates[at]
	}
	ready := first(routermode.Preset.Ready)
	if in.loaded() && ready != in.profile {
		f.lose(now, in)
	}
	starting := first(routermode.Preset.Running)
	if ready != nil || starting == nil {
		in.otherLoadAt = time.Time{}
	} else if in.otherLoadAt.IsZero() {
		in.otherLoadAt = now
	}
	switch {
	case ready != nil && !in.loaded() && in.server.kind != spawned && f.atRest(in.server):
		f.attach(now, in, ready)
		in.reference, _ = in.preset(ready)
	case ready == nil && starting != nil && starting != in.profile:
		in.profile, f.dirty = starting, true
	}
}

// atRest reports whether the gateway has changed nothing on a server since its last look.
// Until then, a preset that is listed as loaded may be on its way out.
func (f *Fleet) atRest(s *server) bool {
	return s.seen.began.After(s.changedAt) && !slices.ContainsFunc(f.instances, func(in *instance) bool { return in.server == s && in.phase != settled })
}

// lose notes that an instance has stopped, and has it loaded again after a pause.
func (f *Fleet) lose(now time.Time, in *instance) {
	if now.Sub(in.loadedAt) > lastBackoff || in.server.kind != spawned {
		in.failures = 0
	}
	f.detach(now, in)
	in.stoppedAt, in.preload = now, in.server.kind != discovered
	wait := in.backOff(now)
	if ended := in.server.listing.ended; ended != nil {
		f.log.Error("the model's process has ended, and will be started again; --log-level debug shows its output",
			"model", in.model, "cause", ended, "after", wait)
		if in.failures > 1 {
			f.retreat(now, in)
		}
	}
}

// retreat moves a child that has crashed again to a plain profile, if it has one. A draft
// or a large batch takes memory that may run out only once a long prompt comes.
func (f *Fleet) retreat(now time.Time, in *instance) {
	at := slices.IndexFunc(in.profiles, func(p *profile) bool { return p.plain })
	if at < 0 || in.profile.plain {
		return
	}
	f.log.Warn("the model keeps crashing, and will run without drafts or tuned settings",
		"model", in.model, "from", in.profile.pool, "to", in.profiles[at].pool, "for", plainHold)
	f.endOrder(in, Abandoned, errors.New("its process keeps crashing"))
	in.profile, in.trial, in.plainUntil = in.profiles[at], probation{}, now.Add(plainHold)
}

// backOff keeps an instance from being loaded, for twice as long as the last time.
func (in *instance) backOff(now time.Time) time.Duration {
	wait := min(firstBackoff<<min(in.failures, 16), lastBackoff)
	in.failures, in.notBefore = in.failures+1, now.Add(wait)
	return wait
}

// followOnRequest follows a server that loads a model only once a request reaches it, so
// that its listing lags behind the gateway's choice. It also learns which models the
// server's own config keeps loaded beside the others. Those need not take turns.
func (f *Fleet) followOnRequest(now time.Time, in *instance) {
	preset, _ := in.preset(in.profile)
	others := slices.DeleteFunc(slices.Clone(f.instances), func(o *instance) bool {
		return o == in || o.server != in.server || o.presetName() == in.presetName()
	})
	unconfirmed := func(o *instance) bool { return o.loaded() && !o.confirmed }
	switch idle := in.demand.Running+in.demand.Waiting == 0 && in.server.seen.began.After(in.demand.LastEnded); {
	case preset.Running() && in.loaded():
		in.confirmed = true
	case preset.Running() && f.atRest(in.server) && !slices.ContainsFunc(others, unconfirmed):
		in.staysLoaded = slices.ContainsFunc(others, func(o *instance) bool {
			listed, _ := o.preset(o.profile)
			return o.loaded() && !o.staysLoaded && listed.Running()
		})
		f.attach(now, in, in.profile)
		in.confirmed = true
	case !preset.Running() && in.loaded() && (in.confirmed || idle):
		in.staysLoaded = in.staysLoaded && !in.server.listing.presets.Any(routermode.Loaded)
		f.detach(now, in)
	}
}

// attach lets requests reach an instance whose profile is loaded.
func (f *Fleet) attach(now time.Time, in *instance, p *profile) {
	in.profile = cmp.Or(in.find(p.name), p) // A reload may have come since p was chosen.
	in.reach = new(in.server.driver.reach(in.backend, p))
	in.loadedAt, in.changedAt, in.confirmed, f.dirty = now, now, false, true
	if in.failure != nil { // A process that keeps crashing once it has loaded keeps its count.
		in.failure, in.failures = nil, 0
	}
}

func (f *Fleet) detach(now time.Time, in *instance) {
	in.reach, in.changedAt, f.dirty = nil, now, true
}
