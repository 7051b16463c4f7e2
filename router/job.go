package router

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/draftgate/draftgate/internal/estimate"
	"github.com/draftgate/draftgate/profiles"
)

// A job is a request from Submit until its last attempt ends.
type job struct {
	Request
	ticket  Ticket
	arrived time.Time // its age counts from here, across attempts
	queued  time.Time // this attempt's start

	attempt int
	crashes int // attempts that a backend took and then failed
	// plainOnly keeps a retry away from speculation, which may have been the cause.
	plainOnly bool

	// The rest follows from the plan and the fleet; see Router.bind.
	model      *model
	only       string // the pool or role that it must go to
	onlyReason Reason
	prefer     string
	minContext int
	assigned   *member // by its Control; see control.go

	text           estimate.Request
	prompt, shared float64 // predicted tokens

	holders   []holder
	sharers   int
	continued bool // it is a conversation's later turn
	last      lastTurn
	sessionOn *instance // where its session was served, if it has no holder

	// While it waits:
	claim     *host         // the host that it expects
	claimed   time.Duration // zero while it leaves that host's slots to others
	continues *cachedPrompt // which lists it as waiting
	deferred  bool          // it has passed up a free slot for the sake of others' caches
	prospects []prospect    // by pool; see job.rank
	typical   float64       // its seconds of service, averaged over its candidates' speeds
}

// bind works out where the job may go, or why it can go nowhere.
func (r *Router) bind(j *job) error {
	m := r.models[j.Model]
	if m == nil {
		return fmt.Errorf("%w %.64q", ErrUnknownModel, j.Model)
	}
	if j.Pin != "" && !m.has(j.Pin) {
		return m.unknownPool(j.Pin)
	}
	had := j.assigned
	j.model, j.assigned = m, nil
	r.applyRules(j)
	if j.Backend != "" {
		// The backend beats rules and pins, which only choose among its own pools.
		if h := r.hosts[j.Backend]; h == nil || h.instanceOf(m) == nil || !h.instanceOf(m).has(j.only) {
			j.only = ""
		}
		j.onlyReason = ReasonAffinity
	}

	j.text = estimate.NewRequest(j.Category, j.PromptTokens, j.Greedy, j.Thinking)
	j.text.Odds, j.text.Traits = &j.Odds, j.traits()
	j.prompt = max(m.Lengths.Prompt(j.PromptTokens), float64(j.MinPromptTokens))
	j.shared = min(m.Lengths.Prompt(j.Shared.Tokens), j.prompt)
	m.recall(j)
	if !j.NoOutput {
		j.text.Output = j.limit(m.Lengths.Reply(j.Category, j.PromptTokens, j.continued))
	}
	if err := j.fitContext(); err != nil {
		return err
	}
	j.assigned = j.reassign(had)
	return nil
}

// reasonFor returns why the job goes to its candidate, given why that was the best of them.
func (j *job) reasonFor(best Reason) Reason {
	switch {
	case j.attempt > 1:
		return ReasonFailover
	case j.only != "" || j.Backend != "":
		return j.onlyReason
	case j.assigned != nil:
		return ReasonControl
	}
	return best
}

// limit cuts a number of output tokens to what the client allows.
func (j *job) limit(n float64) float64 { return min(n, cmp.Or(float64(j.MaxOutput), n)) }

// longest returns the most tokens that the prompt and the reply may come to.
func (j *job) longest() float64 {
	return j.prompt + cmp.Or(float64(j.MaxOutput), patienceFactor*j.text.Output)
}

// unknownPool returns the error for a pin that means none of the model's pools.
func (m *model) unknownPool(pin string) error {
	var why string
	if slices.Contains(profiles.Roles(), profiles.Role(pin)) &&
		slices.ContainsFunc(m.members, func(each *member) bool { return each.DepthHandling() != estimate.Followed }) {
		why = ": a server ignores or caps the depth in a request, and no pool drafts as that role does"
	}
	return fmt.Errorf("%w %.64q%s; choose one of %s", ErrUnknownPool, pin, why, strings.Join(m.choices(), ", "))
}

