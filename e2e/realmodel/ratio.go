package realmodel

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
)

// minPairs leaves the adjustment three pairs to fit its line to when the jackknife
// has taken one out.
const minPairs = 4

// A block is what the statistics need of one proxy's turn.
type block struct {
	// latency is the mean over its counted requests, in seconds.
	latency float64
	// reference is the time of a fixed request, sent straight to the idle servers
	// before and after the block. It shows how slow the machine was, and no policy
	// can influence it.
	reference float64
}

// A pair is two blocks with the same prompts and arrival times. Comparing within
// pairs is what adjusts for the requests' sizes and for bursts of arrivals.
type pair struct{ nginx, gateway block }

// A ratio is nginx's mean latency over draftgate's, with its 95% interval.
type ratio struct{ value, low, high float64 }

// rawRatio takes the latencies as they were measured.
func rawRatio(pairs []pair) ratio {
	return jackknife(pairs, len(pairs)-1, func(pairs []pair) float64 {
		return logRatio(pairs, 0)
	})
}

// adjustedRatio takes out the part of each pair's difference that the machine's
// speed explains. Fitting that slope costs one more degree of freedom.
func adjustedRatio(pairs []pair) ratio {
	return jackknife(pairs, len(pairs)-2, func(pairs []pair) float64 {
		return logRatio(pairs, speedSlope(pairs))
	})
}

// speedSlope returns the power of the reference time that latency grows with. It is
// fitted rather than taken as 1, because queues amplify a slow spell, while noise in
// the reference time makes it a weaker guide.
func speedSlope(pairs []pair) float64 {
	var slowness, latency []float64
	for _, p := range pairs {
		slowness = append(slowness, math.Log(p.nginx.reference/p.gateway.reference))
		latency = append(latency, math.Log(p.nginx.latency/p.gateway.latency))
	}
	if slices.Min(slowness) == slices.Max(slowness) {
		return 0 // there is no line to fit
	}
	_, slope := stat.LinearRegression(slowness, latency, nil, false)
	return slope
}

// logRatio returns the log of the ratio of mean latencies, after moving both blocks
// of each pair to the machine speed halfway between theirs.
func logRatio(pairs []pair, slope float64) float64 {
	var nginx, gateway float64
	for _, p := range pairs {
		correction := math.Pow(p.nginx.reference/p.gateway.reference, slope/2)
		nginx += p.nginx.latency / correction
		gateway += p.gateway.latency * correction
	}
	return math.Log(nginx / gateway)
}

// jackknife finds the standard error of a log ratio by leaving out one pair at a
// time. Pairs are the unit because the requests of a block wait for each other, and
// so aren't independent.
func jackknife(pairs []pair, degreesOfFreedom int, estimate func([]pair) float64) ratio {
	var without []float64
	for i := range pairs {
		without = append(without, estimate(slices.Concat(pairs[:i], pairs[i+1:])))
	}
	standardError := math.Sqrt(float64(len(pairs)-1) * stat.PopVariance(without, nil))
	margin := standardError * distuv.StudentsT{Sigma: 1, Nu: float64(degreesOfFreedom)}.Quantile(0.975)
	centre := estimate(pairs)
	return ratio{value: math.Exp(centre), low: math.Exp(centre - margin), high: math.Exp(centre + margin)}
}

func mean(values []float64) float64 { return stat.Mean(values, nil) }
