package router

import (
	"time"

	"github.com/draftgate/draftgate/profiles"
)

// A Decision is where one attempt was sent, why, and how it went. It holds
// nothing that the client wrote.
type Decision struct {
	Time     time.Time         `json:"time"` // of its end
	Model    string            `json:"model"`
	Category profiles.Category `json:"category"`
	Pool     string            `json:"pool"`
	Backend  string            `json:"backend"`
	Reason   Reason            `json:"reason"`

	WaitMillis      float64 `json:"wait_ms"` // in the queue; the next two leave it out
	PredictedMillis float64 `json:"predicted_ms"`
	ActualMillis    float64 `json:"actual_ms"`

	Drafted  int    `json:"drafted"`
	Accepted int    `json:"accepted"`
	Fault    string `json:"fault,omitempty"`
}

// decisions is a ring, so that noting one allocates nothing.
type decisions struct {
	ring  [maxDecisions]Decision
	noted uint
}

func (d *decisions) note(now time.Time, lease *Lease, outcome *Outcome) {
	slot := &d.ring[d.noted%uint(len(d.ring))]
	d.noted++
	m := lease.held.member
	*slot = Decision{
		Time: now, Model: lease.held.job.model.name, Category: lease.Category,
		Pool: lease.Pool, Backend: m.host.URL, Reason: lease.Reason,
		WaitMillis: millis(lease.Waited), PredictedMillis: millis(lease.Predicted),
		ActualMillis: millis(now.Sub(lease.held.started)),
		Drafted:      outcome.Drafted, Accepted: outcome.Accepted,
	}
	if outcome.Fault != FaultNone {
		slot.Fault = outcome.Fault.String()
	}
}

// Decisions returns the latest finished attempts of all models, newest first.
func (r *Router) Decisions() []Decision {
	r.mu.Lock()
	defer r.mu.Unlock()
	d := &r.decisions
	size := uint(len(d.ring))
	latest := make([]Decision, min(d.noted, size))
	for i := range latest {
		latest[i] = d.ring[(d.noted-1-uint(i))%size]
	}
	return latest
}
