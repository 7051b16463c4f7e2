package release

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/draftgate/draftgate/e2e/harness"
)

var (
	commandList = regexp.MustCompile(`Available Commands:\n((?:  .*\n)+)`)
	// A flag's line has an optional letter, the name, a word for the value if it
	// takes one, and the description, which may end with the default.
	flagLine = regexp.MustCompile(`(?m)^  (?:(-\w), |    )(--[\w-]+)( \S+)?  .*?(?:\(default ([^(]+)\))?$`)
)

// addCommand records a command, its flags and its subcommands, from their help.
func (f facts) addCommand(t *testing.T, v version, words ...string) {
	t.Helper()
	name := strings.Join(append([]string{"draftgate"}, words...), " ")
	f.add("%s is a command", name)
	help, _ := harness.Run(t, v.binary, append(slices.Clone(words), "--help")...)
	for _, match := range flagLine.FindAllStringSubmatch(help, -1) {
		letter, flag, value, byDefault := match[1], match[2], match[3], match[4]
		if value == "" {
			f.add("%s has the switch %s", name, flag)
		} else {
			f.add("%s has the flag %s", name, flag)
		}
		if letter != "" {
			f.add("%s takes %s for %s", name, letter, flag)
		}
		if byDefault != "" {
			f.add("%s %s is %s by default", name, flag, byDefault)
		}
	}
	if list := commandList.FindStringSubmatch(help); list != nil {
		for line := range strings.Lines(list[1]) {
			f.addCommand(t, v, append(slices.Clone(words), strings.Fields(line)[0])...)
		}
	}
}

func TestCommandsAndFlags(t *testing.T) {
	t.Parallel()
	released, current := versions(t)
	before, after := facts{}, facts{}
	before.addCommand(t, released)
	after.addCommand(t, current)
	// This default was a fault: a coding agent's first request doesn't fit in it.
	delete(before, "draftgate tune --context is 8192, or the model's if less by default")
	wantKept(t, before, after,
		"draftgate profiles export is a command",
		"draftgate serve takes -c for --config",
		"draftgate status has the switch --json",
		`draftgate serve --listen is "127.0.0.1:8400" by default`)
}

// TestCommandOutput runs the commands that print JSON. Those that read a file are
// given one of the release's. Tune needs a model, and is left to TestJSONFields.
func TestCommandOutput(t *testing.T) {
	t.Parallel()
	released, current := versions(t)
	backends := startBackends(t)
	result := filepath.Join(t.TempDir(), "result.json")
	bench := []string{"bench", "fast=" + backends.fast.URL, "steady=" + backends.steady.URL, "--category", "code", "--max-tokens", "32"}
	harness.Run(t, released.binary, append(bench, "--output", result)...)
	prompts := writeFile(t, "prompts.jsonl", []byte(`{"prompt": "Write a haiku about rain."}`))

	ask := func(v version) facts {
		gateway := harness.ServeWith(t, v.binary, backends.config())
		teachHealthyPools(t, gateway)
		found := facts{}
		for _, args := range [][]string{
			append(bench, "--json"),
			{"classify", prompts},
			{"compare", result, result, "--json"},
			{"plan", result, "--gpus", "2", "--json"},
			{"profiles", "list", filepath.Join(released.dir, "deploy/examples/profiles.yaml"), "--json"},
			{"reload", "--admin", gateway.AdminURL, "--json"},
			{"simulate", "--requests", "100", "--seeds", "2", "--policy", "draftgate,least-connections", "--json"},
			{"status", "--admin", gateway.AdminURL, "--json"},
		} {
			output, _ := harness.Run(t, v.binary, args...)
			found.addJSON("the output of "+args[0], []byte(output))
		}
		return found
	}
	wantKept(t, ask(released), ask(current),
		"the output of status has .models[].pools[].categories[].acceptance",
		"the output of plan has .plans[].model",
		"the output of classify has .confidence")
}
