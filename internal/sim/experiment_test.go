package sim

import (
	"math"
	"testing"

	"github.com/draftgate/draftgate/internal/experiment"
	"github.com/draftgate/draftgate/internal/sim/engine"
	"github.com/draftgate/draftgate/router"
)

func TestExperimentAgreesWithFullRuns(t *testing.T) {
	hardware := engine.Presets()[1]
	fleet := NewFleet(hardware, StandardMix(hardware))
	traffic := Traffic{Scenario: Chat, Hardware: hardware, Backends: 4, Load: 0.75, Requests: 3000, Sizes: UsualSizes(), Seed: 1}
	workload := traffic.Generate()
	measure := func(placebo bool) (experiment.Result, Result) {
		var analysis experiment.Analysis
		e := Experiment{experiment.Settings{Against: router.LeastConnections, Share: 0.5}, placebo}
		result, err := RunRecorded(workload, fleet, e, 1, analysis.Add)
		if err != nil {
			t.Fatal(err)
		}
		return analysis.Results()[0], result
	}
	placebo, ours := measure(true)
	measured, _ := measure(false)
	theirs, err := Run(workload, fleet, LeastConnections, 1)
	if err != nil {
		t.Fatal(err)
	}
	truth := theirs.Mean / ours.Mean
	if r := measured.Ratio; measured.Verdict != experiment.Faster || r.Low > truth || r.High < truth {
		t.Errorf("the true ratio is %.2f, but: %s", truth, measured.Summary)
	}
	if r := placebo.Ratio; r == nil || r.Low > 1 || r.High < 1 {
		t.Errorf("with draftgate on both sides: %s", placebo.Summary)
	}
	// The router's control must be the balancer that it stands for.
	if got := measured.Control.SecondsPerAnswer; math.Abs(got/theirs.Mean-1) > 0.1 {
		t.Errorf("the control took %.2f s, and least-connections %.2f", got, theirs.Mean)
	}
}
