package router

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/draftgate/draftgate/profiles"
)

// An Explanation says where a request would go, probes aside, and why.
type Explanation struct {
	Model    string            `json:"model"`
	Category profiles.Category `json:"category"`
	Pool     string            `json:"pool"`
	Backend  string            `json:"backend"`
	Reason   Reason            `json:"reason"`

	PromptTokens int `json:"prompt_tokens"` // predicted
	OutputTokens int `json:"output_tokens"` // predicted

	Candidates []Prediction `json:"candidates"` // soonest first
	Excluded   []Exclusion  `json:"excluded"`
}

// A Prediction is the time that a request would take on one backend.
type Prediction struct {
	Pool    string `json:"pool"`
	Backend string `json:"backend"`
	Chosen  bool   `json:"chosen"`
	// Measured is false while the times rest on a guess.
	Measured bool `json:"measured"`
	Warm     bool `json:"warm"`
	Fallback bool `json:"fallback"`

	Millis        float64 `json:"predicted_ms"` // the sum of the next four
	WaitMillis    float64 `json:"wait_ms"`
	PrefillMillis float64 `json:"prefill_ms"`
	DecodeMillis  float64 `json:"decode_ms"`
	// OverheadMillis is the time outside the engine's own timings, such as on the network.
	OverheadMillis float64 `json:"overhead_ms"`
	OthersMillis   float64 `json:"delay_to_others_ms"`
}

// An Exclusion says why a backend can't have a request.
type Exclusion struct {
	Pool    string `json:"pool"`
	Backend string `json:"backend"`
	Why     string `json:"why"`
}

// Explain predicts a request's time on each backend. It changes nothing.
func (r *Router) Explain(now time.Time, req Request) (Explanation, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	j := &job{Request: req, arrived: now, attempt: 1}
	if err := r.bind(j); err != nil {
		return Explanation{}, err
	}
	if j.strays() {
		j.assigned, _ = r.leastConnected(now, j)
	}
	candidates := r.survey(now, j, true)
	best, reason := r.policyFor(j).choose(j, candidates, 0)
	e := Explanation{
		Model: j.Model, Category: j.Category, Reason: j.reasonFor(reason),
		Pool: candidates[best].member.pool.Name, Backend: candidates[best].member.host.URL,
		PromptTokens: int(math.Round(j.prompt)), OutputTokens: int(math.Round(j.text.Output)),
		Excluded: []Exclusion{},
	}
	for i := range candidates {
		c := &candidates[i]
		_, measured := c.member.Step()
		e.Candidates = append(e.Candidates, Prediction{
			Pool: c.member.pool.Name, Backend: c.member.host.URL, Chosen: i == best,
			Measured: measured, Warm: c.Warm, Fallback: c.Fallen,
			Millis: millis(c.Wait + c.Service()), WaitMillis: millis(c.Wait),
			PrefillMillis: millis(c.Prefill), DecodeMillis: millis(c.Decode), OverheadMillis: millis(c.Overhead),
			OthersMillis: millis(c.Others),
		})
	}
	slices.SortStableFunc(e.Candidates, func(a, b Prediction) int { return cmp.Compare(a.Millis, b.Millis) })
	for _, m := range j.model.members {
		if !j.fits(m) {
			e.Excluded = append(e.Excluded, Exclusion{m.pool.Name, m.host.URL, j.whyNot(m)})
		}
	}
	return e, nil
}

func (j *job) whyNot(m *member) string {
	switch {
	case slices.Contains(j.Skip, m.host.ID):
		return "it can't serve this request"
	case j.Backend != "" && m.host.ID != j.Backend:
		return "another backend holds the state that the request refers to"
	case j.only == "" && m.SameAs() != nil:
		return "it drafts just as it does in pool " + m.SameAs().Name + ", whatever depth it is asked for"
	case j.assigned != nil && j.isMeantFor(m) && m.host.Usable():
		return "an experiment's control has its turn, and chose another"
	case !j.isMeantFor(m) && j.onlyReason == ReasonRule:
		return "a rule allows only " + j.only
	case !j.isMeantFor(m):
		return "the request is pinned to " + j.only
	case m.host.state() != Up:
		return "it is " + string(m.host.state())
	case !m.host.Usable():
		return "its breaker is open"
	}
	return "its context is too small"
}

func millis(seconds float64) float64 { return math.Round(seconds*1e6) / 1000 }
