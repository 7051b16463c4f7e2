package plan

import (
	"slices"
	"time"

	"github.com/draftgate/draftgate/profiles"
)

// trial puts one backend on a profile that has none, when only running it can show
// whether it would pay. One trial is judged before the next begins.
func (p *Pilot) trial(now time.Time, today Mix) (best *Switch) {
	if slices.ContainsFunc(p.backends, func(b *backend) bool { return b.up && b.check != nil && b.check.Kind == Trial }) {
		return nil
	}
	for at := range p.model.Profiles {
		profile := &p.model.Profiles[at]
		r, unseen := p.pools[profile.Name], p.unseenFor(profile)
		// The baseline is the way out of a collapse. A prior from a busier machine
		// mustn't keep the fleet on a losing draft for good.
		unmeasured := !p.trusted(profile) || profile.Depth == 0 && r.served == 0
		first := unmeasured && (r.served == 0 || p.traffic.Shifted.After(r.occupied))
		if today[at] > 0 || !first && unseen == 0 {
			continue
		}
		hoped := p.model.atBest(at, unseen > 0)
		s := p.bestMove(now, hoped, today, func(_, to int) bool { return to == at })
		if s == nil {
			continue
		}
		// What is learned on one backend may serve all that could follow it.
		from := hoped.index(s.From)
		promising := max(s.Gain, hoped.gain(today, today.moved(from, at, today[from]))) > worthwhile
		switch {
		case first && promising:
			s.Reason = s.To + " was never measured in service, and may be faster"
		case unseen > p.retryWait(now, unseen, promising, today):
			s.Reason = "trying " + s.To + " again, to see whether its acceptance has recovered"
		default:
			continue
		}
		s.Kind, s.Gain = Trial, p.model.gain(today, today.moved(from, at, 1))
		if best == nil || s.Gain > best.Gain {
			best = s
		}
	}
	return best
}

// unseenFor returns how long no backend's replies have told a profile's acceptance.
func (p *Pilot) unseenFor(profile *Profile) time.Duration {
	if profile.Depth == 0 {
		return 0
	}
	unseen := p.observed.Sub(p.pools[profile.Name].occupied)
	for _, other := range p.model.Profiles {
		if other.predicts(profile) {
			unseen = min(unseen, p.observed.Sub(p.pools[other.Name].occupied))
		}
	}
	return unseen
}

// retryWait returns how long a draft that lost goes unseen before it is tried again.
func (p *Pilot) retryWait(now time.Time, unseen time.Duration, promising bool, today Mix) time.Duration {
	switch sinceShift := now.Sub(p.traffic.Shifted); {
	case !promising:
		return p.horizon() // it would take more than acceptance to make it win
	case sinceShift < unseen:
		return 0 // it lost on other traffic
	case today.total() > 1 && sinceShift-unseen < p.horizon():
		return 2 * p.horizon() // the new categories draft badly, and nothing collapsed that could recover
	}
	return p.doubled(p.retries + 1)
}

// atBest returns the model with one profile at the best that it could turn out to
// be: in its step time, and in its acceptance too if that is unknown.
func (m *Model) atBest(at int, acceptanceUnknown bool) *Model {
	hoped := *m
	hoped.Profiles = slices.Clone(m.Profiles)
	profile := &hoped.Profiles[at]
	profile.Step *= leeway
	if acceptanceUnknown {
		for c := range profile.TokensPerStep {
			profile.TokensPerStep[c] = profiles.TokensPerStep(1, profile.workingDepth())
		}
	}
	return &hoped
}
