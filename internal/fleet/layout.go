package fleet

import (
	"cmp"
	"os"
	"slices"
	"time"

	"github.com/draftgate/draftgate/backends"
	"github.com/draftgate/draftgate/internal/config"
	"github.com/draftgate/draftgate/internal/routermode"
	"github.com/draftgate/draftgate/profiles"
)

// This file turns the settings, and what the servers run, into placed settings: the same
// models, with every backend under the pools that it now serves and under no other key.

// A layout is one pass over the settings.
type layout struct {
	*Fleet
	earlier []*instance
	fixed   []backends.Config
	taken   map[string]bool // the IDs of fixed backends
	// contested are the IDs under which the settings list different things of one server.
	contested map[string]bool
}

// arrange works out the instances and the placed settings, and returns how to reach each
// backend that can serve now.
func (f *Fleet) arrange() []backends.Config {
	models := f.servedModels()
	l := &layout{Fleet: f, earlier: f.instances, taken: map[string]bool{}, contested: f.contestedIDs(models)}
	placed := *f.settings
	f.instances, placed.Models = nil, nil
	for _, m := range models {
		placed.Models = append(placed.Models, l.place(m))
	}
	for _, in := range l.earlier {
		switch {
		case slices.Contains(f.instances, in):
		case in.phase != settled || in.loaded() && !l.taken[in.backend.ID]:
			in.profiles = nil // It stays until its change, its replies or its process have ended.
			f.instances = append(f.instances, in)
		default:
			f.endOrder(in, Abandoned, errLeftConfig)
			f.released = append(f.released, in.backend.ID)
		}
	}
	f.placed = &placed

	var configs []backends.Config
	for _, in := range f.instances {
		if in.cancelLoad != nil && in.find(in.profile.name) == nil {
			in.cancelLoad(errLeftConfig)
		}
		if in.loaded() && len(in.profiles) > 0 {
			if in.server.kind != spawned { // Its key or its certificate may have changed.
				in.reach = new(in.server.driver.reach(in.backend, in.profile))
			}
			configs = append(configs, *in.reach)
		}
	}
	return append(configs, l.fixed...)
}

func (f *Fleet) contestedIDs(models []config.Model) map[string]bool {
	contested, first := map[string]bool{}, map[string][]string{}
	claim := func(id string, presets ...string) {
		if _, claimed := first[id]; !claimed {
			first[id] = presets
		}
		contested[id] = contested[id] || !slices.Equal(first[id], presets)
	}
	for _, m := range models {
		var presets []string
		for _, p := range m.Pools {
			presets = append(presets, p.Preset)
			for _, b := range p.Backends {
				if s := f.servers[b.URL]; s != nil {
					claim(b.ID, presetFor(&m, b, s.listing))
				}
			}
		}
		for _, b := range m.Switchable {
			claim(b.ID, presets...)
		}
	}
	return contested
}

func (l *layout) place(m config.Model) config.Model {
	placed := m
	placed.Switchable, placed.Pools = nil, slices.Clone(m.Pools)
	for i := range placed.Pools {
		p := &placed.Pools[i]
		p.Command, p.Backends = nil, nil
		for _, b := range m.Pools[i].Backends {
			p.Backends = append(p.Backends, l.placeListed(&m, p, b))
		}
	}
	for _, b := range m.Switchable {
		l.placeSwitching(&placed, b, l.servers[b.URL], func(i int) *profile { return &profile{name: m.Pools[i].Preset} })
	}
	var children []string
	for _, p := range m.Pools {
		if p.Command == nil || slices.Contains(children, p.Command.Backend.ID) {
			continue
		}
		b := p.Command.Backend
		children = append(children, b.ID)
		s := l.servers[b.ID]
		if l.settings.State.Redis != nil {
			// Replicas take equal IDs for one server, and each has its own children.
			host, _ := os.Hostname() // Without it, the address still tells them apart on one machine.
			b.ID += "#" + host + "/" + l.settings.Listen
		}
		l.placeSwitching(&placed, b, s, func(i int) *profile {
			if c := m.Pools[i].Command; c != nil && c.Backend.ID == s.id {
				return &profile{name: c.Digest(), command: c}
			}
			return nil
		})
	}
	return placed
}

// placeListed places a backend that is listed under a pool. It is fixed, unless its server
// swaps models and the settings say which of them it stands for.
func (l *layout) placeListed(m *config.Model, p *config.Pool, b config.Backend) config.Backend {
	if s := l.servers[b.URL]; s != nil {
		if name := presetFor(m, b, s.listing); name != "" {
			return l.instance(m.Name, b, s, []*profile{{name: name, pool: p.Name}}).listed()
		}
	}
	l.fixed, l.taken[b.ID] = append(l.fixed, backendConfig(b, l.settings.Timeouts.Connect)), true
	return b
}

