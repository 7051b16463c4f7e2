package main

import (
	"bytes"
	"cmp"
	"embed"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/draftgate/draftgate/internal/classify"
	"github.com/draftgate/draftgate/internal/textfile"
)

//go:embed prompts/*.txt prompts/*/*.txt
var writtenFiles embed.FS

var labels = classify.Labels()

// An example is a labelled prompt, or a value for a template's slot.
type example struct {
	text     string
	label    int
	source   string
	language string // empty when unknown
	template bool   // text may hold slots and choices
	word     bool   // text is only a word or phrase that suggests the label
	attach   string // the slot whose value goes before or after the text
	fills    string // the slot that this is a value for; it then has no label
}

// validates puts an eighth of the examples in the validation split. It hashes
// the template, so that no rendering of one falls on the other side, and an
// example stays put when others are added.
func (e example) validates() bool {
	return !e.word && crc32.ChecksumIEEE([]byte(e.text))%8 == 0
}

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
		rows, err := readSource(filepath.Join(folder, entry.Name()), source)
		if err != nil {
			return nil, err
		}
		examples = append(examples, rows...)
	}
	if len(examples) == 0 {
		return nil, fmt.Errorf("%s has no prompts in .jsonl files", folder)
	}
	return examples, nil
}

// readSource reads a file of labelled prompts as JSON Lines.
func readSource(file, source string) ([]example, error) {
	text, err := textfile.Read(file)
	if err != nil {
		return nil, err
	}
	var examples []example
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		var row struct{ Prompt, Category, Lang, Language string }
		if err := json.Unmarshal(line, &row); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", file, number, err)
		}
		label := labelOf(row.Category)
		if label < 0 {
			return nil, fmt.Errorf("%s:%d: unknown category %q", file, number, row.Category)
		}
		examples = append(examples, example{
			text: row.Prompt, label: label, source: source, language: cmp.Or(row.Lang, row.Language),
		})
	}
	return examples, nil
}

// readWritten reads the embedded prompts, whose format prompts/README.md gives.
func readWritten() ([]example, error) {
	var examples []example
	for _, set := range []struct{ folder, source string }{
		{"prompts", "written"}, {"prompts/plain", "plain"}, {"prompts/words", "words"},
	} {
		files, err := fs.Glob(writtenFiles, set.folder+"/*.txt")
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			language := strings.TrimSuffix(path.Base(file), ".txt")
			more, err := readSections(file, example{
				label: -1, source: set.source + "-" + language, language: language,
				template: true, word: set.source == "words",
			})
			if err != nil {
				return nil, err
			}
			examples = append(examples, more...)
		}
	}
	return examples, nil
}

// readSections reads one embedded file. Each example starts as a copy of section.
func readSections(file string, section example) ([]example, error) {
	text, err := writtenFiles.ReadFile(file)
	if err != nil {
		return nil, err
	}
	var examples []example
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
				return nil, fmt.Errorf("%s:%d: unknown category %q", file, i+1, heading)
			}
			continue
		}
		if section.label < 0 && section.fills == "" {
			return nil, fmt.Errorf("%s:%d: a prompt comes before any heading", file, i+1)
		}
		items := []string{strings.ReplaceAll(line, `\n`, "\n")}
		if section.word {
			items = strings.Split(line, ", ")
		}
		for _, item := range items {
			section.text = item
			examples = append(examples, section)
		}
	}
	return examples, nil
}
