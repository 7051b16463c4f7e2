package bench

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/draftgate/draftgate/internal/bench/paired"
)

// leastLead is the smallest lead that makes a winner. Two servers that run the same settings
// can differ steadily by less.
const leastLead = 1.02

// winner returns the label of the target that decodes fastest under the lightest load, if it
// is surely ahead of every other. The verdict says so, or why there is none. It is empty if
// there is nothing to compare.
func (r *Result) winner() (label, verdict string) {
	if len(r.Entries) == 0 {
		return "", ""
	}
	entries := r.lightest()
	if len(entries) < 2 {
		return "", ""
	}
	speed := func(e Entry) float64 { return Summarize(r.runsOf(e)).TokensPerSecond }
	slices.SortStableFunc(entries, func(a, b Entry) int { return cmp.Compare(speed(b), speed(a)) })
	leader := &entries[0]
	for _, other := range entries[1:] {
		ratios := speedRatios(r.runsOf(*leader), r.runsOf(other))
		if len(ratios) < paired.MinPairs {
			return "", fmt.Sprintf("No clear winner %s: %s and %s have %d requests in common, and it takes %d to tell a lead from noise. Raise --repeats.",
				leader.setting(), leader.label(), other.label(), len(ratios), paired.MinPairs)
		}
		low, high := paired.Interval(ratios, 1)
		lead := fmt.Sprintf("%s decodes the median request %.2f times as fast as %s (95%% interval %.2f to %.2f)",
			leader.label(), paired.Quantile(ratios, 0.5), other.label(), low, high)
		if low <= leastLead {
			return "", fmt.Sprintf("No clear winner %s: %s, which is not a sure lead.", leader.setting(), lead)
		}
		if verdict == "" {
			verdict = fmt.Sprintf("Fastest %s: %s.", leader.setting(), lead)
		}
	}
	return leader.Target, verdict
}

// speedRatios returns the sorted ratios of two targets' decoding speeds, for each request
// that both answered.
func speedRatios(runs, others []Run) (ratios []float64) {
	speeds := map[int]float64{}
	for _, run := range others {
		speeds[run.Repeat] = Summarize([]Run{run}).TokensPerSecond
	}
	for _, run := range runs {
		if lead := ratio(Summarize([]Run{run}).TokensPerSecond, speeds[run.Repeat]); lead > 0 {
			ratios = append(ratios, lead)
		}
	}
	slices.Sort(ratios)
	return ratios
}
