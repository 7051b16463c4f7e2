package router

import (
	"encoding/json"
	"strings"

	"github.com/draftgate/draftgate/profiles"
)

// depthField is where a request gives its draft depth, as one dotted name or nested.
const depthField = "speculative.n_max"

// findDepth decodes a Pool's Request. If that has a depth, holder[key] is its place.
func findDepth(request string) (fields, holder map[string]any, key string) {
	decoder := json.NewDecoder(strings.NewReader(request))
	decoder.UseNumber()
	_ = decoder.Decode(&fields) // What can't be decoded has no depth.
	if _, dotted := fields[depthField]; dotted {
		return fields, fields, depthField
	}
	outer, inner, _ := strings.Cut(depthField, ".")
	holder, _ = fields[outer].(map[string]any)
	return fields, holder, inner
}

// requestedDepth returns the depth in a Pool's Request, or profiles.UnknownDepth.
func requestedDepth(request string) int {
	_, holder, key := findDepth(request)
	number, _ := holder[key].(json.Number)
	if depth, err := number.Int64(); err == nil && depth >= 0 && depth <= profiles.MaxDepth {
		return int(depth)
	}
	return profiles.UnknownDepth
}

// requestFields returns a Lease's Request, for a request that is to ask for that depth.
func (m *member) requestFields(depth int) string {
	switch p := m.pool; {
	case p.Config.DepthInRequest && depth != p.Config.Depth:
		if m.altered == "" || m.alteredDepth != depth {
			fields, holder, key := findDepth(p.spec.Request)
			holder[key] = depth
			text, _ := json.Marshal(fields) // It was JSON a moment ago.
			m.altered, m.alteredDepth = string(text), depth
		}
		return m.altered
	case p.spec.Request == "" && len(m.instance.members) > 1:
		return "{}" // The gateway must still look out for a depth of the client's own.
	default:
		return p.spec.Request
	}
}
