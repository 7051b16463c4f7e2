//go:build unix

package main

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/draftgate/draftgate/internal/config"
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
