package config

import (
	"cmp"
	"slices"
	"strings"

	"github.com/draftgate/draftgate/internal/textfile/yamldoc"
	"github.com/draftgate/draftgate/profiles"
)

// featureNames is in the order of the Features bits.
var featureNames = []string{"images", "tools", "schema", "logprobs"}

func (l *loader) readRouting(v yamldoc.Value) {
	f := v.Fields("policy", "fallback", "rules")
	r := &l.Routing
	r.Policy = f.Get("policy").Choice("policy", r.Policy, PolicyAdaptive, PolicyLeastBusy, PolicyRoundRobin)

	fallback := f.Get("fallback").Fields("below", "probe_interval")
	readDuration(fallback.Get("probe_interval"), &r.Fallback.ProbeInterval)
	if below := fallback.Get("below"); !strings.EqualFold(below.Text(), "auto") {
		var given bool
		if r.Fallback.Below, given = below.Float(0, 1); given && r.Fallback.Below == 0 {
			below.Errorf("acceptance is never below 0; write auto, or a fraction such as 0.55")
		}
	}

	if r.Policy != PolicyAdaptive && r.Fallback != (Fallback{ProbeInterval: defaultProbeInterval}) {
		f.Get("fallback").Warnf("moves no traffic under the policy %s; remove it, or choose adaptive", r.Policy)
	}

	items := f.Get("rules").List()
	for _, item := range items {
		rule := l.readRule(item)
		switch at := slices.IndexFunc(r.Rules, func(earlier Rule) bool { return l.hides(&earlier, &rule) }); {
		case at < 0:
		case r.Rules[at].covers(&Rule{}):
			item.Warnf("never applies, as %s matches every request first; move it up", items[at].Path())
		default:
			item.Warnf("never applies, as %s matches all of its requests first; move it up", items[at].Path())
		}
		r.Rules = append(r.Rules, rule)
	}
}

// hides reports whether an earlier rule leaves no request for a later one. A model
// skips the rules that name none of its pools.
func (l *loader) hides(earlier, later *Rule) bool {
	return earlier.covers(later) &&
		!slices.ContainsFunc(l.Models, func(m Model) bool { return later.appliesTo(&m) && !earlier.appliesTo(&m) })
}

// covers reports whether r matches every request that other does.
func (r *Rule) covers(other *Rule) bool {
	return covers(r.Keys, other.Keys) && covers(r.Categories, other.Categories) &&
		(r.Has == 0 || other.Has != 0 && other.Has&^r.Has == 0)
}

// covers compares two lists of one condition. An empty one matches anything.
func covers[T comparable](wide, narrow []T) bool {
	return len(wide) == 0 || len(narrow) > 0 && !slices.ContainsFunc(narrow, func(v T) bool { return !slices.Contains(wide, v) })
}

func (r *Rule) appliesTo(m *Model) bool {
	target := cmp.Or(r.Only, r.Prefer)
	return slices.ContainsFunc(m.Pools, func(p Pool) bool { return p.Name == target || string(p.Role) == target })
}

func (l *loader) readRule(v yamldoc.Value) (rule Rule) {
	f := v.Fields("when", "prefer", "only")
	when := f.Get("when").Fields("category", "has", "key")
	for _, i := range readConditions(when.Get("category"), "category", profiles.CategoryNames()) {
		rule.Categories = append(rule.Categories, profiles.Category(i))
	}
	for _, i := range readConditions(when.Get("has"), "feature", featureNames) {
		rule.Has |= 1 << i
	}
	for _, item := range conditionItems(when.Get("key")) {
		rule.Keys = append(rule.Keys, l.readKeyName(item))
	}
	prefer, only := f.Get("prefer"), f.Get("only")
	switch {
	case prefer.IsSet() && only.IsSet():
		v.Errorf("has both prefer and only; keep one")
	case only.IsSet():
		rule.Only = l.readTarget(only)
	case prefer.IsSet():
		rule.Prefer = l.readTarget(prefer)
	default:
		v.Errorf(`names no pool; add "prefer: POOL" or "only: POOL"`)
	}
	return rule
}

// conditionItems returns what a condition lists. One that is written but blank would
// match every request, so it counts as one blank item, for the caller to refuse.
func conditionItems(v yamldoc.Value) []yamldoc.Value {
	if items := v.List(); v.Node() == nil || len(items) > 0 {
		return items
	}
	return []yamldoc.Value{v}
}

// readKeyName returns the name of a configured key. Its messages don't quote the value,
// since a secret is easily written there by mistake.
func (l *loader) readKeyName(v yamldoc.Value) string {
	text := required(v, `write the name of an entry under "keys"`)
	if text == "" {
		return ""
	}
	var names []string
	for _, key := range l.Keys {
		if key.Name == text {
			return text
		}
		names = append(names, key.Name)
	}
	name, known := yamldoc.Match(text, names)
	switch at := slices.IndexFunc(l.Keys, func(k Key) bool { return k.Key == text }); {
	case known:
	case at >= 0:
		v.Errorf("is a key's secret; write its name, %q", l.Keys[at].Name)
	case len(names) == 0:
		v.Errorf(`no keys are configured, so no request has one; list it under "keys", or remove this condition`)
	default:
		v.Errorf("no key has this name; %s", yamldoc.Suggest(text, names))
	}
	return name
}

// readConditions returns the index in names of each listed name.
func readConditions(v yamldoc.Value, what string, names []string) (indexes []int) {
	for _, item := range conditionItems(v) {
		required(item, yamldoc.Suggest("", names))
		if i := slices.Index(names, item.Choice(what, "", names...)); i >= 0 {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// targets lists the names of the pools, and the roles that they have.
func (l *loader) targets() (targets []string) {
	for _, model := range l.Models {
		for _, pool := range model.Pools {
			for _, name := range []string{pool.Name, string(pool.Role)} {
				if name != "" && !slices.Contains(targets, name) {
					targets = append(targets, name)
				}
			}
		}
	}
	return targets
}

// readTarget returns the name of a pool, or of a role that some pool has.
func (l *loader) readTarget(v yamldoc.Value) string {
	text, targets := required(v, "name a pool or a role"), l.targets()
	if len(targets) == 0 {
		return "" // the models' own errors are reported
	}
	if role, ok := yamldoc.Match(text, roleNames()); ok {
		if name, ok := yamldoc.Match(role, targets); ok {
			return name
		}
		// Roles come from the catalogue too, so without it they aren't all known.
		if !l.namesCatalog || l.Catalog != nil {
			v.Errorf("no pool has the role %s; %s", role, yamldoc.Suggest("", targets))
		}
		return ""
	}
	return v.Choice("pool", "", targets...)
}
