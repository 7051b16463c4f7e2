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
		// A prior is of other prompts and another day, so it doesn't spare a profile its trial.
		first := r.served == 0 || !p.trusted(profile) && p.traffic.Shifted.After(r.occupied)
		if today[at] > 0 || !first && unseen == 0 {
			continue
		}
		hoped := p.model.atBest(at, p.bestPace(profile), unseen > 0)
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
		// Drafts that don't predict each other take turns, so that several cost no more time than one.
		case unseen > time.Duration(p.unseenDrafts())*p.retryWait(now, profile, promising, today):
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

// unseenDrafts returns how many trials it would take to see every profile's acceptance.
func (p *Pilot) unseenDrafts() (trials int) {
	for i := range p.model.Profiles {
		profile := &p.model.Profiles[i]
		if p.unseenFor(profile) > 0 && !slices.ContainsFunc(p.model.Profiles[:i], func(o Profile) bool { return o.predicts(profile) }) {
			trials++
		}
	}
	return trials
}

// retryWait returns how long a draft that lost goes unseen before it is tried again.
func (p *Pilot) retryWait(now time.Time, profile *Profile, promising bool, today Mix) time.Duration {
	unseen := p.unseenFor(profile)
	drafterRuns := slices.ContainsFunc(p.model.Profiles, func(o Profile) bool {
		return o.Depth != 0 && o.Drafter == profile.Drafter && today[p.model.index(o.Name)] > 0
	})
	switch sinceShift := now.Sub(p.traffic.Shifted); {
	case !promising:
		return p.horizon() // it would take more than acceptance to make it win
	case sinceShift < unseen:
		return 0 // it lost on other traffic
	case drafterRuns:
		return p.horizon() // it lost to its own drafter's other settings, and not in a collapse
	case today.total() > 1 && sinceShift-unseen < p.horizon():
		return 2 * p.horizon() // the new categories draft badly, and nothing collapsed that could recover
	}
	return p.doubled(p.retries + 1)
}

// bestPace returns the best that a profile's speeds could turn out to be.
func (p *Pilot) bestPace(profile *Profile) pace {
	if p.pools[profile.Name].served > 0 {
		return pace{step: leeway, prefill: 1}
	}
	// Priors that were measured on a busier machine are all too slow alike.
	best := pace{1, 1}
	if p.fleet.pool(profile.Name).Prior.StepTime > 0 {
		for _, other := range p.model.Profiles {
			prior := p.fleet.pool(other.Name).Prior
			best.step = min(best.step, ratio(other.Step, prior.StepTime.Seconds()))
			best.prefill = min(best.prefill, ratio(prior.PrefillRate, other.PrefillRate))
		}
	}
	return pace{leeway * best.step, leeway * best.prefill}
}

// atBest returns the model with one profile at the best that it could turn out to
// be: in its speeds, and in its acceptance too if that is unknown.
func (m *Model) atBest(at int, pace pace, acceptanceUnknown bool) *Model {
	hoped := *m
	hoped.Profiles = slices.Clone(m.Profiles)
	hoped.Profiles[at] = *m.Profiles[at].at(pace)
	if profile := &hoped.Profiles[at]; acceptanceUnknown {
		for c, expected := range profile.TokensPerStep {
			// N-grams may yield more than the depth, which bounds only a drafter.
			profile.TokensPerStep[c] = max(expected, profiles.TokensPerStep(1, profile.workingDepth()))
		}
	}
	return &hoped
}
