package estimate

// Stored figures are checked, so that a damaged file can't put a NaN into a prediction.

// Sound reports whether all the figures are possible.
func (l *Lengths) Sound() bool {
	return positive(l.Output, l.Tokenizer) && positive(l.ByCategory[:]...) && positive(l.BySize[:]...) &&
		positive(l.Continued[:]...) && Within(l.Template.Sum, l.Template.Weight)
}

// Sound reports whether all the figures are possible.
func (p *SavedPool) Sound() bool {
	ok := p.Speed.sound() && p.Overall.Sound() && p.Variants.sound()
	for _, c := range p.Categories {
		ok = ok && c.Recent.Sound() && c.Long.Sound() && c.Variants.sound() && fractions(c.Usual, c.Drafter)
	}
	for i := range p.Backends {
		b := &p.Backends[i]
		ok = ok && b.Speed.sound() && b.Recent.Sound() && b.Long.Sound() && fractions(b.Hits[:]...) &&
			Within(b.Overhead.Sum, b.Overhead.Weight, b.LoadTime.Sum, b.LoadTime.Weight)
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

func (v *variants) sound() bool { return positive(v.All) && positive(v.Each[:]...) }

func positive(averages ...Average) bool {
	for _, a := range averages {
		if !Within(a.Sum, a.Weight) || a.Weight > tiny && a.Sum == 0 {
			return false
		}
	}
	return true
}

func fractions(averages ...Average) bool {
	for _, a := range averages {
		if !Within(a.Sum, a.Weight) || a.Sum > a.Weight*(1+Margin) {
			return false
		}
	}
	return true
}

// Within reports whether values are neither negative nor beyond any real use.
func Within(values ...float64) bool {
	for _, v := range values {
		if v < 0 || v > largestFigure {
			return false
		}
	}
	return true
}
