package router

import "time"

// A Remainder is what is left of a request whose reply broke off.
type Remainder struct {
	Prompt    int      // Request.PromptTokens, with the reply so far
	MaxOutput int      // zero if the client set no limit
	Skip      []string // backends that can't continue it
}

// Resume is Retry for the rest of a reply. The caller bounds how often, as the
// limits on retries would end a long reply that has outlived two backends.
func (r *Router) Resume(now time.Time, lease *Lease, outcome Outcome, rest Remainder) (Ticket, []Grant, error) {
	return r.resubmit(now, lease, outcome, &rest)
}

// Alternatives lists the other backends of a lease's model.
func (r *Router) Alternatives(lease *Lease) (backends []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if model := r.models[lease.Model]; model != nil {
		for _, in := range model.instances {
			if in.host.ID != lease.Backend {
				backends = append(backends, in.host.ID)
			}
		}
	}
	return backends
}
