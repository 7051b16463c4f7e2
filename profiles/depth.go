package profiles

import (
	"slices"
	"strconv"
)

// AtDepth returns a profile that runs like p at another draft depth, for
// [Export]. At 0 it doesn't draft. It has no measurements and no identity.
func (p Profile) AtDepth(depth int) Profile {
	env := slices.DeleteFunc(slices.Clone(p.Env), func(v Variable) bool {
		o, _ := findOption(v.Name)
		return o.flag == "spec-draft-n-max"
	})
	env = append(env, Variable{"SPEC_DRAFT_N_MAX", strconv.Itoa(depth)})
	return Profile{ID: p.ID, Artifact: p.Artifact, Env: env, Depth: depth, Slots: p.Slots, Context: p.Context}
}
