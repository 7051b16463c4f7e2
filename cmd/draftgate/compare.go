package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/draftgate/draftgate/internal/bench/compare"
)

func newCompareCommand() *cobra.Command {
	var (
		asJSON, gate  bool
		first, second string
		tolerance     float64
		seed          uint64
	)
	cmd := &cobra.Command{
		Use:   "compare FILE [AFTER]",
		Short: "Say whether a change made a backend faster or slower",
		Long: `Compare pairs the runs of two bench results, or the "before" and "after" runs of
one. It gives medians, ranges, and the median paired ratio with a 95% interval.
Runs that have no partner, or whose outputs or draft counts differ, are named on
standard error.`,
		Example: `  draftgate compare before.json after.json
  draftgate compare before.json after.json --fail-on-regression --tolerance 5`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) < 1 || len(args) > 2 {
				return fmt.Errorf("name one result file or two; see '%s --help'", cmd.CommandPath())
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if !(tolerance >= 0 && tolerance < 100) {
				return errors.New("--tolerance is a percentage, from 0 to under 100")
			}
			report, err := compare.Files(args, first, second, seed)
			if err != nil {
				return err
			}
			for _, note := range report.Notes() {
				fmt.Fprintln(cmd.ErrOrStderr(), note)
			}
			if len(report.Groups) == 0 {
				return errors.New("no two runs make a pair; measure both sides with the same prompts, lengths and concurrency")
			}
			if asJSON {
				err = printJSON(cmd.OutOrStdout(), report)
			} else {
				err = report.WriteTable(cmd.OutOrStdout())
			}
			if found := report.Regressions(tolerance / 100); err == nil && gate && len(found) > 0 {
				return fmt.Errorf("the regression check failed:\n  %s", strings.Join(found, "\n  "))
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	flags.BoolVar(&gate, "fail-on-regression", false, "exit non-zero if any figure is surely slower by more than the tolerance")
	flags.Float64Var(&tolerance, "tolerance", 2, "the slowdown that --fail-on-regression allows, in `PERCENT`")
	flags.StringVar(&first, "before", "", "use the runs of this `PHASE` as the earlier ones")
	flags.StringVar(&second, "after", "", "use the runs of this `PHASE` as the later ones")
	flags.Uint64Var(&seed, "seed", 1, "seed of the bootstrap")
	return cmd
}
