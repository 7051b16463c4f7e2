package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/draftgate/draftgate/internal/sim"
	"github.com/draftgate/draftgate/internal/sim/study"
)

// runAgents replays recorded conversations on backends whose prompt caches overflow.
func (s *simulation) runAgents(cmd *cobra.Command) error {
	if err := refuseFlags(cmd, "--agents sets its own fleets, policies and output",
		"suite", "upsets", "autopilot", "per-request", "swaps", "hardware", "noise", "scenario", "policy", "load", "depths",
		"config", "sizes", "requests", "svg", "save-workload"); err != nil {
		return err
	}
	if len(s.traces) == 0 {
		return errors.New("--agents needs --trace FILE, with Claude Code conversations or Mooncake requests as JSON Lines")
	}
	if s.half != "first" && s.half != "second" && s.half != "both" {
		return fmt.Errorf("--half must be first, second or both, not %q", s.half)
	}
	recordings, err := s.readRecordings()
	if err != nil {
		return err
	}
	report, err := study.RunAgents(cmd.Context(), recordings, s.seedList(), simulationProgress(cmd.ErrOrStderr()))
	if err != nil {
		return err
	}
	if s.json {
		return printJSON(cmd.OutOrStdout(), report)
	}
	return report.WriteTable(cmd.OutOrStdout())
}

// readRecordings returns the --half of each --trace.
func (s *simulation) readRecordings() ([]*sim.Recording, error) {
	var recordings []*sim.Recording
	for _, path := range s.traces {
		recording, err := sim.ReadRecording(path)
		if err != nil {
			return nil, err
		}
		if s.half != "both" {
			recording = recording.Half(s.half == "second")
		}
		if len(recording.Conversations) == 0 {
			return nil, fmt.Errorf("%s holds only one conversation; leave out --half", path)
		}
		recordings = append(recordings, recording)
	}
	return recordings, nil
}
