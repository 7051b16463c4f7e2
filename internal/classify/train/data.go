package main

import (
	"bytes"
	"embed"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/draftgate/draftgate/internal/classify"
	"github.com/draftgate/draftgate/internal/textfile"
)

//go:embed prompts/*.txt
var writtenFiles embed.FS

var labels = classify.Labels()

// An example is a labelled prompt, or a value for a template's slot.
type example struct {
	text     string
	label    int
	source   string
	language string // empty when unknown
	template bool   // text may hold slots and choices
	attach   string // the slot whose value goes before or after the text
	fills    string // the slot that this is a value for; it then has no label
}

// validates puts an eighth of the examples in the validation split. It hashes
// the template, so that no rendering of one falls on the other side, and an
// example stays put when others are added.
func (e example) validates() bool { return crc32.ChecksumIEEE([]byte(e.text))%8 == 0 }

func labelOf(name string) int { return slices.Index(labels[:], name) }

// readFolder reads each SOURCE.jsonl in a folder.
func readFolder(folder string) ([]example, error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	var examples []example
	for _, entry := range entries {
		source, ok := strings.CutSuffix(entry.Name(), ".jsonl")
		if !ok {
			continue
		}
		path := filepath.Join(folder, entry.Name())
		text, err := textfile.Read(path)
		if err != nil {
			return nil, err
		}
		number := 0
		for line := range bytes.Lines(text) {
			number++
			if len(bytes.TrimSpace(line)) == 0 {
				continue
			}
			var row struct{ Prompt, Category, Lang string }
			if err := json.Unmarshal(line, &row); err != nil {
				return nil, fmt.Errorf("%s:%d: %w", path, number, err)
			}
			label := labelOf(row.Category)
			if label < 0 {
				return nil, fmt.Errorf("%s:%d: unknown category %q", path, number, row.Category)
			}
			examples = append(examples, example{text: row.Prompt, label: label, source: source, language: row.Lang})
		}
	}
	if len(examples) == 0 {
		return nil, fmt.Errorf("%s has no prompts in .jsonl files", folder)
	}
	return examples, nil
}

// readWritten reads the embedded prompts, whose format prompts/README.md gives.
func readWritten() ([]example, error) {
	entries, err := writtenFiles.ReadDir("prompts")
	if err != nil {
		return nil, err
	}
	var examples []example
	for _, entry := range entries {
		path := "prompts/" + entry.Name()
		text, err := writtenFiles.ReadFile(path)
		if err != nil {
			return nil, err
		}
		language := strings.TrimSuffix(entry.Name(), ".txt")
		section := example{label: -1, source: "written-" + language, language: language, template: true}
		for i, line := range strings.Split(string(text), "\n") {
			line = strings.TrimSpace(line)
			if line == "" || strings.HasPrefix(line, "# ") {
				continue
			}
			if heading, ok := strings.CutPrefix(line, "== "); ok {
				section.label, section.attach, section.fills = -1, "", ""
				if slot, ok := strings.CutPrefix(heading, "@"); ok {
					section.fills = slot
					continue
				}
				heading, section.attach, _ = strings.Cut(heading, " +")
				if section.label = labelOf(heading); section.label < 0 {
					return nil, fmt.Errorf("%s:%d: unknown category %q", path, i+1, heading)
				}
				continue
			}
			if section.label < 0 && section.fills == "" {
				return nil, fmt.Errorf("%s:%d: a prompt comes before any heading", path, i+1)
			}
			section.text = strings.ReplaceAll(line, `\n`, "\n")
			examples = append(examples, section)
		}
	}
	return examples, nil
}
