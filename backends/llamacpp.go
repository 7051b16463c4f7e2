package backends

import "context"

// llamaProps is llama-server's /props. Like /health, it answers at once and
// lets a sleeping server sleep. /slots and /metrics do neither, and polling
// them also keeps the server from noticing that a client has left.
type llamaProps struct {
	Role       string `json:"role"`
	TotalSlots int    `json:"total_slots"`
	Settings   struct {
		Context int `json:"n_ctx"` // for each slot
	} `json:"default_generation_settings"`
}

// routes reports whether the server is in router mode, where a request's model
// picks one of several presets.
func (p llamaProps) routes() bool { return p.Role == "router" }

// isLlamaCpp recognises a llama-server whose list of models doesn't say so.
func isLlamaCpp(ctx context.Context, get getter) bool {
	var props llamaProps
	return get(ctx, "/props", &props) == nil && (props.TotalSlots > 0 || props.Settings.Context > 0 || props.routes())
}

func describeLlamaCpp(ctx context.Context, get getter, list modelList, f *facts) error {
	// Of the routes we ask, only this one checks the API key. A proxy in front
	// may hide it, though.
	var props llamaProps
	if err := get(ctx, "/props", &props); err != nil && (!lacksPath(err) || refusesKey(statusOf(err))) {
		return err
	}
	if err := describeOpenAI(ctx, get, list, f); err != nil {
		return err
	}
	if props.routes() {
		return nil
	}
	f.anyName = true
	f.slots = max(props.TotalSlots, 0)
	if props.Settings.Context > 0 {
		f.context = props.Settings.Context
	}
	return nil
}
