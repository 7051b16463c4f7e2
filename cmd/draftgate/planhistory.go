package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/draftgate/draftgate/internal/admin"
	"github.com/draftgate/draftgate/internal/config"
	"github.com/draftgate/draftgate/internal/history"
	"github.com/draftgate/draftgate/internal/plan"
	"github.com/draftgate/draftgate/internal/sim/replay"
	"github.com/draftgate/draftgate/internal/textfile"
)

// fromHistory returns the models in a history, with their latest traffic.
func (p *planning) fromHistory(cmd *cobra.Command, paths []string) ([]subject, error) {
	logs, err := readLogs(cmd, paths, p.since, replayedRequests)
	if err != nil {
		return nil, err
	}
	var subjects []subject
	var problems []error
	for _, log := range logs {
		if !p.wants(log.Model) {
			continue
		}
		if s, err := subjectOfLog(log, cmd.ErrOrStderr()); err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", textfile.Printable(log.Model), err))
		} else {
			subjects = append(subjects, s)
		}
	}
	if len(subjects) == 0 {
		return nil, cmp.Or(errors.Join(problems...), p.noSuchModel(modelNames(logs)))
	}
	for _, problem := range problems {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning:", problem)
	}
	return subjects, nil
}

// subjectOfLog warns of what the plan has to take on trust.
func subjectOfLog(log *replay.Log, stderr io.Writer) (s subject, err error) {
	r, err := replay.New(log, nil)
	if err != nil {
		return s, err
	}
	status, err := r.Status()
	if err != nil {
		return s, err
	}
	warn := func(text string) { fmt.Fprintln(stderr, textfile.Printable("warning: "+log.Model+": "+text)) }
	for _, guess := range r.Guesses(r.Today) {
		warn("Guessed: " + guess + ".")
	}
	for _, doubt := range r.Doubts {
		warn(doubt)
	}
	s = subject{name: log.Model, recorded: &plan.Recorded{From: r.From, To: r.To, Requests: r.Requests, Latency: r.Recorded.Mean}}
	if s.model, s.today, err = plan.FromStatus(plan.Fleet{}, status); err == nil {
		s.model.Rate = r.Rate()
	}
	return s, err
}

// fromGatewayOrItsHistory falls back on the history that --config names.
func (p *planning) fromGatewayOrItsHistory(cmd *cobra.Command, client admin.Client) ([]subject, error) {
	subjects, err := p.fromGateway(cmd.Context(), client, cmd.ErrOrStderr())
	file, _ := cmd.Flags().GetString("config")
	if err == nil || file == "" || cmd.Context().Err() != nil {
		return subjects, err
	}
	dir, _ := config.LoadHistoryDir(file) // The gateway's error says more than one here would.
	if dir == "" || !history.Exists([]string{dir}) {
		return nil, err
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "warning: planning from the history in %s, because: %v\n", dir, err)
	return p.fromHistory(cmd, []string{dir})
}
