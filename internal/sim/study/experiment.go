package study

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/draftgate/draftgate/internal/experiment"
	"github.com/draftgate/draftgate/internal/sim"
	"github.com/draftgate/draftgate/internal/sim/engine"
	"github.com/draftgate/draftgate/internal/textfile"
	"github.com/draftgate/draftgate/router"
)

// ExperimentRequests is the usual length of a simulated experiment: a busy day of a small fleet.
const ExperimentRequests = 12_000

// An ExperimentReport says how often an experiment's 95% interval holds the true ratio.
type ExperimentReport struct {
	Version   int              `json:"version"`
	Simulated bool             `json:"simulated"`
	Seeds     []uint64         `json:"seeds"`
	Cells     []ExperimentCell `json:"cells"`
	Checks    []Check          `json:"checks"`
}

// An ExperimentCell is one kind of traffic on one fleet.
type ExperimentCell struct {
	Name     string `json:"name"`
	Requests int    `json:"requests"` // under the first seed
	// Placebo has draftgate on both sides, so its true ratio is 1.
	Placebo Coverage `json:"same_policy"`
	// Real has least-connections as its control. Its true ratio comes from a full run of each
	// policy, with the same requests and the same noise.
	Real Coverage `json:"least_connections"`

	fleet    sim.Fleet
	workload func(seed uint64) *sim.Workload
}

// Coverage sums up the experiments of all seeds. Its means are geometric.
type Coverage struct {
	Covered float64 `json:"covered"` // the share of the seeds whose interval holds the truth
	// NoInterval counts the seeds with too little traffic for one. They aren't Covered.
	NoInterval int      `json:"no_interval"`
	True       Estimate `json:"true_ratio"`
	Measured   Estimate `json:"measured_ratio"`
	// These two are the interval's upper end over its centre.
	Margin           Estimate `json:"margin"`
	UnadjustedMargin Estimate `json:"unadjusted_margin"`
}

// A measurement is one seed's experiment.
type measurement struct {
	experiment.Result
	truth float64
}

func experimentCells(requests int, recordings []*sim.Recording) (cells []ExperimentCell) {
	fast, slow := engine.Presets()[0], engine.Presets()[1]
	for _, kind := range []struct {
		scenario sim.Scenario
		hardware engine.Hardware
		load     float64
	}{
		{sim.Chat, fast, 0.75}, {sim.Chat, slow, 0.75}, {sim.Mixed, slow, 0.75},
		{sim.Agents, fast, 0.4}, {sim.Agents, slow, 0.4},
		// Here least-connections falls ever further behind, which no block is long enough to show.
		{sim.Agents, slow, 0.75},
	} {
		depths := sim.StandardMix(kind.hardware)
		traffic := sim.Traffic{
			Scenario: kind.scenario, Hardware: kind.hardware, Backends: len(depths), Load: kind.load,
			Requests: requests, Sizes: sim.UsualSizes(), Noise: true,
		}
		cells = append(cells, ExperimentCell{
			Name:  fmt.Sprintf("%s, %s, load %.2f", kind.scenario, kind.hardware.Name, kind.load),
			fleet: sim.NewFleet(kind.hardware, depths), workload: Case{Traffic: traffic}.Workload,
		})
	}
	for _, recording := range recordings {
		if recording.Interactive {
			recording = recording.Repeated(requests)
		}
		for _, c := range agentCells(recording) {
			if c.crowded || c.Users == 0 {
				cells = append(cells, ExperimentCell{
					Name: c.title(), fleet: sim.RecordedFleet(c.Backends, c.Slots),
					workload: func(seed uint64) *sim.Workload { return recording.Workload(c.Backends, c.Users, seed) },
				})
			}
		}
	}
	return cells
}

