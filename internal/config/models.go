package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/draftgate/draftgate/internal/textfile/yamldoc"
	"github.com/draftgate/draftgate/profiles"
)

func (l *loader) readModels(v yamldoc.Value) {
	if len(v.List()) == 0 {
		v.Errorf("missing or empty; list a model, with a name and pools")
	}
	for _, item := range v.List() {
		l.Models = append(l.Models, l.readModel(item))
	}
}

func (l *loader) readModel(v yamldoc.Value) Model {
	const unique = "a name can lead to one model only"
	clear(l.backendIDs) // models may share a backend
	f := v.Fields("name", "aliases", "pools", "switchable")
	m := Model{Name: required(f.Get("name"), "write the name that clients ask for")}
	claim(l.modelNames, m.Name, f.Get("name"), unique)
	for _, item := range f.Get("aliases").List() {
		if alias := item.Line(); alias != "" && alias != m.Name && !slices.Contains(m.Aliases, alias) {
			claim(l.modelNames, alias, item, unique)
			m.Aliases = append(m.Aliases, alias)
		}
	}
	for _, item := range f.Get("switchable").List() {
		m.Switchable = append(m.Switchable, l.readSwitchable(item))
	}

	pools := f.Get("pools")
	if len(pools.List()) == 0 {
		pools.Errorf("missing or empty; list a pool, with a name and backends")
	}
	names, presets := map[string]string{}, map[string]string{}
	for _, item := range pools.List() {
		f := item.Fields("name", "profile", "role", "draft_depth", "preset", "priors", "backends", "request", "command", "env", "device")
		p := l.readPool(f, &m)
		l.readPoolPriors(f, m.Name, &p)
		claim(names, strings.ToLower(p.Name), f.Get("name"), "give each pool of a model its own name")
		if len(m.Switchable) == 0 && len(p.Backends) == 0 && p.Command == nil {
			f.Get("backends").Errorf("missing or empty; list a server, such as [http://127.0.0.1:8080], or give the pool a command")
		}
		if preset := f.Get("preset"); preset.Text() != "" && len(m.Switchable) == 0 {
			preset.Warnf(`selects nothing, as the model has no switchable backend; list the router-mode server under "switchable"`)
		}
		if first, taken := presets[p.Preset+p.Request]; taken && len(m.Switchable) > 0 {
			f.Get("preset").Errorf("pool %q has the same preset; a switchable backend needs a different one for each pool, or a different request", first)
		}
		presets[p.Preset+p.Request] = p.Name
		m.Pools = append(m.Pools, p)
	}
	return m
}

func (l *loader) readPool(f yamldoc.Mapping, model *Model) Pool {
	name, depth := f.Get("name"), f.Get("draft_depth")
	request := readRequest(f.Get("request"))
	profile := request.applyTo(l.readProfile(f.Get("profile")), depth)
	p := Pool{
		Name:    name.Line(),
		Request: request.text,
		Role:    profiles.Role(f.Get("role").Choice("role", string(profile.Role), roleNames()...)),
		Depth:   depth.Int(profile.Depth, 0, profiles.MaxDepth),
	}
	namesake, _ := yamldoc.Match(p.Name, roleNames())
	p.Role = cmp.Or(p.Role, profiles.Role(namesake))
	p.Name = cmp.Or(p.Name, string(p.Role))

	switch {
	case p.Name == "":
		name.Errorf("missing or empty; name the pool, or give it a role")
	case strings.Contains(p.Name, "@"):
		name.Errorf("%s holds an @, which separates a model from its pool in requests; remove it", name)
	case namesake != "" && namesake != string(p.Role):
		name.Errorf("%s is another role's name, and this pool's role is %s; rename the pool", name, p.Role)
	}
	switch {
	case profile.Depth != profiles.UnknownDepth && p.Depth != profile.Depth:
		depth.Errorf("%d differs from the profile's depth of %d; remove it, or choose another profile", p.Depth, profile.Depth)
	case p.Role == profiles.Baseline && p.Depth > 0:
		f.Get("role").Errorf("a baseline doesn't draft, but the depth is %d; choose speed or acceptance", p.Depth)
	case p.Role != profiles.Baseline && p.Role != "" && p.Depth == 0:
		f.Get("role").Errorf("the role %s needs a draft, but the depth is 0; choose baseline", p.Role)
	}

	p.Preset = cmp.Or(f.Get("preset").Line(), profile.ID, p.Name)
	p.describe(model.Name, profile)
	p.Fingerprint += request.fingerprint()
	l.readCommand(f, model.Name, &p, model.Pools, profile)
	for _, item := range f.Get("backends").List() {
		p.Backends = append(p.Backends, l.readBackend(item, profile, p.Request))
	}
	return p
}

// describe fills in what follows from a pool's role, depth and profile.
func (p *Pool) describe(model string, profile profiles.Profile) {
	if p.Role == profiles.Baseline || p.Depth == 0 {
		p.Role, p.Depth = profiles.Baseline, 0
	}
	p.Profile, p.Prior, p.Irregular = profile.ID, profile.Prior, profile.Irregular
	p.Fingerprint = cmp.Or(profile.Fingerprint, fmt.Sprintf("depth=%d", p.Depth))
	if p.Depth != 0 {
		// With nothing else to go by, one model's pools differ only in depth.
		p.Drafter = cmp.Or(profile.Drafter, "model="+model)
	}
}

// noProfile stands in for the profile of a pool that names none.
var noProfile = profiles.Profile{Depth: profiles.UnknownDepth}

func (l *loader) readProfile(v yamldoc.Value) profiles.Profile {
	switch {
	case v.Text() == "":
	case !l.namesCatalog:
		v.Errorf(`there is no catalogue to find %s in; add "catalog: FILE" at the top level`, v)
	case l.Catalog != nil: // else the catalogue's own errors are reported
		if profile, ok := l.Catalog.Find(v.Choice("profile", "", l.Catalog.IDs()...)); ok {
			return profile
		}
	}
	return noProfile
}

func roleNames() (names []string) {
	for _, role := range profiles.Roles() {
		names = append(names, string(role))
	}
	return names
}