// choices lists the names that a pin may use.
func (m *model) choices() []string {
	var names []string
	for _, p := range m.pools {
		names = append(names, p.Name)
	}
	for _, role := range profiles.Roles() {
		if m.has(string(role)) && !slices.Contains(names, string(role)) {
			names = append(names, string(role))
		}
	}
	return names
}

// applyRules follows the first rule that matches and names a pool of the model.
// Only beats a pin.
func (r *Router) applyRules(j *job) {
	j.only, j.onlyReason, j.prefer = j.Pin, ReasonPinned, ""
	// llama-server gives zeros for logprobs while it speculates, so a preference
	// that wasn't written for them yields to a baseline.
	if j.Features&Logprobs != 0 && j.model.has(string(profiles.Baseline)) {
		j.prefer = string(profiles.Baseline)
	}
	for i := range r.plan.Rules {
		rule := &r.plan.Rules[i]
		switch {
		case !rule.matches(&j.Request):
		case rule.Only != "" && j.model.has(rule.Only):
			j.only, j.onlyReason, j.prefer = rule.Only, ReasonRule, ""
			return
		case rule.Prefer != "" && j.model.has(rule.Prefer):
			if j.prefer == "" || rule.Has&Logprobs != 0 {
				j.prefer = rule.Prefer
			}
			return
		}
	}
}

// fitContext sets the least context that a backend needs for the job: room for
// the prompt and the likely reply, or failing that the largest there is, whose
// backend then judges the size for itself.
func (j *job) fitContext() error {
	largest, largestUsable, inPool := 0, 0, false
	for _, m := range j.model.members {
		if j.isMeantFor(m) {
			largest, inPool = max(largest, m.host.context()), true
		}
		if j.permits(m) && m.host.expected() {
			largestUsable = max(largestUsable, m.host.context())
		}
	}
	switch {
	case inPool && largest < j.MinPromptTokens:
		return fmt.Errorf("%w: it has at least %d tokens, and the largest context holds %d", ErrTooLong, j.MinPromptTokens, largest)
	case largestUsable == 0 && j.only != "":
		return fmt.Errorf("%w in pool %q of model %q%s", ErrNoBackend, j.only, j.Model, j.refusal())
	case largestUsable == 0:
		return fmt.Errorf("%w for model %q%s", ErrNoBackend, j.Model, j.refusal())
	case largestUsable < j.MinPromptTokens:
		return fmt.Errorf("%w with a context of %d tokens for model %q", ErrNoBackend, j.MinPromptTokens, j.Model)
	}
	j.minContext = min(int(min(j.prompt+j.text.Output, math.MaxInt32)), largestUsable)
	return nil
}

// isMeantFor reports whether the job's pin, rule or stored state leaves it the member.
func (j *job) isMeantFor(m *member) bool {
	return (j.only == "" || m.pool.is(j.only)) && (j.Backend == "" || m.host.ID == j.Backend)
}

// permits applies the limits that don't depend on the member's health. A member that is
// no different from another of its host gets only the jobs that must go to its pool.
func (j *job) permits(m *member) bool {
	if same := m.SameAs(); same != nil && (j.only == "" || m.pool.Name != j.only && string(same.Role) == j.only) {
		return false
	}
	return j.isMeantFor(m) &&
		(j.assigned == nil || j.assigned == m) &&
		(!j.plainOnly || m.pool.Role == profiles.Baseline) &&
		!slices.Contains(j.Skip, m.host.ID)
}

func (j *job) fits(m *member) bool {
	return j.permits(m) && m.host.expected() && m.host.context() >= j.minContext
}

func (j *job) fitsHost(h *host) bool {
	in := h.instanceOf(j.model)
	return in != nil && slices.ContainsFunc(in.members, j.fits)
}

func (j *job) traits() (traits estimate.Traits) {
	if j.Features&Tools != 0 {
		traits |= estimate.Tools
	}
	if j.AfterTool {
		traits |= estimate.AfterTool
	}
	if j.Material {
		traits |= estimate.Material
	}
	return traits
}
