package profiles

import (
	"slices"
	"strings"
	"testing"
)

func TestExportSuitsTheBuild(t *testing.T) {
	accepting := func(options ...string) func(string) bool {
		return func(option string) bool { return option == "model" || slices.Contains(options, option) }
	}
	older, newer := accepting("mmap", "mlock"), accepting("load-mode")
	for _, test := range []struct {
		env        string
		accepts    func(string) bool
		want, note string
	}{
		{"MMAP: 0, MLOCK: 1", older, "mmap = false\nmlock = true\n", ""},
		{"MMAP: 0, MLOCK: 1", newer, "load-mode = mlock\n", ""},
		{"MMAP: 0", newer, "load-mode = none\n", ""},
		{"MMAP: 1", newer, "load-mode = mmap\n", ""},
		{"MLOCK: 1", newer, "load-mode = mmap+mlock\n", ""},
		{"MLOCK: 1, LOAD_MODE: dio", newer, "load-mode = dio\n", ""},
		{"LOAD_MODE: dio, FIT: on", older, "", "--help doesn't list them: fit, load-mode"},
		{"MMAP: 0", nil, "mmap = false\n", "--llama-server PATH to suit yours: mmap"},
	} {
		catalog, err := Parse("catalogue", []byte("profiles: [{id: a, artifact: m.gguf, command_env: {"+test.env+"}}]"))
		if err != nil {
			t.Fatal(err)
		}
		text, notes, err := ExportFor(catalog.Profiles, FormatPreset, test.accepts)
		_, got, _ := strings.Cut(text, "model = m.gguf\n")
		if note := strings.Join(notes, "\n"); err != nil || got != test.want || !strings.HasSuffix(note, test.note) || test.note == "" && note != "" {
			t.Errorf("%s: got %q, notes %q and error %v; want %q and %q", test.env, got, notes, err, test.want, test.note)
		}
	}
}
