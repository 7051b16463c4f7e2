// Package tune measures profiles on llama-server in router mode. Given a GGUF file, it
// searches for the best ones, and writes a catalogue and what serves it. Given a
// catalogue, it measures the profiles that are listed, and fills in their figures.
package tune

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/draftgate/draftgate/internal/bench"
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

	// Only a search has these. Finalists are ids, with the recommended profile first.
	Finalists  []string       `json:"finalists,omitempty"`
	RunCommand string         `json:"run_command,omitempty"`
	Search     *SearchSummary `json:"search,omitempty"`
}

// Run measures and writes. After a failure it still writes the profiles that had
// finished, and returns their report beside the error. The report is nil if
// nothing was written.
func Run(ctx context.Context, o Options) (*Report, error) {
	isModel := isGGUF(o.File)
	if err := o.check(isModel); err != nil {
		return nil, err
	}
	o.Sweep = slices.Compact(slices.Sorted(slices.Values(o.Sweep)))
	o.Sweep = slices.DeleteFunc(o.Sweep, func(depth int) bool { return depth == 0 }) // always measured
	o.Program = cmp.Or(o.Program, defaultProgram)
	if isModel {
		return searchModel(ctx, o)
	}
	return measureCatalog(ctx, o)
}

// evidence returns what every measured profile cites.
func evidence(stem string, at time.Time, ownServer bool) []change {
	changes := []change{
		{section: "evidence", key: "summary_json", value: stem + ".json"},
		{section: "evidence", key: "measured_at", value: at.UTC().Truncate(time.Second)},
	}
	if ownServer {
		changes = append(changes, change{section: "evidence", key: "server_log", value: stem + ".log"})
	}
	return changes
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

func (r *Report) writeResult(path string, result *bench.Result) error {
	var raw bytes.Buffer
	if err := result.WriteJSON(&raw); err != nil {
		return err
	}
	return r.write(path, raw.Bytes())
}

// writeCatalog adds the report's figures to the catalogue, and returns it as written.
func (o Options) writeCatalog(in *input, report *Report, evidence []change, partial bool) (*profiles.Catalog, error) {
	var changes []change
	for _, row := range report.Profiles {
		changes = append(changes, row.changes(evidence)...)
	}
	text, err := textfile.Decode(in.saved)
	if err != nil {
		return nil, err
	}
	text, kept, err := edit(text, in.catalog.Node, changes)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", o.File, err)
	}
	if !kept {
		o.say("note: %s can't be edited line by line, so its spacing is not kept, and anchors are written out", o.File)
	}
	tuned, err := profiles.Parse(in.output, text)
	if err != nil {
		return nil, fmt.Errorf("the measured catalogue would not load, so it wasn't written: %w", err)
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
	return tuned, errors.Join(conflict, report.write(output, savedLike(in.saved, text)))
}
