package router

// A mean is a weighted average that favours recent values.
type mean struct {
	Sum    float64 `json:"sum,omitempty"`
	Weight float64 `json:"weight,omitempty"`
}

// add takes a value. Old ones fade so that the total weight stays under window.
func (m *mean) add(value, weight, window float64) {
	keep := fade(weight, window)
	m.Sum = m.Sum*keep + value*weight
	m.Weight = m.Weight*keep + weight
}

// lean returns the mean, drawn toward a parent's value as if that had been seen
// with the given weight, which must be positive.
func (m *mean) lean(parent, weight float64) float64 {
	return (m.Sum + parent*weight) / (m.Weight + weight)
}

// or returns the mean, or the given value if there is none yet.
func (m *mean) or(value float64) float64 {
	if m.Weight == 0 {
		return value
	}
	return m.Sum / m.Weight
}

func fade(weight, window float64) float64 { return max(1-weight/window, 0) }

// A line is a weighted least-squares fit that favours recent points.
type line struct {
	Weight float64 `json:"weight,omitempty"`
	X      float64 `json:"x,omitempty"`
	Y      float64 `json:"y,omitempty"`
	XX     float64 `json:"xx,omitempty"`
	XY     float64 `json:"xy,omitempty"`
}

func (l *line) add(x, y, weight, window float64) {
	keep := fade(weight, window)
	l.Weight = l.Weight*keep + weight
	l.X = l.X*keep + weight*x
	l.Y = l.Y*keep + weight*y
	l.XX = l.XX*keep + weight*x*x
	l.XY = l.XY*keep + weight*x*y
}

func (l *line) centre() (x, y float64) { return l.X / l.Weight, l.Y / l.Weight }

// fit returns the line through the centre of the points, which must be
// positive. Its slope leans on a guess until the points' spread (their weighted
// squared distance from the centre) outweighs firmness. Neither result is
// negative, since these lines are costs.
func (l *line) fit(guess, firmness float64) (intercept, slope float64) {
	x, y := l.centre()
	slope = (l.XY - x*l.Y + firmness*guess) / (max(l.XX-x*l.X, 0) + firmness)
	slope = clamp(slope, 0, y/x)
	return max(y-slope*x, 0), slope
}

func clamp(v, low, high float64) float64 { return min(max(v, low), high) }
