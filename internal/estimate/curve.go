package estimate

import "math"

// timing is the Quantity of the logarithm of a time.
var timing = Quantity{Noise: noise, Drift: timeDrift, Memory: timeMemory}

// A Line is a time that grows with something: Base + Slope × x.
type Line struct{ Base, Slope float64 }

// At returns the time at x.
func (l Line) At(x float64) float64 { return l.Base + l.Slope*x }

func (l Line) times(factor float64) Line { return Line{l.Base * factor, l.Slope * factor} }

// A Curve learns a Line. The level is learned as a logarithm and follows the
// machine's speed; the slope is a share of that level, and hardly changes. They are
// learned together, so a slow reply at an unfamiliar load is put down to the load,
// and one at a familiar load to the machine. The zero Curve knows nothing.
type Curve struct {
	level Mean    // the logarithm of Base
	slope float64 // the logarithm of Slope / Base

	slopeVariance, covariance float64

	line    Line
	typical Average // x
	// unanswered counts the requests that should have taught it since one last did.
	unanswered int
}

func (c *Curve) measured() bool { return c.level.Weight > 0 }

// rate returns the inverse of the time at the typical x, or zero if that is unknown.
func (c *Curve) rate() float64 {
	if !c.measured() {
		return 0
	}
	return 1 / c.line.At(c.typical.Or(0))
}

// leverage returns how much the logarithm of the time at x changes with slope.
func (c *Curve) leverage(x float64) float64 { return c.line.Slope * x / c.line.At(x) }

// variance is that of the logarithm of the time at x.
func (c *Curve) variance(now, x float64) float64 {
	return max(c.level.Variance(timing, now)+c.leverage(x)*(2*c.covariance+c.leverage(x)*c.slopeVariance), 0)
}

// add takes a sample of the time at x. Until it has one, its slope is the guess's.
func (c *Curve) add(now, x float64, s Sample, guess Line) {
	if !c.measured() {
		c.slope, c.slopeVariance, c.line = math.Log(guess.Slope/guess.Base), square(slopeDoubt), guess
	}
	c.typical.Add(x, s.Weight, LongWindow)
	c.unanswered = 0
	leverage := c.leverage(x)
	s.Value = math.Log(s.Value * c.line.Base / c.line.At(x))

	age := now - c.level.updated
	c.slopeVariance += (square(slopeDoubt) - c.slopeVariance) * age / (age + yieldMemory)
	levelVariance := c.level.Variance(timing, now)
	// These two are the covariances of the level and of the slope with the time at x.
	level, slope := levelVariance+leverage*c.covariance, c.covariance+leverage*c.slopeVariance
	if pull, information, changed := c.level.weigh(timing, now, s, c.variance(now, x)); changed {
		c.pinAt(leverage)
	} else {
		c.level.Usual -= leverage * slope * pull // the machine's speed hasn't changed by this
		c.level.move(level*pull, levelVariance-level*level*information, s)
		c.slope += slope * pull
		c.slopeVariance -= slope * slope * information
		c.covariance -= level * slope * information
	}
	base := math.Exp(c.level.Value)
	c.line = Line{base, base * math.Exp(c.slope)}
}

// pinAt is for a level that was measured at one load only. It is then as unsure as
// the slope that leads from there to zero.
func (c *Curve) pinAt(leverage float64) {
	c.covariance = -leverage * c.slopeVariance
	c.level.variance += leverage * leverage * c.slopeVariance
}

// doubt returns the standard deviation of the time at x, as a share of it. It is
// infinite while a few more replies are needed to tell the truth from a fluke.
func (c *Curve) doubt(now, x float64, hasPrior bool) float64 {
	switch {
	case c.unanswered < Confirmations && c.level.unsettled() && (c.measured() || !hasPrior):
		return math.Inf(1)
	case !c.measured():
		return timeDrift
	}
	return math.Sqrt(c.variance(now, x))
}
