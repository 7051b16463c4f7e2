package realmodel

import (
	"math"
	"math/rand/v2"
	"testing"
)

// noise describes made-up measurements, by the standard deviations of their logs.
type noise struct {
	size      float64 // of a pair's requests
	machine   float64 // of its speed, from one block to the next
	reference float64 // of the reference time, around that speed
	latency   float64 // of what is left
}

func (n noise) pairs(random *rand.Rand, count int, trueRatio float64) []pair {
	factor := func(deviation float64) float64 { return math.Exp(deviation * random.NormFloat64()) }
	measure := func(latency float64) block {
		slowness := factor(n.machine)
		// The power stands for the queues, which amplify a slow spell.
		return block{latency: latency * math.Pow(slowness, 1.5) * factor(n.latency), reference: slowness * factor(n.reference)}
	}
	pairs := make([]pair, count)
	for i := range pairs {
		size := factor(n.size)
		pairs[i] = pair{nginx: measure(size * trueRatio), gateway: measure(size)}
	}
	return pairs
}

func TestRawRatioIsOfMeanLatencies(t *testing.T) {
	// The totals are 16 and 10. Without each pair in turn they are 14/9, 13/8, 12/8
	// and 9/5, whose logs give a standard error of 0.11827. Student's t is 3.1824.
	got := rawRatio([]pair{
		{block{2, 1}, block{1, 3}}, {block{3, 2}, block{2, 1}},
		{block{4, 1}, block{2, 1}}, {block{7, 1}, block{5, 2}},
	})
	if math.Abs(got.value-1.6) > 1e-9 || math.Abs(got.low-1.098) > 0.002 || math.Abs(got.high-2.331) > 0.002 {
		t.Errorf("got %+v, want 1.6 (1.098 to 2.331)", got)
	}
}

func TestAdjustmentRemovesWhatTheMachineAndTheSizesExplain(t *testing.T) {
	for name, n := range map[string]noise{"drifting": {size: 0.5, machine: 0.4}, "steady": {size: 0.5}} {
		got := adjustedRatio(n.pairs(rand.New(rand.NewPCG(1, 0)), 8, 1.2))
		if !(math.Abs(got.low-1.2) < 1e-6 && math.Abs(got.high-1.2) < 1e-6) {
			t.Errorf("on a %s machine: got %+v, want exactly 1.2", name, got)
		}
	}
}

func TestIntervalHoldsTheTrueRatio95TimesIn100(t *testing.T) {
	const runs = 2000
	for _, test := range []struct {
		name  string
		noise noise
		pairs int
		ratio float64
	}{
		{"no gain", noise{size: 0.3, machine: 0.2, reference: 0.05, latency: 0.1}, 8, 1},
		{"a gain", noise{size: 0.3, machine: 0.2, reference: 0.05, latency: 0.1}, 8, 1.2},
		{"a reference that is mostly noise", noise{size: 0.3, machine: 0.05, reference: 0.3, latency: 0.1}, 8, 1.2},
		{"the fewest pairs", noise{size: 0.3, machine: 0.2, reference: 0.05, latency: 0.1}, minPairs, 1},
	} {
		t.Run(test.name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(2, 0))
			var held float64
			var logErrors []float64
			for range runs {
				got := adjustedRatio(test.noise.pairs(random, test.pairs, test.ratio))
				if got.low <= test.ratio && test.ratio <= got.high {
					held++
				}
				logErrors = append(logErrors, math.Log(got.value/test.ratio))
			}
			t.Logf("coverage %.3f, bias %.4f", held/runs, mean(logErrors))
			if coverage := held / runs; coverage < 0.935 || coverage > 0.99 {
				t.Errorf("the interval held the true ratio in %.3f of the runs", coverage)
			}
			if bias := mean(logErrors); math.Abs(bias) > 0.01 {
				t.Errorf("the log ratio is off by %.3f on average", bias)
			}
		})
	}
}
