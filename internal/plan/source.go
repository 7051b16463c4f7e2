package plan

import (
	"errors"
	"fmt"
	"slices"

	"github.com/draftgate/draftgate/profiles"
	"github.com/draftgate/draftgate/router"
)

// FromStatus returns the model that a router's learned state gives, without a
// Rate, and the mix that runs.
func FromStatus(fleet Fleet, status *router.ModelStatus) (*Model, Mix, error) {
	m, today := &Model{}, make(Mix, len(status.Pools))
	all, running := ledger{}, ledger{}
	for i, pool := range status.Pools {
		m.Profiles = append(m.Profiles, profileOf(fleet.pool(pool.Name), &pool))
		var row [profiles.NumCategories]tally
		for _, c := range pool.Categories {
			t := tallyOf(&c)
			if c.TokensPerStep != nil {
				t.steps = (t.output - t.replies) / *c.TokensPerStep // that figure favours recent replies
			}
			row[c.Category] = t
		}
		for _, b := range pool.Backends {
			if b.State != router.Down {
				today[i]++
				running[pool.Name] = row
			}
		}
		all[pool.Name] = row
	}
	if m.Traffic = trafficOf(all); len(m.Traffic) == 0 || !m.fill() {
		return nil, nil, errors.New("no reply has been measured yet; send it some traffic, or plan from the results of bench")
	}
	for i := range m.Profiles {
		// What an empty pool once saw stands only where no running pool knows better.
		m.learnYield(&m.Profiles[i], all)
		m.learnYield(&m.Profiles[i], running)
	}
	return m, today, nil
}

// A Measurement is what a benchmark found of one profile.
type Measurement struct {
	Name  string
	Depth int // or profiles.UnknownDepth
	Prior profiles.Prior
}

// FromMeasurements returns the model of benchmarked profiles, without a Rate.
func FromMeasurements(measured []Measurement, traffic []Class, slots int) (*Model, error) {
	m := &Model{Traffic: traffic}
	for _, one := range measured {
		if one.Prior.StepTime <= 0 {
			continue
		}
		p := Profile{
			Name: one.Name, Depth: one.Depth, Slots: slots, PrefillRate: one.Prior.PrefillRate,
			Step: one.Prior.StepTime.Seconds(), Slope: one.Prior.StepSlope.Seconds(),
		}
		if slots > 1 && p.Slope <= 0 {
			return nil, fmt.Errorf("%s wasn't measured under load; bench it at several concurrencies, or plan for one slot", one.Name)
		}
		for c, yield := range one.Prior.ByCategory {
			if yield == 0 {
				yield = one.Prior.TokensPerStep
			}
			p.TokensPerStep[c] = max(yield, 1)
		}
		m.Profiles = append(m.Profiles, p)
	}
	if len(m.Profiles) == 0 || !m.fill() {
		return nil, errors.New("no profile has a measured step time")
	}
	return m, nil
}

// UsualDepths returns the depths worth predicting: from none to one past the
// deepest, since the error grows with the distance.
func (m *Model) UsualDepths() (depths []int) {
	const most = 8
	deepest := -1
	for _, p := range m.Profiles {
		if p.Depth > 0 && !p.Irregular && !p.Predicted {
			deepest = max(deepest, p.Depth+1)
		}
	}
	for depth := range min(deepest, most) + 1 {
		depths = append(depths, depth)
	}
	return depths
}

// Predict adds a profile for each depth that the model lacks, from the measured
// draft that is nearest to it.
func (m *Model) Predict(depths []int) error {
	for _, depth := range depths {
		if slices.ContainsFunc(m.Profiles, func(p Profile) bool { return p.Depth == depth }) {
			continue
		}
		p := Profile{Name: fmt.Sprint("depth-", depth), Depth: depth, Predicted: true}
		for m.index(p.Name) >= 0 {
			p.Name += "'"
		}
		near := m.nearest(&p)
		at := slices.IndexFunc(near, func(o *Profile) bool { return o.Depth > 0 && !o.Irregular })
		if at < 0 {
			return fmt.Errorf("can't predict depth %d: no draft of a known, fixed depth has been measured", depth)
		}
		p.Drafter = near[at].Drafter
		for c, yield := range near[at].TokensPerStep {
			p.TokensPerStep[c] = profiles.TokensPerStep(profiles.TokenAcceptance(yield, near[at].Depth), depth)
		}
		m.Profiles = append(m.Profiles, p)
	}
	m.fill()
	return nil
}

// SetLoad sets the Rate to a share of what so many backends can serve on the
// best measured profile.
func (m *Model) SetLoad(load float64, backends int) {
	m.Rate = 0
	for i, p := range m.Profiles {
		if mix := make(Mix, len(m.Profiles)); !p.Predicted {
			mix[i] = backends
			m.Rate = max(m.Rate, load*m.Capacity(mix))
		}
	}
}
