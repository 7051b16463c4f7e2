package plan

import (
	"slices"
	"time"

	"github.com/draftgate/draftgate/profiles"
)

// leeway is the least that a step may turn out to be, as a share of what was
// expected of it.
const leeway = 0.7

// doubted reports whether a profile is the way out of a collapse, and known only
// from a prior. One that was measured on a busier machine would else keep the
// fleet on a losing draft for good.
func (p *Pilot) doubted(profile *Profile) bool {
	return profile.Depth == 0 && !profile.Predicted && p.pools[profile.Name].served == 0 && p.before != nil && !p.shifted()
}

// hoping returns the model with one profile at the best that it could be: in
// its step time if that is a prediction, and in its acceptance if unsure.
func (p *Pilot) hoping(at int, unsure bool) *Model {
	m := *p.model
	m.Profiles = slices.Clone(m.Profiles)
	profile := &m.Profiles[at]
	if profile.Predicted {
		near := m.nearest(profile)[0]
		profile.Step = min(profile.Step, near.Step*min(float64(profile.workingDepth()+1)/float64(near.workingDepth()+1), 1))
		if len(m.nearest(profile)) > 1 {
			profile.Step = max(profile.Step, leeway*p.model.Profiles[at].Step)
		}
	} else if p.doubted(profile) {
		profile.Step *= leeway
	}
	if unsure {
		for c := range profile.TokensPerStep {
			profile.TokensPerStep[c] = profiles.TokensPerStep(0.95, profile.workingDepth())
		}
	}
	return &m
}

// informed reports whether some backend's replies tell a profile's acceptance.
func (p *Pilot) informed(at int) bool {
	profile := &p.model.Profiles[at]
	return profile.Depth == 0 || slices.ContainsFunc(p.model.kin(profile), func(kin Profile) bool {
		return slices.ContainsFunc(p.backends, func(b *backend) bool { return b.up && b.pool == kin.Name })
	})
}

// trying reports whether a trial has yet to be judged.
func (p *Pilot) trying() bool {
	return slices.ContainsFunc(p.backends, func(b *backend) bool { return b.up && b.check != nil && b.check.Kind == Trial })
}

// trial puts one backend on a profile that was never measured, if that could pay.
func (p *Pilot) trial(now time.Time, today Mix) (best *Switch) {
	if p.trying() {
		return nil
	}
	for at := range p.model.Profiles {
		profile := &p.model.Profiles[at]
		r := p.pools[profile.Name]
		if today[at] > 0 || p.trusted(profile) && !p.doubted(profile) || r.tried && !p.changed.After(r.vacated) {
			continue
		}
		hope := p.hoping(at, !p.informed(at))
		s := p.bestMove(now, hope, today, func(_, to int) bool { return to == at })
		if s == nil {
			continue
		}
		// What is learned on one backend may serve all that could follow it.
		from := hope.index(s.From)
		if gain := max(s.Gain, hope.gain(today, today.moved(from, at, today[from]))); gain <= worthwhile {
			continue
		}
		s.Kind, s.Gain = Trial, p.model.gain(today, today.moved(from, at, 1))
		s.Reason = s.To + " was never measured in service, and may be faster"
		if best == nil || s.Gain > best.Gain {
			best = s
		}
	}
	return best
}

// shifted reports whether the traffic's last change was in its categories. That
// is asked afterwards: a change shows in acceptance before it shows in the shares.
func (p *Pilot) shifted() bool { return shareScore(p.before, p.history.window()) > changeScore/2 }

// retry returns to a deeper draft now and then, when nothing else would show
// that its acceptance has recovered: no backend uses its drafter, or there is
// only one backend.
func (p *Pilot) retry(now time.Time, today Mix) *Switch {
	if p.trying() {
		return nil
	}
	m := p.model
	s := p.bestMove(now, m, today, func(from, to int) bool {
		deeper := m.Profiles[to].workingDepth() > m.Profiles[from].workingDepth()
		if today[to] > 0 || p.informed(to) && !(today.total() == 1 && deeper) {
			return false
		}
		vacated := p.pools[m.Profiles[to].Name].vacated
		for _, kin := range m.kin(&m.Profiles[to]) {
			if last := p.pools[kin.Name].vacated; !p.informed(to) && last.After(vacated) {
				vacated = last // one depth speaks for the others
			}
		}
		doublings := min(1+p.retries, maxDoublings)
		switch {
		case p.hoping(to, true).gain(today, today.moved(from, to, 1)) <= 0:
			doublings += 2 // it would take more than acceptance to make it win
		case p.changed.After(vacated):
			return true
		case today.total() > 1 && p.shifted():
			// These categories draft badly, and nothing collapsed that could recover.
			doublings = maxDoublings + 1
		}
		return now.Sub(vacated) >= p.dwell<<doublings
	})
	if s != nil {
		s.Kind, s.Reason = Trial, "trying "+s.To+" again, to see whether its acceptance has recovered"
	}
	return s
}
