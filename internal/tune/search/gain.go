package search

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/draftgate/draftgate/internal/stats"
)

// A Gain is how many times faster one candidate is than another, with its 95% interval.
type Gain struct {
	Ratio float64 `json:"ratio"`
	Low   float64 `json:"low"`
	High  float64 `json:"high"`
	// Rounds is the number of times that both were started and given the same prompts.
	Rounds int `json:"rounds"`
}

// Faster reports a gain that is neither noise nor too small to matter.
func (g Gain) Faster() bool { return g.Low > leastGain }

// Slower reports a loss that is not noise.
func (g Gain) Slower() bool { return g.High < 1 }

// times chains two gains. The result has the uncertainty of both.
func (g Gain) times(other Gain) Gain {
	spread := func(g Gain) float64 { return math.Log(max(g.High/max(g.Ratio, leastRatio), 1)) }
	ratio, reach := g.Ratio*other.Ratio, math.Exp(math.Hypot(spread(g), spread(other)))
	return Gain{Ratio: rounded(ratio), Low: rounded(ratio / reach), High: rounded(ratio * reach), Rounds: min(g.Rounds, other.Rounds)}
}

func (g Gain) String() string { return fmt.Sprintf("%.2fx (%.2f-%.2f)", g.Ratio, g.Low, g.High) }

// A Pair is the time that one request took on each of two candidates.
type Pair struct {
	Before, After float64
	Prompt, Kind  string
}

// GainOf compares the total times of pairs, which are grouped by round. It reports false
// for fewer than two pairs.
//
// The requests of one round share the luck of their processes and of that minute, so only
// rounds are independent. With too few of those the interval comes from the requests, and
// is widened by the noise that rounds usually have.
func GainOf(rounds [][]Pair) (Gain, bool) {
	units := slices.Concat(rounds...)
	all := total(units)
	if len(units) < 2 || all.Before <= 0 || all.After <= 0 {
		return Gain{}, false
	}
	unseen := usualRoundNoise / math.Sqrt(float64(len(rounds)))
	if len(rounds) >= fewestRounds {
		units, unseen = nil, 0
		for _, pairs := range rounds {
			units = append(units, total(pairs))
		}
	}
	var leads []float64
	for _, u := range units {
		leads = append(leads, u.lead(all))
	}
	seen := stats.StudentT(len(units)-1) * math.Sqrt(varianceOfSum(leads))
	reach := math.Exp(math.Hypot(math.Hypot(seen, unseen), reuseNoise(slices.Concat(rounds...))))
	ratio := all.Before / all.After
	return Gain{Ratio: rounded(ratio), Low: rounded(ratio / reach), High: rounded(ratio * reach), Rounds: len(rounds)}, true
}

// lead returns how far a pair pulls the logarithm of the ratio of all pairs.
func (p Pair) lead(all Pair) float64 { return p.Before/all.Before - p.After/all.After }

// varianceOfSum estimates it for independent values.
func varianceOfSum(values []float64) (variance float64) {
	n := float64(len(values))
	mean := sum(values) / n
	for _, v := range values {
		variance += (v - mean) * (v - mean) * n / max(n-1, 1)
	}
	return variance
}

// reuseNoise returns the half-width that an interval lacks because prompts came up in
// several rounds. Such rounds agree with each other more than other prompts would.
func reuseNoise(pairs []Pair) float64 {
	all, byKind := total(pairs), map[string]map[string]float64{}
	for _, p := range pairs {
		if byKind[p.Kind] == nil {
			byKind[p.Kind] = map[string]float64{}
		}
		byKind[p.Kind][p.Prompt] += p.lead(all)
	}
	var variance, distinct float64
	for _, leads := range byKind {
		variance += varianceOfSum(slices.Collect(maps.Values(leads)))
		distinct += float64(len(leads))
	}
	return stats.StudentT(max(int(distinct)-len(byKind), 1)) * math.Sqrt(variance*(1-distinct/float64(len(pairs))))
}

func total(pairs []Pair) (t Pair) {
	for _, p := range pairs {
		t.Before, t.After = t.Before+p.Before, t.After+p.After
	}
	return t
}

// leastRatio is the smallest that survives rounding.
const leastRatio = 1e-4

func rounded(x float64) float64 { return math.Round(x*1e4) / 1e4 }
