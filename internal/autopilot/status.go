package autopilot

import (
	"slices"
	"time"

	"github.com/draftgate/draftgate/internal/plan"
)

const keptSwitches = 50

// A Status is the autopilot's part of /api/status.
type Status struct {
	Mode string `json:"mode"`
	// Decides is set in switch mode, unless the lease is another replica's or out of reach.
	Decides   bool     `json:"decides"`
	Plans     []Plan   `json:"plans"`
	Switching *Record  `json:"switching"`
	Switches  []Record `json:"switches"` // that this gateway made, the latest first
}

// A Plan is the advice for one model.
type Plan struct {
	Model  string       `json:"model"`
	Advice *plan.Advice `json:"advice"`           // nil while too few replies have been seen
	Barred []string     `json:"barred,omitempty"` // the switches that won't be made, and why
}

// A Record is a switch and how it went.
type Record struct {
	Time  time.Time `json:"time"` // of its start
	Model string    `json:"model"`
	plan.Switch
	Result  string  `json:"result"`
	Error   string  `json:"error,omitempty"`
	Seconds float64 `json:"load_s"` // from the end of the drain

	took time.Duration
}

// The results. The first two are of a switch that is under way.
const (
	Draining   = "draining"
	Loading    = "loading"
	Done       = "done"
	RolledBack = "rolled_back" // the load failed, and the old preset runs again
	Failed     = "failed"      // no preset runs
	Abandoned  = "abandoned"
)

// Status returns the plans and the recent switches.
func (a *Autopilot) Status() Status {
	a.mu.Lock()
	status := a.status
	a.mu.Unlock()
	status.Mode, status.Decides = a.gateway.Config().Mode, a.decides()
	status.Plans, status.Switches = append([]Plan{}, status.Plans...), append([]Record{}, status.Switches...)
	return status
}

func (a *Autopilot) show(r *Record) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.status.Switching = new(*r)
}

func (a *Autopilot) begin(r Record) {
	a.log.Info("switching", append(r.attrs(), "kind", r.Kind, "reason", r.Reason)...)
	a.show(&r)
}

func (a *Autopilot) end(r *Record, err error) {
	took := r.took.Round(time.Millisecond)
	r.Seconds = took.Seconds()
	if err != nil {
		r.Error = err.Error()
		a.log.Warn("the switch wasn't made", append(r.attrs(), "result", r.Result, "error", err)...)
	} else {
		a.log.Info("switched", append(r.attrs(), "took", took)...)
	}
	a.gateway.Switched(*r)
	a.mu.Lock()
	defer a.mu.Unlock()
	earlier := a.status.Switches
	a.status.Switching, a.status.Switches = nil, slices.Concat([]Record{*r}, earlier[:min(len(earlier), keptSwitches-1)])
}

func (r *Record) attrs() []any {
	return []any{"model", r.Model, "backend", r.Backend, "from", r.From, "to", r.To}
}
