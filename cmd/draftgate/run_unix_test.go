//go:build unix

package main

import (
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/draftgate/draftgate/internal/config"
	"github.com/draftgate/draftgate/internal/finalists"
	"github.com/draftgate/draftgate/internal/gguf"
	"github.com/draftgate/draftgate/internal/gguf/gguftest"
)

func TestRunSetsOptionsByAnyName(t *testing.T) {
	const program = `#!/bin/sh
echo '-m,    --model FNAME                    model path to load'
echo '-c,    --ctx-size N                     size of the prompt context'
echo '-mm,   --mmproj FILE                    path to a multimodal projector file'
echo '--port PORT                             port to listen'
`
	t.Chdir(t.TempDir())
	gguftest.Chat().Write(t, "models", "chat.gguf")
	gguftest.Projector(128).Write(t, "models", "mmproj-chat.gguf")
	if err := errors.Join(
		os.WriteFile("llama-server", []byte(program), 0o700),
		os.WriteFile("models/bad.gguf", []byte("<html>"), 0o600),
		os.Symlink("chat.gguf", "models/link.gguf"),
	); err != nil {
		t.Fatal(err)
	}
	for set, want := range map[string]string{
		"bad:CTX_SIZE=1024":  "completion, vision  4096 ",
		"link:CTX_SIZE=1024": "completion, vision  1024 ",
		"CTX_SIZE=1024":      "mmproj-chat.gguf; --set 'chat:MMPROJ=' turns it off",
		"chat:MMPROJ=":       "completion  4096     no-draft\n\nOpenAI API",
		"typo:CTX_SIZE=1024": `no model is named "typo"`,
	} {
		f := runFlags{program: "./llama-server", set: []string{set}, files: config.Files{Device: config.DefaultDevice("local"), Dir: "state"}}
		var out strings.Builder
		if settings, err := f.settingsForFiles(t.Context(), []string{"models"}, &out); err != nil {
			out.WriteString(err.Error())
		} else {
			printWelcome(&out, settings, true)
		}
		if got := out.String(); !strings.HasPrefix(got, "warning: models/bad.gguf: not a GGUF file") || !strings.Contains(got, want) {
			t.Errorf("--set %s: want a warning and %q, got\n%s", set, want, got)
		}
	}
}

func TestRunTakesTheFinalistsOfTune(t *testing.T) {
	const program = `#!/bin/sh
echo '-m,    --model FNAME                    model path to load'
echo '-ub,   --ubatch-size N                  physical maximum batch size'
echo '--port PORT                             port to listen'
`
	const tuned = `{"version": 1, "measured_at": "2026-12-01T10:00:00Z", "finalists": [
		{"name": "ngram_mod", "options": {"spec-type": "ngram-mod"}},
		{"name": "target_only_ubatch2048", "options": {"ubatch-size": "2048"}}]}`
	t.Chdir(t.TempDir())
	file, err := gguf.Read(gguftest.Chat().Write(t, "models", "chat.gguf"))
	if err := errors.Join(err, os.WriteFile("llama-server", []byte(program), 0o700), os.MkdirAll("state/tuned", 0o700)); err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		text     string
		noTuning bool
		want     string
	}{
		{tuned, false, `(?s)^warning: .*"ngram_mod" is left out.* no-draft-ubatch2048, no-draft\n\nchat uses the profiles that tune found on 2026-12-01`},
		{tuned, true, `(?s)^MODEL.*  no-draft\n\nOpenAI API`},
		{tuned[:50], false, `(?s)^warning: chat is served without its tuning: .* is damaged.*  no-draft\n\nOpenAI API`},
	} {
		if err := os.WriteFile(finalists.Path("state", file), []byte(test.text), 0o600); err != nil {
			t.Fatal(err)
		}
		f := runFlags{program: "./llama-server", noTuning: test.noTuning, files: config.Files{Device: config.DefaultDevice("local"), Dir: "state"}}
		var out strings.Builder
		settings, err := f.settingsForFiles(t.Context(), []string{"models"}, &out)
		if err != nil {
			t.Fatal(err)
		}
		printWelcome(&out, settings, true)
		if !regexp.MustCompile(test.want).MatchString(out.String()) || !slices.Contains(settings.Models[0].Aliases, "*") {
			t.Errorf("want %s, and a model that answers to any name; got\n%s", test.want, &out)
		}
	}
}

func TestRunWarnsOfAnIgnoredKey(t *testing.T) {
	const models = "models: [{name: m, pools: [{name: p, command: [engine, '{port}']}]}]\n"
	t.Chdir(t.TempDir())
	for _, test := range []struct {
		variable, keys string
		warns          bool
	}{
		{"secret", "", true},
		{"secret", "keys: [{name: a, key: a-long-enough-client-key}]", false},
		{"", "", false},
	} {
		t.Setenv(keyVariable, test.variable)
		if err := os.WriteFile("c.yaml", []byte(models+test.keys), 0o600); err != nil {
			t.Fatal(err)
		}
		var stderr strings.Builder
		cmd, f := &cobra.Command{}, runFlags{config: "c.yaml", files: config.Files{Device: config.DefaultDevice("local")}}
		cmd.SetErr(&stderr)
		if _, err := f.settings(cmd, nil); err != nil || strings.Contains(stderr.String(), "every client is admitted") != test.warns {
			t.Errorf("%+v: got %v, and %q", test, err, &stderr)
		}
	}
}
