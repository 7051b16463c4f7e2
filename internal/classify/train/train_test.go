package main

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/draftgate/draftgate/internal/classify"
)

func folderWith(t *testing.T, files map[string]string) string {
	t.Helper()
	folder := t.TempDir()
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return folder
}

func TestTrainingRepeatsAndIgnoresTestSources(t *testing.T) {
	train := func(files map[string]string) []byte {
		output := filepath.Join(t.TempDir(), "model.bin")
		if err := run(io.Discard, folderWith(t, files), options{output: output, draws: 2000}); err != nil {
			t.Fatal(err)
		}
		file, err := os.ReadFile(output)
		if err != nil {
			t.Fatal(err)
		}
		return file
	}
	files := map[string]string{"own.jsonl": `{"prompt":"Who built it?","category":"factual_qa"}`}
	first := train(files)
	files[testSources[0]+".jsonl"] = `{"prompt":"Add two and two","category":"math"}`
	if !bytes.Equal(first, train(files)) {
		t.Error("a second run, with a test source added, gave another model")
	}
	model, err := classify.Load(string(first))
	if err != nil {
		t.Fatal(err)
	}
	if got := model.Text([]byte("translate this into French")).Category; got != "translate" {
		t.Errorf("the trained model says %s, want translate", got)
	}
}

func TestBadFolder(t *testing.T) {
	for content, want := range map[string]string{
		"":                                   "has no prompts",
		"\n{":                                "a.jsonl:2: unexpected end",
		`{"prompt":"x","category":"poetry"}`: `a.jsonl:1: unknown category "poetry"`,
	} {
		_, err := readFolder(folderWith(t, map[string]string{"a.jsonl": content}))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: error = %v, want %q", content, err, want)
		}
	}
}

// A misspelt slot or a stray brace would otherwise be learned as text.
func TestWrittenPromptsExpandFully(t *testing.T) {
	examples, err := readWritten()
	if err != nil {
		t.Fatal(err)
	}
	w := newWriter(examples, nil)
	for _, public := range []string{"passage", "sentence", "listing", "question"} {
		w.slots[slot{name: public}] = []string{public}
	}
	leftover := regexp.MustCompile(`\{[a-z]+\}|\||\B@[a-z]`)
	for _, e := range examples {
		for range 8 {
			if text := w.write(e); leftover.MatchString(text) {
				t.Errorf("%s: %q became %q", e.source, e.text, text)
				break
			}
		}
	}
}
