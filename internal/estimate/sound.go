package estimate

import (
	"math"
	"slices"
)

// Sound reports whether all the figures are possible, so that a damaged file can't put a
// NaN into a prediction.
func (s *Saved) Sound() bool {
	l := &s.Lengths
	return positive(slices.Concat(l.ByCategory[:], l.BySize[:], l.Continued[:], []Average{l.Output, l.Tokenizer})...) &&
		Within(l.Template.Sum, l.Template.Weight) && !slices.ContainsFunc(s.Pools, func(p savedPool) bool { return !p.sound() })
}

func (p *savedPool) sound() bool {
	ok := p.Speed.sound() && p.Overall.Sound() && positive(p.Variants.All) && positive(p.Variants.Each[:]...)
	for _, effect := range p.Traits {
		ok = ok && Within(math.Abs(effect.Sum), effect.Weight)
	}
	for _, c := range p.Categories {
		ok = ok && Within(c.UsualSteps) && c.Recent.Sound() && c.Long.Sound() && fractions(c.Usual, c.Drafter) && fractions(c.Mix[:]...)
	}
	for i := range p.Backends {
		b := &p.Backends[i]
		ok = ok && b.Speed.sound() && b.Recent.Sound() && b.Long.Sound() && fractions(b.Hits[:]...) &&
			Within(b.Overhead.Sum, b.Overhead.Weight, b.LoadTime.Sum, b.LoadTime.Weight, b.CacheTokens) && positive(b.StepFactor) && b.Rule.sound()
	}
	return ok
}

// Sound reports whether all the figures are possible.
func (t *Tally) Sound() bool {
	return Within(t.Weight, t.Steps, t.A, t.Drafted, t.Accepted) && (t.Weight == 0 || t.Steps > 0)
}

func (s *savedSpeed) sound() bool { return s.Step.sound() && s.Prefill.sound() && positive(s.Level) }

func (s *sums) sound() bool {
	return Within(s.Weight, s.X, s.Y, s.XX, s.XY) && (s.Weight == 0 || s.X >= s.Weight*(1-Margin) && s.Y > 0)
}

func positive(averages ...Average) bool {
	return !slices.ContainsFunc(averages, func(a Average) bool { return !Within(a.Sum, a.Weight) || a.Weight > tiny && a.Sum == 0 })
}

func fractions(averages ...Average) bool {
	return !slices.ContainsFunc(averages, func(a Average) bool { return !Within(a.Sum, a.Weight*(1+Margin)-a.Sum) })
}

// Within reports whether values are neither negative nor beyond any real use.
func Within(values ...float64) bool {
	return slices.Min(values) >= 0 && slices.Max(values) <= largestFigure
}
