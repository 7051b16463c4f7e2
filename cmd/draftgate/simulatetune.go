package main

import (
	"github.com/spf13/cobra"

	"github.com/draftgate/draftgate/internal/tune/simulated"
)

// runTune checks how close tune's search comes to the best settings.
func (s *simulation) runTune(cmd *cobra.Command) error {
	if err := refuseFlags(cmd, "--tune sets its own servers, traffic and output",
		"suite", "upsets", "autopilot", "per-request", "swaps", "agents", "experiments", "hardware", "noise", "scenario", "policy", "load",
		"depths", "config", "trace", "sizes", "requests", "svg", "save-workload", "model", "since", "backends", "half"); err != nil {
		return err
	}
	report, err := simulated.Study(cmd.Context(), s.seedList())
	if err != nil {
		return err
	}
	if s.json {
		return printJSON(cmd.OutOrStdout(), report)
	}
	return report.WriteTable(cmd.OutOrStdout())
}
