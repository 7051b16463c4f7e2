package main

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/draftgate/draftgate/internal/sim"
	"github.com/draftgate/draftgate/internal/sim/engine"
	"github.com/draftgate/draftgate/internal/sim/study"
)

// runPerRequest measures one server that takes the depth in each request.
func (s *simulation) runPerRequest(cmd *cobra.Command) error {
	if err := refuseFlags(cmd, "--per-request sets its own server, traffic and output",
		"suite", "upsets", "autopilot", "scenario", "policy", "depths", "config", "trace", "svg", "save-workload"); err != nil {
		return err
	}
	s.setSuiteDefaults(cmd)
	names, err := chooseNames("hardware", s.hardware, engine.PresetNames())
	if err != nil {
		return err
	}
	sizes, _, err := s.readTraces()
	if err != nil {
		return err
	}
	var kinds []sim.Traffic
	for _, hardware := range engine.Presets() {
		if slices.Contains(names, hardware.Name) {
			kinds = append(kinds, sim.Traffic{Hardware: hardware, Requests: s.requests, Sizes: sizes, Noise: s.noise})
		}
	}
	if kinds, err = s.atEachLoad(kinds); err != nil {
		return err
	}
	report, err := study.RunShared(cmd.Context(), kinds, s.seedList(), simulationProgress(cmd.ErrOrStderr()))
	if err != nil {
		return err
	}
	if s.json {
		return printJSON(cmd.OutOrStdout(), report)
	}
	return report.WriteTable(cmd.OutOrStdout())
}
