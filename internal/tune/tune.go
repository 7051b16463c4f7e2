// Package tune measures a catalogue's profiles on llama-server in router mode,
// and writes the figures into the catalogue. Given a GGUF file instead, it
// writes a first catalogue, and what serves it.
package tune

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/draftgate/draftgate/internal/bench"
	"github.com/draftgate/draftgate/internal/routermode"
	"github.com/draftgate/draftgate/internal/textfile"
	"github.com/draftgate/draftgate/profiles"
)

// evidenceDir holds raw results and logs, beside the catalogue that cites them.
const evidenceDir = "runs"

// reportVersion is the version of a Report's JSON.
const reportVersion = 1

// A Report is what a tuning found and wrote.
type Report struct {
	Version  int      `json:"version"`
	Profiles []Row    `json:"profiles"`
	Files    []string `json:"files"`
	Commands []string `json:"commands,omitempty"` // that serve a first catalogue
	Error    string   `json:"error,omitempty"`    // why it is partial
}

// Run measures and writes. After a failure it still writes the profiles that had
// finished, and returns their report beside the error. The report is nil if
// nothing was written.
func Run(ctx context.Context, o Options) (*Report, error) {
	in, err := o.prepare(ctx)
	if err != nil {
		return nil, err
	}
	dir := filepath.Dir(in.output)
	if err := os.MkdirAll(filepath.Join(dir, evidenceDir), 0o755); err != nil {
		return nil, err
	}
	defer os.Remove(filepath.Join(dir, evidenceDir)) // only if it is empty
	started := time.Now().UTC()
	stem := evidenceStem(dir, started)
	evidence := []change{
		{section: "evidence", key: "summary_json", value: stem + ".json"},
		{section: "evidence", key: "measured_at", value: started.Truncate(time.Second)},
	}

	s := &session{Options: o, server: &routermode.Client{URL: in.server, APIKey: o.APIKey}, tallies: map[string]tally{}}
	var plan *schedule
	if in.server != nil {
		plan, err = s.run(ctx, in.chosen, in.sweep)
	} else {
		evidence = append(evidence, change{section: "evidence", key: "server_log", value: stem + ".log"})
		plan, err = s.runOwnServer(ctx, in, filepath.Join(dir, stem))
	}
	if s.result == nil || len(s.result.Runs) == 0 {
		return nil, err
	}

	report := &Report{Version: reportVersion, Profiles: plan.rows(in.catalog, s.tallies)}
	rank(report.Profiles, in.catalog, o.concurrency() > 1)
	var raw bytes.Buffer
	rawPath := filepath.Join(dir, stem+".json")
	failure := s.result.WriteJSON(&raw)
	if failure == nil {
		failure = report.write(rawPath, raw.Bytes())
	}
	if len(report.Profiles) > 0 {
		failure = errors.Join(failure, o.writeCatalog(in, report, evidence, err != nil))
	}
	if err = errors.Join(err, failure); err != nil {
		err = fmt.Errorf("%w\n%d of %d profiles were measured", err, len(report.Profiles), len(in.chosen))
		report.Error = err.Error()
	}
	return report, err
}

// evidenceStem returns a name, relative to dir, that no earlier tuning used.
func evidenceStem(dir string, at time.Time) string {
	for ; ; at = at.Add(time.Second) {
		stem := evidenceDir + "/tune-" + at.Format("20060102-150405")
		if _, err := os.Stat(filepath.Join(dir, stem+".json")); err != nil {
			return stem
		}
	}
}

func (r *Report) write(path string, data []byte) error {
	err := textfile.Write(path, data, 0o644)
	if err == nil {
		r.Files = append(r.Files, path)
	}
	return err
}

// runOwnServer starts llama-server, measures on it, and stops it.
func (s *session) runOwnServer(ctx context.Context, in *input, stem string) (*schedule, error) {
	text, notes, err := profiles.ExportFor(withReferences(in.chosen, in.sweep), profiles.FormatPreset, in.accepts)
	if err != nil {
		return nil, err
	}
	for _, note := range notes {
		s.say("note: %s", note)
	}
	presets, err := filepath.Abs(stem + ".ini")
	if err != nil {
		return nil, err
	}
	if err := textfile.Write(presets, []byte(text), 0o644); err != nil {
		return nil, err
	}
	server, err := startServer(in.program, filepath.Dir(s.File), presets, stem+".log")
	if err != nil {
		return nil, err
	}
	defer server.stop()
	s.server.URL = server.url
	s.say("started llama-server at %s, with its log in %s", server.url, server.log.Name())

	var plan *schedule
	err = server.await(ctx, func(ctx context.Context) error {
		_, err := s.presets(ctx)
		return err
	})
	if err == nil {
		plan, err = s.run(ctx, in.chosen, in.sweep)
	}
	if err != nil && !errors.Is(err, bench.ErrInterrupted) && ctx.Err() == nil {
		err = server.explain(err)
	}
	return plan, err
}

func (o Options) writeCatalog(in *input, report *Report, evidence []change, partial bool) error {
	var changes []change
	for _, row := range report.Profiles {
		changes = append(changes, row.changes(evidence)...)
	}
	text, err := textfile.Decode(in.saved)
	if err != nil {
		return err
	}
	text, kept, err := edit(text, in.catalog.Node, changes)
	if err != nil {
		return fmt.Errorf("%s: %w", o.File, err)
	}
	if !kept {
		o.say("note: %s can't be edited line by line, so its spacing is not kept, and anchors are written out", o.File)
	}
	tuned, err := profiles.Parse(in.output, text)
	if err != nil {
		return fmt.Errorf("the measured catalogue would not load, so it wasn't written: %w", err)
	}

	output := in.output
	var conflict error
	switch now, _ := os.ReadFile(output); {
	case !bytes.Equal(now, in.replaces): // measuring can take an hour
		conflict = fmt.Errorf("%s changed meanwhile, so it was left alone", output)
	case partial && len(now) > 0 && !bytes.Equal(now, in.saved):
		conflict = fmt.Errorf("%s was left alone, as the results are partial", output)
	}
	if conflict != nil {
		output = fmt.Sprintf("%s.%d.yaml", strings.TrimSuffix(output, filepath.Ext(output)), time.Now().UnixMilli())
	}
	if err := errors.Join(conflict, report.write(output, savedLike(in.saved, text))); err != nil || !in.first {
		return err
	}
	program := o.Program
	if strings.ContainsRune(program, filepath.Separator) {
		program = in.program
	}
	files, commands, err := writeDeployment(filepath.Dir(output), program, modelName(o.File), in.accepts, tuned)
	report.Files, report.Commands = slices.Concat(report.Files, files), commands
	return err
}
