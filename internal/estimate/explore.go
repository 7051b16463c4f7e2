package estimate

import (
	"cmp"
	"math"
	"time"
)

// A probe is a real request that goes to a backend which isn't the best choice, to
// find out whether that still holds. It costs a client time, so it is sent once not
// knowing has cost as much.

// Work is what a request is predicted to take on a backend.
type Work struct {
	Prefill, Decode float64
	Overhead        float64 // outside the engine's own timings, such as on the network
	Uncached        float64 // the tokens behind Prefill
	Beside          float64 // the other requests on its device
}

// Service returns the time from sending the request to the end of its reply.
func (w *Work) Service() float64 { return w.Prefill + w.Decode + w.Overhead }

// Doubt is doubt, but zero where that is infinite.
func (b *Backend) Doubt(r *Request, w *Work) float64 {
	if doubt := b.doubt(r, w); !math.IsInf(doubt, 1) && !b.Pool.Model.Frozen {
		return doubt
	}
	return 0
}

// doubt returns the standard deviation that the backend's own speed gives to a request's
// time. It is infinite while the next reply may show an estimate to be a fluke.
func (b *Backend) doubt(r *Request, w *Work) float64 {
	prior, m := &b.Pool.Config.Prior, b.Pool.Model
	// A part that is hardly any of the time isn't worth a probe, however unsure.
	least := w.Service() * noise
	variance := 0.0
	if w.Decode > least && r.Output >= minOutput {
		variance += square(w.Decode * b.speed.step.doubt(m.rounds, w.Beside, prior.StepTime > 0))
	}
	if w.Prefill > least {
		variance += square(w.Prefill * b.speed.prefill.doubt(m.rounds, shortness(w.Uncached), prior.PrefillRate > 0 || w.Prefill < w.Decode))
	}
	if w.Overhead > least {
		if b.overhead.unsettled() && b.speed.prefill.unanswered < Confirmations {
			return math.Inf(1)
		}
		// An overhead tends to end all at once, so a gain is likelier than its variance says.
		variance += outlier * b.overhead.Variance(m.waiting(), m.rounds)
	}
	return math.Sqrt(variance)
}

// doubtAgainst is the doubt that bears on a choice between two backends. Where they are
// one server in two pools, its speed is the same in both, however unsure.
func (b *Backend) doubtAgainst(other *Backend, r *Request, w *Work) float64 {
	switch {
	case len(b.Backends) == 1:
		return b.doubt(r, w)
	case b.Machine != other.Machine:
		return math.Hypot(b.doubt(r, w), b.stepCostDoubt(r, w))
	}
	return b.stepCostDoubt(r, w)
}

// WorthTrying reports whether a request should probe the backend, where its whole cost
// is cost, and bestCost on the best choice, while so many others wait.
//
// Each time that the backend is passed over, its doubt says what that may have lost.
// When those losses add up to what this request would lose by going there, it goes.
// So a backend that may well be the best is tried often, one that is surely far slower
// hardly ever, and an idle one the sooner the more requests wait.
func (b *Backend) WorthTrying(r *Request, w *Work, best *Backend, cost, bestCost float64, waiting int) bool {
	if b.Machine == best.Machine && r.Output < minOutput {
		return false // The two differ only in their steps.
	}
	if b.LastSent == b.Pool.Model.requests || b.Pool == best.Pool && b.LastSent >= best.LastSent {
		return false // It has just had its turn.
	}
	p, doubt := b.Pool, b.doubtAgainst(best, r, w)
	if stats := &p.categories[r.Category]; r.Output >= minOutput && !b.drafts.off() {
		switch {
		case p == best.Pool:
			// A second opinion tells one bad backend from a category that has dropped.
			t := best.drop.tests[r.length]
			if best.drop.lastDiffered && t.Detector >= 1 && t.sources&(1<<r.Category) != 0 {
				return true
			}
		case stats.steps.lower.Detector >= dissent && max(b.speed.step.unanswered, b.stepCost.unanswered) < Confirmations:
			doubt = math.Inf(1) // Its last reply drafted surprisingly well.
		default:
			doubt = math.Hypot(doubt, w.Decode*math.Sqrt(stats.expected.variance)/stats.expected.value)
		}
	}
	if math.IsInf(doubt, 1) {
		return w.Beside == 0 // One at a time, as its last probe may still be running.
	}
	cost = max(cost, bestCost, tiny)
	gap, forgone := math.Log(cost/max(bestCost, tiny)), &b.forgone[r.Category]
	if b.Machine == best.Machine {
		// The server is checked by every reply, and a probe holds up all that wait for it.
		*forgone += expectedGain(gap, doubt/cost) / float64(len(p.Backends))
		return *forgone >= max(gap, noise)*float64(1+waiting)
	}
	// The backends of a pool are alike, so they share the cost of being checked.
	*forgone += (expectedGain(gap, doubt/cost) + routineCost) / float64(len(p.Backends))
	// One reply can't settle a gap that is within its noise, so none is taken to be less.
	return *forgone*float64(1+waiting) >= max(gap, noise)
}

// expectedGain is the mean amount by which a normal variable with this standard
// deviation turns out lower than a rival that is ahead by gap.
func expectedGain(gap, deviation float64) float64 {
	z := gap / max(deviation, tiny)
	return deviation*math.Exp(-z*z/2)/math.Sqrt(2*math.Pi) - gap*math.Erfc(z/math.Sqrt2)/2
}

// probes spaces the probes of a drop. Whether that has ended is the one doubt that
// operators watch, so it has a schedule that they can count on.
type probes struct {
	last     time.Time
	passed   int   // the requests that it covered since the last
	counted  int64 // Model.requests at the latest of those
	misses   int   // bad results in a row
	followUp bool  // a good result, or a restart, has earned another at once
}

func (p *probes) note(good bool) {
	p.followUp = good
	if p.misses++; good {
		p.misses = 0
	}
}

// InDrop reports whether a request falls within a drop on the backend.
func (b *Backend) InDrop(r *Request) bool { return b.dropOf(r) != nil }

// Dropped is InDrop, unless the best choice is in the same drop. It also says whether
// the request should probe that drop.
func (b *Backend) Dropped(r *Request, best *Backend) (dropped, due bool) {
	d, m := b.dropOf(r), b.Pool.Model
	if d == nil || d == best.dropOf(r) || r.Output < minOutput {
		return false, false
	}
	p := &d.probes
	p.last = cmp.Or(p.last, m.now)
	if p.counted != m.requests {
		p.counted = m.requests
		p.passed++
	}
	// Without the wait for more requests after each miss, traffic that is sparser than
	// the interval would be all probes.
	overdue := m.ProbeInterval > 0 && m.now.Sub(p.last) >= m.ProbeInterval && p.passed > min(2*p.misses, probeSpacing/2)
	return true, p.followUp || p.passed >= probeSpacing || overdue
}
