package main

import (
	"github.com/spf13/cobra"

	"github.com/draftgate/draftgate/internal/sim"
	"github.com/draftgate/draftgate/internal/sim/study"
)

// runSwaps measures several models that take turns on one device.
func (s *simulation) runSwaps(cmd *cobra.Command) error {
	if err := refuseFlags(cmd, "--swaps sets its own devices, traffic and output",
		"suite", "upsets", "autopilot", "per-request", "hardware", "noise", "scenario", "policy", "load", "depths",
		"config", "trace", "sizes", "requests", "svg", "save-workload"); err != nil {
		return err
	}
	report, err := study.RunSwaps(cmd.Context(), sim.SwapCases(), s.seedList(), simulationProgress(cmd.ErrOrStderr()))
	if err != nil {
		return err
	}
	if s.json {
		return printJSON(cmd.OutOrStdout(), report)
	}
	return report.WriteTable(cmd.OutOrStdout())
}
