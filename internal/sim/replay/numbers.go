package replay

import (
	"slices"
	"sort"

	"github.com/draftgate/draftgate/internal/estimate"
)

func mean(values []float64) (mean float64) {
	for _, v := range values {
		mean += v / float64(len(values))
	}
	return mean
}

// percentile takes a share under 1. It sorts the values.
func percentile(values []float64, share float64) float64 {
	slices.Sort(values)
	return values[int(share*float64(len(values)))]
}

type point struct{ x, y, weight float64 }

type points []point

func (ps points) means() (x, y float64) {
	total := 0.0
	for _, p := range ps {
		x, y, total = x+p.weight*p.x, y+p.weight*p.y, total+p.weight
	}
	return x / total, y / total
}

// A shape says what a line's slope may be, as a share of its base.
type shape struct{ least, guess, most float64 }

// outlier is how many times its usual time a request may count for. A cold start would otherwise
// make its backend seem slow for good.
const outlier = 5

// fit returns the line of least squares. Where x hardly varies, its slope is the guess.
func (ps points) fit(s shape) (line estimate.Line) {
	const rounds, leastSpread, leastTime = 4, 0.04, 1e-6
	ps = slices.Clone(ps)
	for range rounds {
		x, y := ps.means()
		y = max(y, leastTime)
		var variance, covariance, total float64
		for _, p := range ps {
			variance, covariance, total = variance+p.weight*(p.x-x)*(p.x-x), covariance+p.weight*(p.x-x)*(p.y-y), total+p.weight
		}
		slope := func(share float64) float64 { return y * share / (1 + share*x) }
		doubt := total * leastSpread * (1 + x) * leastSpread * (1 + x)
		line.Slope = min(max((covariance+doubt*slope(s.guess))/(variance+doubt), slope(s.least)), slope(s.most))
		line.Base = y - line.Slope*x
		for i := range ps {
			ps[i].y = min(ps[i].y, outlier*line.At(ps[i].x))
		}
	}
	return line
}

// intervals counts how many stretches of time cover an instant. Call sort after the last add.
type intervals struct{ starts, ends []float64 }

func (in *intervals) add(start, end float64) {
	in.starts, in.ends = append(in.starts, start), append(in.ends, end)
}

func (in *intervals) sort() {
	slices.Sort(in.starts)
	slices.Sort(in.ends)
}

func (in *intervals) count(at float64) int { return upTo(in.starts, at) - upTo(in.ends, at) }

// upTo returns how many of the sorted times are no later than at.
func upTo(times []float64, at float64) int {
	return sort.Search(len(times), func(i int) bool { return times[i] > at })
}
