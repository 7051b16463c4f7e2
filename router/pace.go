package router

// A pace is what hardware, profile and load decide, whatever the text: the time
// for a step and for a prompt. Every reply teaches it.
type pace struct {
	// Step is step time against concurrency, over a long run, since the slope
	// shows only as the load varies. Level scales it to the latest replies.
	Step    line `json:"step"`
	Level   mean `json:"level"`
	Prefill line `json:"prefill"` // seconds against uncached tokens
}

// The windows are in replies.
const (
	stepWindow    = 300
	levelWindow   = 10
	prefillWindow = 50
)

// Guesses, for what hasn't been measured. They decide only the first requests.
const (
	guessStep        = 0.02 // seconds, with no draft
	guessDraftCost   = 0.25 // of that, for each drafted token
	guessCrowding    = 0.1  // of a lone step, for each further request
	guessPrefillRate = 1000 // tokens per second
	guessAcceptance  = 0.8
	guessOutput      = 200 // tokens
)

// A stepCurve gives step time by concurrency.
type stepCurve struct{ alone, slope float64 }

func (c stepCurve) at(concurrency float64) float64 { return c.alone + c.slope*(concurrency-1) }

func (c stepCurve) scale(by float64) stepCurve { return stepCurve{c.alone * by, c.slope * by} }

func guessCurve(alone float64) stepCurve { return stepCurve{alone, alone * guessCrowding} }

func (p *pace) longRun() stepCurve {
	load, step := p.Step.centre()
	intercept, slope := p.Step.fit(step*guessCrowding/(1+guessCrowding*(load-1)), 0.5)
	return stepCurve{intercept + slope, slope}
}

func (p *pace) curve() stepCurve { return p.longRun().scale(p.Level.or(1)) }

func (p *pace) addStep(concurrency, seconds, weight float64) {
	p.Step.add(concurrency, seconds, weight, stepWindow)
	p.Level.add(seconds/p.longRun().at(concurrency), weight, levelWindow)
}

// prefill allows for a fixed cost beside the cost for each token: short prompts
// are processed at a fraction of the rate of long ones.
func (p *pace) prefill(tokens float64) float64 {
	size, seconds := p.Prefill.centre()
	fixed, perToken := p.Prefill.fit(seconds/size, size*size/100)
	return fixed + perToken*tokens
}

// knownCurve returns the member's step time from its own replies, its pool's,
// or the prior, if there is any of them.
func (m *member) knownCurve() (stepCurve, bool) {
	if m.pace.Step.Weight > 0 {
		return m.pace.curve(), true
	}
	return m.pool.knownCurve()
}

func (p *pool) knownCurve() (stepCurve, bool) {
	if p.pace.Step.Weight > 0 {
		return p.pace.curve(), true
	}
	curve := guessCurve(p.Prior.StepTime.Seconds())
	if p.Prior.StepSlope > 0 {
		curve.slope = p.Prior.StepSlope.Seconds()
	}
	return curve, p.Prior.StepTime > 0
}

// curve returns the member's step time, guessed from another pool's if need be.
func (m *member) curve() stepCurve {
	if curve, ok := m.knownCurve(); ok {
		return curve
	}
	cost := func(p *pool) float64 { return 1 + guessDraftCost*float64(min(p.workingDepth(), 4)) }
	for _, other := range m.pool.model.pools {
		if curve, ok := other.knownCurve(); ok {
			return curve.scale(cost(m.pool) / cost(other))
		}
	}
	return guessCurve(guessStep * cost(m.pool))
}

// prefill predicts the seconds that the member takes over uncached tokens.
func (m *member) prefill(tokens float64) float64 {
	if m.pace.Prefill.Weight > 0 {
		return m.pace.prefill(tokens)
	}
	if seconds, ok := m.pool.knownPrefill(tokens); ok {
		return seconds
	}
	for _, other := range m.pool.model.pools {
		if seconds, ok := other.knownPrefill(tokens); ok {
			return seconds
		}
	}
	return tokens / guessPrefillRate
}

func (p *pool) knownPrefill(tokens float64) (float64, bool) {
	switch {
	case p.pace.Prefill.Weight > 0:
		return p.pace.prefill(tokens), true
	case p.Prior.PrefillRate > 0:
		return tokens / p.Prior.PrefillRate, true
	}
	return 0, false
}