// presetFor returns the name under which a server runs a model. It is empty if the server
// has no such model, or if that depends on the name that each client asks for.
func presetFor(m *config.Model, b config.Backend, l *listing) string {
	if l == nil {
		return ""
	}
	lists := func(name string) bool {
		_, ok := l.presets.Find(name)
		return ok
	}
	switch {
	case b.Model != "" && lists(b.Model):
		return b.Model
	case b.Model != "":
		return ""
	case l.lone():
		return l.presets[0].Name
	case !lists(m.Name) || slices.Contains(m.Aliases, "*") || slices.ContainsFunc(m.Aliases, lists):
		return ""
	}
	return m.Name
}

// placeSwitching places a backend that can run several of a model's pools. ProfileOf returns the
// profile of each pool, or nil for one that the backend can't run.
func (l *layout) placeSwitching(m *config.Model, b config.Backend, s *server, profileOf func(pool int) *profile) {
	var all []*profile
	names := make([]string, len(m.Pools))
	for i, pool := range m.Pools {
		if p := profileOf(i); p != nil {
			if p.pool, p.plain, names[i] = pool.Name, isPlain(m, &pool), p.name; !slices.Contains(names[:i], p.name) {
				all = append(all, p)
			}
		}
	}
	in := l.instance(m.Name, b, s, all)
	in.tuning = m.Tuning.ID
	// One that runs something outdated is listed where it will be next.
	runs := cmp.Or(in.find(in.profile.name), all[0])
	for i := range m.Pools {
		pool := &m.Pools[i]
		if names[i] == runs.name {
			pool.Backends = append(pool.Backends, in.listed())
		}
		if preset, ok := in.preset(&profile{name: names[i]}); ok && s.kind != spawned && pool.Depth == profiles.UnknownDepth && pool.Request == "" {
			pool.Depth, pool.Irregular = preset.Depth, pool.Irregular || preset.Irregular
		}
	}
}

// isPlain reports whether a pool is one to fall back on: it has no draft, or where the
// model was tuned, no tuned setting at all.
func isPlain(m *config.Model, pool *config.Pool) bool {
	if m.Tuning.LastResort != "" {
		return pool.Name == m.Tuning.LastResort
	}
	return pool.Depth == 0
}

// instance returns the instance that runs those profiles on a server. Where models list one
// server for different presets, each instance is told apart by its preset's name, or if it
// has several, by its model's. The order of the models plays no part, so that an ID means
// the same after a reload and on another replica.
func (l *layout) instance(model string, b config.Backend, s *server, all []*profile) *instance {
	sameName := func(a, b *profile) bool { return a.name == b.name }
	switch {
	case l.contested[b.ID] && len(all) == 1:
		b.ID += "#" + all[0].name
	case l.contested[b.ID]:
		b.ID += "#" + model + "@switchable"
	}
	if other := l.find(b.ID); other != nil {
		return other
	}
	in := &instance{profile: all[0], preload: s.kind != discovered}
	if at := slices.IndexFunc(l.earlier, func(o *instance) bool { return o.backend.ID == b.ID }); at >= 0 {
		in = l.earlier[at]
	}
	if in.model != model { // The ID has passed to another model.
		in.loads, in.lastLoad, in.reference = 0, 0, routermode.Preset{}
	}
	if !slices.EqualFunc(in.profiles, all, sameName) { // The new ones may well load.
		in.failure, in.failures, in.notBefore, in.plainUntil = nil, 0, time.Time{}, time.Time{}
	}
	in.backend, in.model, in.server, in.profiles = b, model, s, all
	if same := in.find(in.profile.name); same != nil {
		in.profile = same
	} else if !in.occupies() {
		in.profile = all[0]
	}
	l.instances = append(l.instances, in)
	return in
}

// listed returns the instance as a pool's backend. Without a device of its own, its server
// stands for one, so that the router knows which backends would push each other out.
func (in *instance) listed() config.Backend {
	b := in.backend
	b.Device = cmp.Or(b.Device, in.server.id)
	if in.profile.command != nil {
		b.Context = in.profile.command.Backend.Context
	}
	return b
}

// find returns the instance with that backend ID, or nil.
func (f *Fleet) find(id string) *instance {
	if at := slices.IndexFunc(f.instances, func(in *instance) bool { return in.backend.ID == id }); at >= 0 {
		return f.instances[at]
	}
	return nil
}
