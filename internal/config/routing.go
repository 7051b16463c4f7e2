package config

import (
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

	catchAll := ""
	for _, item := range f.Get("rules").List() {
		rule := l.readRule(item)
		if catchAll != "" {
			item.Warnf("never applies, as %s matches every request first; move it up", catchAll)
		} else if len(rule.Categories) == 0 && rule.Has == 0 {
			catchAll = item.Path()
		}
		r.Rules = append(r.Rules, rule)
	}
}

func (l *loader) readRule(v yamldoc.Value) (rule Rule) {
	f := v.Fields("when", "prefer", "only")
	when := f.Get("when").Fields("category", "has")
	for _, i := range readConditions(when.Get("category"), "category", profiles.CategoryNames()) {
		rule.Categories = append(rule.Categories, profiles.Category(i))
	}
	for _, i := range readConditions(when.Get("has"), "feature", featureNames) {
		rule.Has |= 1 << i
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

// readConditions returns the index in names of each listed name. A condition
// that is written but blank is an error, since it would match every request.
func readConditions(v yamldoc.Value, what string, names []string) (indexes []int) {
	items := v.List()
	if v.Node() != nil && len(items) == 0 {
		items = []yamldoc.Value{v}
	}
	for _, item := range items {
		required(item, yamldoc.Suggest("", names))
		if i := slices.Index(names, item.Choice(what, "", names...)); i >= 0 {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// readTarget returns the name of a pool, or of a role that some pool has.
func (l *loader) readTarget(v yamldoc.Value) string {
	var targets []string
	for _, model := range l.Models {
		for _, pool := range model.Pools {
			for _, name := range []string{pool.Name, string(pool.Role)} {
				if name != "" && !slices.Contains(targets, name) {
					targets = append(targets, name)
				}
			}
		}
	}
	text := required(v, "name a pool or a role")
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