// RunExperiments runs experiments with the default settings under every seed, on all cores.
// Each kind of traffic has so many requests, but a recording of timed ones is played once.
func RunExperiments(ctx context.Context, requests int, recordings []*sim.Recording, seeds []uint64, progress func(done, total int)) (*ExperimentReport, error) {
	report := &ExperimentReport{Version: 1, Simulated: true, Seeds: seeds, Cells: experimentCells(requests, recordings)}
	placebos, reals := make([]measurement, len(report.Cells)*len(seeds)), make([]measurement, len(report.Cells)*len(seeds))
	err := inParallel(ctx, len(reals), progress, func(ctx context.Context, i int) (err error) {
		placebos[i], reals[i], err = report.Cells[i/len(seeds)].measure(seeds[i%len(seeds)])
		return cmp.Or(err, ctx.Err())
	})
	if err != nil {
		return nil, err
	}
	for i := range report.Cells {
		c := &report.Cells[i]
		c.Requests = c.workload(seeds[0]).Requests()
		c.Placebo, c.Real = coverageOf(placebos[i*len(seeds):][:len(seeds)]), coverageOf(reals[i*len(seeds):][:len(seeds)])
		report.Checks = append(report.Checks,
			Check{Name: "covers 1, same policy", Figure: Estimate{Value: c.Placebo.Covered}, Detail: c.Name}.atLeast(0.90),
			Check{Name: "covers the true ratio", Figure: Estimate{Value: c.Real.Covered}, Detail: c.Name}.atLeast(0.85))
	}
	return report, nil
}

func (c *ExperimentCell) measure(seed uint64) (placebo, against measurement, err error) {
	workload := c.workload(seed)
	run := func(placebo bool) (experiment.Result, sim.Result, error) {
		var analysis experiment.Analysis
		settings := experiment.Settings{Against: router.LeastConnections, Share: experiment.DefaultShare}
		result, err := sim.RunRecorded(workload, c.fleet, sim.Experiment{Settings: settings, Placebo: placebo}, seed, analysis.Add)
		if results := analysis.Results(); len(results) > 0 {
			return results[0], result, err
		}
		return experiment.Result{}, result, err
	}
	var ours, theirs sim.Result
	// A placebo changes no decision, so it is draftgate's full run too.
	if placebo.Result, ours, err = run(true); err != nil {
		return placebo, against, err
	}
	if against.Result, _, err = run(false); err != nil {
		return placebo, against, err
	}
	theirs, err = sim.Run(workload, c.fleet, sim.LeastConnections, seed)
	placebo.truth, against.truth = 1, theirs.Mean/ours.Mean
	return placebo, against, err
}

func coverageOf(all []measurement) (c Coverage) {
	var truths, measured, margins, unadjusted []float64
	covered := 0
	for _, m := range all {
		if m.Ratio == nil {
			c.NoInterval++
			continue
		}
		if m.Ratio.Low <= m.truth && m.truth <= m.Ratio.High {
			covered++
		}
		truths, measured = append(truths, m.truth), append(measured, m.Ratio.Value)
		margins, unadjusted = append(margins, m.Ratio.High/m.Ratio.Value), append(unadjusted, m.Unadjusted.High/m.Unadjusted.Value)
	}
	c.Covered = float64(covered) / float64(len(all))
	c.True, c.Measured, c.Margin, c.UnadjustedMargin = geometricMean(truths), geometricMean(measured), geometricMean(margins), geometricMean(unadjusted)
	return c
}

// WriteTable writes the report for a person at a terminal.
func (r *ExperimentReport) WriteTable(w io.Writer) error {
	t := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(t, "Simulated experiments for %s, with noise. A ratio is the control's latency over draftgate's.\n", (&Report{Seeds: r.Seeds}).describeSeeds())
	fmt.Fprintln(t, "A margin is the interval's upper end over its centre. A seed with no interval counts as not covered.")
	fmt.Fprintln(t, "\nTRAFFIC\tREQUESTS\tCONTROL\tTRUE\tMEASURED\tMARGIN\tUNADJUSTED\tNO INTERVAL\tCOVERED")
	for i := range r.Cells {
		cell := &r.Cells[i]
		row := func(control sim.Policy, c *Coverage) {
			fmt.Fprintf(t, "%s\t%d\t%s\t%.2f\t%.2f\t%.2f\t%.2f\t%d\t%.1f%%\n", textfile.Printable(cell.Name), cell.Requests, control,
				c.True.Value, c.Measured.Value, c.Margin.Value, c.UnadjustedMargin.Value, c.NoInterval, 100*c.Covered)
		}
		row(sim.Draftgate, &cell.Placebo)
		row(sim.LeastConnections, &cell.Real)
	}
	writeChecks(t, r.Checks)
	return t.Flush()
}
