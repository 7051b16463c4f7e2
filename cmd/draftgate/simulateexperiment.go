package main

import (
	"github.com/spf13/cobra"

	"github.com/draftgate/draftgate/internal/sim/study"
)

// runExperiments checks how often an experiment's interval holds the true ratio.
func (s *simulation) runExperiments(cmd *cobra.Command) error {
	if err := refuseFlags(cmd, "--experiments sets its own fleets, policies and output",
		"suite", "upsets", "autopilot", "per-request", "swaps", "agents", "hardware", "noise", "scenario", "policy", "load", "depths",
		"config", "sizes", "svg", "save-workload", "model", "since", "backends"); err != nil {
		return err
	}
	if !cmd.Flags().Changed("requests") {
		s.requests = study.ExperimentRequests
	}
	recordings, err := s.readRecordings()
	if err != nil {
		return err
	}
	report, err := study.RunExperiments(cmd.Context(), s.requests, recordings, s.seedList(), simulationProgress(cmd.ErrOrStderr()))
	if err != nil {
		return err
	}
	if s.json {
		return printJSON(cmd.OutOrStdout(), report)
	}
	return report.WriteTable(cmd.OutOrStdout())
}
