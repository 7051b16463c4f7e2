package experiment

import (
	"math"

	"github.com/draftgate/draftgate/internal/history"
	"github.com/draftgate/draftgate/internal/stats"
)

// sums are what a ratio needs of a group of requests.
type sums struct {
	// seconds covers the requests that got no answer too, or a side could gain by giving up
	// on its slow ones. The rest is of the answered ones.
	seconds, answered, answeredSeconds float64

	// These give the regression of the seconds on the input and output tokens.
	in, out, inIn, inOut, outOut, inSeconds, outSeconds float64

	// slowness sums, for each answer, the logarithm of how slow the machine was in its block.
	slowness float64
}

func (s *sums) add(r *history.Record) {
	t, in, out := r.TotalSeconds, float64(r.InputTokens), float64(r.OutputTokens)
	if r.Outcome != history.OK {
		s.seconds += t
		return
	}
	*s = s.plus(1, &sums{t, 1, t, in, out, in * in, in * out, out * out, in * t, out * t, 0})
}

// plus returns s + k × o.
func (s *sums) plus(k float64, o *sums) sums {
	return sums{
		s.seconds + k*o.seconds, s.answered + k*o.answered, s.answeredSeconds + k*o.answeredSeconds,
		s.in + k*o.in, s.out + k*o.out, s.inIn + k*o.inIn, s.inOut + k*o.inOut, s.outOut + k*o.outOut,
		s.inSeconds + k*o.inSeconds, s.outSeconds + k*o.outSeconds, s.slowness + k*o.slowness,
	}
}

func (s *sums) secondsPerAnswer() float64 { return max(s.seconds, leastSeconds) / s.answered }

// leastSeconds keeps logarithms finite.
const leastSeconds = 1e-9

// logRatio compares the sides as they were measured.
func logRatio(sides *[2]sums) float64 {
	return math.Log(sides[control].secondsPerAnswer() / sides[draftgate].secondsPerAnswer())
}

// adjustedRatio takes out what the sides owe to luck: the sizes of their requests, and the
// machine's speed if that explains much. Where it doesn't, the backends drift each by itself.
// draftgate gains by using each while it is fast, and an adjustment would take that gain away.
func adjustedRatio(rounds [][2]sums, freedom int) *Ratio {
	const muchNarrower = 0.75
	bySize := func(sides *[2]sums) float64 { return logRatio(sides) - logRatioOfSizes(sides) }
	bySpeedToo := func(sides *[2]sums) float64 {
		c, d := &sides[control], &sides[draftgate]
		return bySize(sides) - (c.slowness/c.answered - d.slowness/d.answered)
	}
	ratio, withSpeed := jackknife(rounds, freedom, bySize), jackknife(rounds, freedom, bySpeedToo)
	if withSpeed.margin() < muchNarrower*ratio.margin() {
		return withSpeed
	}
	return ratio
}

// margin is half of the interval's width, as a logarithm.
func (r *Ratio) margin() float64 { return math.Log(r.High / r.Value) }

// logRatioOfSizes returns the ratio that the sizes of the sides' requests alone would give.
func logRatioOfSizes(sides *[2]sums) float64 {
	// Fit what a token adds to a request's time, as a share of its side's mean. The two ones
	// keep the fit solvable where all requests have one size.
	inIn, outOut := 1.0, 1.0
	var inOut, inTime, outTime float64
	for i := range sides {
		s := &sides[i]
		mean := max(s.answeredSeconds, leastSeconds) / s.answered
		inIn += s.inIn - s.in*s.in/s.answered
		inOut += s.inOut - s.in*s.out/s.answered
		outOut += s.outOut - s.out*s.out/s.answered
		inTime += s.inSeconds/mean - s.in
		outTime += s.outSeconds/mean - s.out
	}
	determinant := inIn*outOut - inOut*inOut
	if determinant <= 0 {
		return 0
	}
	perInput, perOutput := (inTime*outOut-outTime*inOut)/determinant, (outTime*inIn-inTime*inOut)/determinant

	both := sides[draftgate].plus(1, &sides[control])
	size := func(s *sums) float64 {
		const least = 0.1 // A straight line is no guide that far from the mean.
		return max(1+perInput*(s.in/s.answered-both.in/both.answered)+perOutput*(s.out/s.answered-both.out/both.answered), least)
	}
	return math.Log(size(&sides[control]) / size(&sides[draftgate]))
}

// jackknife finds the interval of a log ratio by leaving out one round at a time. Rounds are
// the unit because the requests of a block wait for each other, and neighbouring blocks share
// the load and the machine's speed. Each side must have answers in at least two rounds.
func jackknife(rounds [][2]sums, freedom int, estimate func(*[2]sums) float64) *Ratio {
	var all [2]sums
	for _, r := range rounds {
		all = [2]sums{all[0].plus(1, &r[0]), all[1].plus(1, &r[1])}
	}
	centre := estimate(&all)
	// Leaving out a round shifts the estimate, by a part from each side. own sums each part times
	// the whole shift. The two sums add up to the usual jackknife's, and what the sides of a
	// round have in common cancels in both.
	var own [2]float64
	for _, r := range rounds {
		without := [2]sums{all[0].plus(-1, &r[0]), all[1].plus(-1, &r[1])}
		shift := estimate(&without) - centre
		first := estimate(&[2]sums{without[0], all[1]}) - centre
		own[0] += shift * first
		own[1] += shift * (shift - first)
	}
	// Much of a mean latency comes from rare jams. The side with fewer requests has often seen
	// none yet, and would seem both fast and steady. So it is taken to vary as much as the other.
	large, small := draftgate, control
	if all[small].answered > all[large].answered {
		large, small = small, large
	}
	variance := own[large] + max(own[small], own[large]*all[large].answered/all[small].answered)
	n := float64(len(rounds))
	margin := stats.StudentT(freedom) * math.Sqrt(max(variance, 0)*(n-1)/n)
	rounded := func(log float64) float64 { return max(math.Round(math.Exp(min(log, maxLogRatio))*1000), 1) / 1000 }
	return &Ratio{rounded(centre), rounded(centre - margin), rounded(centre + margin)}
}

// maxLogRatio keeps a useless interval finite, so that JSON can hold it.
const maxLogRatio = 20
