package estimate

import "math"

// A Quantity says how a Mean of its kind behaves.
type Quantity struct {
	Noise  float64 // the standard deviation of one reply, until that is learned
	Drift  float64 // the standard deviation of an estimate that is long out of date
	Memory float64 // the age at which half of that doubt has built up
}

// A Sample is one reply's figure for a Mean.
type Sample struct {
	Value  float64
	Weight float64 // up to 1: how much of a reply it is
	// Shared is the part of the reply's time that it spent beside earlier replies. A
	// stall slows all that run, and should count once and not once for each.
	Shared float64
}

// A Mean is a learned cost with its variance: a Kalman filter that bounds the
// influence of each reply. The zero Mean knows nothing.
type Mean struct {
	Value  float64
	Usual  float64 // Value in the long run
	Weight float64 // the separate replies behind it, up to LongWindow

	variance float64 // of Value, when it was updated
	updated  float64
	scatter  Average // the variance of single replies

	higher, lower run
}

// A run is the latest replies that all surprised a Mean in one direction.
type run struct {
	Detector
	replies Average
}

func (r *run) add(deviations float64, s Sample) {
	weight := s.Weight * (1 - s.Shared)
	evidence := deviations - outlier + 1 // an outlier is clear evidence
	if r.Add(evidence, weight); r.Detector == 0 {
		r.replies = Average{}
	} else if evidence > 0 {
		r.replies.Add(s.Value, weight, ShortWindow)
	}
}

// Variance returns how unsure Value is. That grows with its age, and the faster
// the further it is from the usual: a slow spell is likely to end.
func (m *Mean) Variance(q Quantity, now float64) float64 {
	age := now - m.updated
	return m.variance + (square(q.Drift)+square(m.Value-m.Usual))*age/(age+q.Memory)
}

// replyVariance returns how far single replies lie from the true value.
func (m *Mean) replyVariance(q Quantity) float64 {
	return m.scatter.Toward(square(q.Noise), Confirmations)
}

// unsettled reports whether the cost may well be far lower than Value: it rests on
// too few replies, or the latest were surprisingly good.
func (m *Mean) unsettled() bool { return m.Weight < Confirmations || m.lower.Detector > 0 }

// Add takes a reply. It reports whether the Mean started over, as it does on the
// first reply and after a change.
func (m *Mean) Add(q Quantity, now float64, s Sample) (changed bool) {
	variance := m.Variance(q, now)
	pull, information, changed := m.weigh(q, now, s, variance)
	if !changed {
		m.move(variance*pull, variance*(1-variance*information), s)
	}
	return changed
}

// weigh sets a reply against a prediction with the given variance. Unless the Mean
// starts over, the caller is to move each estimate by pull times its covariance with
// the prediction, and to take information times the square of that off its variance.
func (m *Mean) weigh(q Quantity, now float64, s Sample, variance float64) (pull, information float64, changed bool) {
	m.updated = now
	replyVariance := m.replyVariance(q)
	surprise, spread := s.Value-m.Value, math.Sqrt(variance+replyVariance)
	// Replies are often far too slow, and never far too fast. So while few are
	// known, a much faster one shows that those were flukes.
	if m.Weight == 0 || m.Weight < Confirmations && surprise < -outlier*spread {
		*m = Mean{Usual: s.Value, Weight: 1, updated: now}
		m.jump(q, s.Value, s.Weight)
		return 0, 0, true
	}
	m.higher.add(surprise/spread, s)
	m.lower.add(-surprise/spread, s)
	for _, r := range []run{m.higher, m.lower} {
		if r.Alarmed() {
			m.jump(q, r.replies.Or(0), r.replies.Weight)
			return 0, 0, true
		}
	}

	// An outlier counts for less, and so takes little doubt away either.
	trust, weight := 1.0, s.Weight
	if bound := outlier * spread; math.Abs(surprise) > bound {
		trust, weight = bound/math.Abs(surprise), weight*(1-s.Shared)
	}
	m.scatter.Add(square(trust*surprise/spread)*replyVariance, weight, ShortWindow)
	information = trust * weight / (weight*variance + replyVariance)
	return information * surprise, information, false
}

func (m *Mean) move(by, variance float64, s Sample) {
	m.Value, m.variance = m.Value+by, variance
	m.Weight = min(m.Weight+1-s.Shared, LongWindow)
	m.Usual += (m.Value - m.Usual) * (1 - s.Shared) / m.Weight
}

// jump sets the Mean to a value that so many replies have shown.
func (m *Mean) jump(q Quantity, value, replies float64) {
	m.Value, m.variance = value, m.replyVariance(q)/replies
	m.higher, m.lower = run{}, run{}
}

// A belief is a value with its variance.
type belief struct{ value, variance float64 }

// and combines two independent beliefs about one value.
func (b belief) and(other belief) belief {
	share := b.variance / (b.variance + other.variance)
	return belief{b.value + (other.value-b.value)*share, other.variance * share}
}
