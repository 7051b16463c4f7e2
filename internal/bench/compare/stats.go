package compare

import (
	"math"
	"math/rand/v2"
	"slices"
)

const (
	// resamples is the size of the bootstrap.
	resamples = 20_000
	// minPairs is the fewest pairs that give a verdict. Five agree by chance one
	// time in 16, which is more than a 95% interval allows.
	minPairs = 6
)

// A Verdict says how the later runs differ from the earlier ones.
type Verdict string

// The verdicts.
const (
	Faster  Verdict = "faster"
	Slower  Verdict = "slower"
	Unclear Verdict = "no clear difference"
)

// A Metric is one figure of a group, before and after. Ratios are after / before.
type Metric struct {
	BeforeMedian float64    `json:"before_median"`
	AfterMedian  float64    `json:"after_median"`
	BeforeRange  [2]float64 `json:"before_range"`
	AfterRange   [2]float64 `json:"after_range"`
	Ratio        float64    `json:"paired_ratio_median"`
	Interval     [2]float64 `json:"paired_ratio_95pct_interval"`
	Pairs        int        `json:"pairs"`
	Verdict      Verdict    `json:"verdict"`

	isTime bool // less is better
}

// summarize takes positive values, paired by index.
func summarize(before, after []float64, isTime bool, seed uint64) Metric {
	ratios := make([]float64, len(before))
	for i := range ratios {
		ratios[i] = after[i] / before[i]
	}
	slices.Sort(ratios)
	slices.Sort(before)
	slices.Sort(after)
	last := len(ratios) - 1
	m := Metric{
		BeforeMedian: round(quantile(before, 0.5)),
		AfterMedian:  round(quantile(after, 0.5)),
		BeforeRange:  [2]float64{before[0], before[last]},
		AfterRange:   [2]float64{after[0], after[last]},
		Ratio:        round(quantile(ratios, 0.5)),
		Interval:     bootstrap(ratios, seed),
		Pairs:        len(ratios),
		isTime:       isTime,
	}
	m.Verdict = m.judge(0)
	return m
}

// judge looks for a change in speed that is surely more than a fraction.
func (m Metric) judge(tolerance float64) Verdict {
	low, high := m.Interval[0], m.Interval[1]
	if m.isTime {
		low, high = 1/high, 1/low
	}
	switch {
	case m.Pairs < minPairs:
		return Unclear
	case high < 1-tolerance:
		return Slower
	case low > 1+tolerance:
		return Faster
	default:
		return Unclear
	}
}

// bootstrap returns the 95% percentile interval of the median of sorted values.
// Each call starts from the seed, so that no interval depends on the others.
func bootstrap(sorted []float64, seed uint64) [2]float64 {
	random := rand.New(rand.NewPCG(seed, 0))
	n := len(sorted)
	medians, draws := make([]float64, resamples), make([]int, n)
	for r := range medians {
		// Counting the draws of each value saves sorting every resample.
		clear(draws)
		for range n {
			draws[random.IntN(n)]++
		}
		i, seen := 0, draws[0]
		for _, rank := range [2]int{(n - 1) / 2, n / 2} {
			for seen <= rank {
				i++
				seen += draws[i]
			}
			medians[r] += sorted[i] / 2
		}
	}
	slices.Sort(medians)
	return [2]float64{round(quantile(medians, 0.025)), round(quantile(medians, 0.975))}
}

func quantile(sorted []float64, q float64) float64 {
	whole, part := math.Modf(q * float64(len(sorted)-1))
	i := int(whole)
	return sorted[i] + part*(sorted[min(i+1, len(sorted)-1)]-sorted[i])
}

// round drops the noise of binary fractions.
func round(x float64) float64 { return math.Round(x*1e6) / 1e6 }
