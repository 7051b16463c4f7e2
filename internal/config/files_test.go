package config

import (
	"fmt"
	"strings"
	"testing"
)

// fromNames returns the settings for chat models, and an embedding model if one is named "embed".
func fromNames(t *testing.T, names string) *Settings {
	t.Helper()
	files := Files{Device: DefaultDevice("gpu"), Dir: "state"}
	for name := range strings.FieldsSeq(names) {
		capability := "completion"
		if name == "embed" {
			capability = "embedding"
		}
		files.Models = append(files.Models, Model{Name: name, Capabilities: []string{capability}})
	}
	settings, err := FromFiles(files)
	if err != nil {
		t.Fatal(err)
	}
	return settings
}

func TestAliasesOfFiles(t *testing.T) {
	for names, want := range map[string]string{
		"a":         "[[default *]]",
		"embed":     "[[*]]",
		"embed a b": "[[] [default] []]",
		"a default": "[[] []]",
	} {
		var aliases [][]string
		for _, m := range fromNames(t, names).Models {
			if m.Default {
				m.Aliases = append([]string{"default"}, m.Aliases...)
			}
			aliases = append(aliases, m.Aliases)
		}
		if got := fmt.Sprint(aliases); got != want {
			t.Errorf("%s: got %s, want %s", names, got, want)
		}
	}
}

func TestEachSetOfFilesHasItsOwnState(t *testing.T) {
	file := func(names string) string { return fromNames(t, names).State.File }
	if file("a b") != file("b a") || file("a b") == file("a") {
		t.Errorf("got %s for a b, %s for b a, and %s for a", file("a b"), file("b a"), file("a"))
	}
}

func TestNoModelAnswersForAFileThatWasLeftOut(t *testing.T) {
	settings, err := FromFiles(Files{Models: []Model{{Name: "good", Capabilities: []string{"completion"}}}, Incomplete: true})
	if err != nil || len(settings.Models[0].Aliases) > 0 {
		t.Errorf("got %+v, %v", settings, err)
	}
}
