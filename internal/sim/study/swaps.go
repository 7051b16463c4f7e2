package study

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"

	"github.com/draftgate/draftgate/internal/sim"
)

// A SwapReport compares the gateway's order of swaps with first-come swapping.
type SwapReport struct {
	Version   int        `json:"version"`
	Simulated bool       `json:"simulated"`
	Seeds     []uint64   `json:"seeds"`
	Cells     []SwapCell `json:"cells"`
}

// A SwapCell is one case. Its results have one entry for each seed.
type SwapCell struct {
	Traffic   string    `json:"traffic"`
	LoadTimes []float64 `json:"load_s"` // of each model
	MaxLoaded int       `json:"max_loaded"`
	MaxWait   float64   `json:"max_wait_s"`

	// Ratio is draftgate's mean latency over that of first-come swapping.
	Ratio     Estimate         `json:"mean_ratio"`
	Draftgate []sim.SwapResult `json:"draftgate"`
	FirstCome []sim.SwapResult `json:"first_come"`
}

// RunSwaps runs each case under both policies and every seed, on all cores.
func RunSwaps(ctx context.Context, cases []sim.SwapCase, seeds []uint64, progress func(done, total int)) (*SwapReport, error) {
	report := &SwapReport{Version: 1, Simulated: true, Seeds: seeds, Cells: make([]SwapCell, len(cases))}
	err := inParallel(ctx, len(cases), progress, func(ctx context.Context, i int) error {
		c := &cases[i]
		cell := SwapCell{Traffic: c.Name, MaxLoaded: c.Limits.MaxLoaded, MaxWait: c.Limits.MaxWait.Seconds()}
		for _, takes := range c.LoadTimes {
			cell.LoadTimes = append(cell.LoadTimes, takes.Seconds())
		}
		var ratios []float64
		for _, seed := range seeds {
			ours, err := sim.RunSwaps(c, false, seed)
			theirs, theirErr := sim.RunSwaps(c, true, seed)
			if err = errors.Join(err, theirErr, ctx.Err()); err != nil {
				return err
			}
			cell.Draftgate, cell.FirstCome = append(cell.Draftgate, ours), append(cell.FirstCome, theirs)
			ratios = append(ratios, ours.Mean/theirs.Mean)
		}
		cell.Ratio = geometricMean(ratios)
		report.Cells[i] = cell
		return nil
	})
	if err != nil {
		return nil, err
	}
	return report, nil
}

// WriteTable writes the report for a person at a terminal.
func (r *SwapReport) WriteTable(w io.Writer) error {
	t := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(t, "Simulated results for %s, with several models on one device.\n", (&Report{Seeds: r.Seeds}).describeSeeds())
	fmt.Fprintln(t, "Each pair is draftgate / first-come swapping, in seconds. Below a ratio of 1, draftgate is faster.")
	fmt.Fprintln(t, "A wait lasts until the request's model is loaded, and a latency until its reply has ended.")
	fmt.Fprintln(t, "\nTRAFFIC\tLOAD S\tROOM\tBOUND S\tMEAN RATIO\tMEAN LATENCY\tLONGEST LATENCY\tLONGEST WAIT\tLOADS PER 100")
	average := func(values []float64) float64 { return mean(values).Value }
	for _, c := range r.Cells {
		pair := func(overSeeds func([]float64) float64, figure func(sim.SwapResult) float64) string {
			var ours, theirs []float64
			for i := range c.Draftgate {
				ours, theirs = append(ours, figure(c.Draftgate[i])), append(theirs, figure(c.FirstCome[i]))
			}
			return fmt.Sprintf("%.1f / %.1f", overSeeds(ours), overSeeds(theirs))
		}
		fmt.Fprintf(t, "%s\t%v\t%d\t%g\t%s\t%s\t%s\t%s\t%s\n", c.Traffic, c.LoadTimes, c.MaxLoaded, c.MaxWait, c.Ratio.span(2),
			pair(average, func(r sim.SwapResult) float64 { return r.Mean }),
			pair(slices.Max, func(r sim.SwapResult) float64 { return r.Longest }),
			pair(slices.Max, func(r sim.SwapResult) float64 { return r.LongestWait }),
			pair(average, func(r sim.SwapResult) float64 { return 100 * float64(r.Loads) / float64(r.Requests) }))
	}
	return t.Flush()
}
