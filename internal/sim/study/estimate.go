package study

import (
	"math"

	"github.com/draftgate/draftgate/internal/stats"
)

// An Estimate is a mean over seeds. With two or more, it has a 95% interval.
type Estimate struct {
	Value    float64   `json:"value"`
	Interval []float64 `json:"interval,omitempty"` // low, high
}

func mean(values []float64) Estimate {
	var e Estimate
	n := float64(len(values))
	for _, v := range values {
		e.Value += v / n
	}
	if n < 2 {
		return e
	}
	variance := 0.0
	for _, v := range values {
		variance += (v - e.Value) * (v - e.Value) / (n - 1)
	}
	half := stats.StudentT(len(values)-1) * math.Sqrt(variance/n)
	e.Interval = []float64{e.Value - half, e.Value + half}
	return e
}

func geometricMean(values []float64) Estimate {
	if len(values) == 0 {
		return Estimate{}
	}
	var logs []float64
	for _, v := range values {
		logs = append(logs, math.Log(v))
	}
	e := mean(logs)
	e.Value = math.Exp(e.Value)
	for i, bound := range e.Interval {
		e.Interval[i] = math.Exp(bound)
	}
	return e
}
