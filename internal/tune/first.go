package tune

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/draftgate/draftgate/internal/gguf"
	"github.com/draftgate/draftgate/internal/llamaserver"
	"github.com/draftgate/draftgate/internal/textfile"
	"github.com/draftgate/draftgate/profiles"
)

// defaultContext is enough for a chat, and fits beside the weights on most GPUs.
const defaultContext = 8192

var notInName = regexp.MustCompile(`[^a-z0-9.]+`)

// modelName returns what clients will call the model in a file.
func modelName(path string) string {
	return cmp.Or(strings.Trim(notInName.ReplaceAllString(strings.ToLower(gguf.Name(path)), "-"), "-."), "model")
}

// firstCatalog returns an unmeasured catalogue of the ways to run a GGUF file.
// Its paths are absolute, so that llama-server may start in any folder.
func (o Options) firstCatalog() ([]byte, error) {
	file, err := gguf.Read(o.File)
	if err != nil {
		return nil, err
	}
	model := gguf.WithCompanions(file)
	slots := max(o.Slots, 1)
	perSlot := cmp.Or(o.Context, min(cmp.Or(model.Context, defaultContext), defaultContext))
	common := map[string]string{"CTX_SIZE": strconv.Itoa(slots * perSlot), "PARALLEL": strconv.Itoa(slots)}

	var out strings.Builder
	out.WriteString("# Written by draftgate tune. After a change, measure again: draftgate tune FILE --in-place\nversion: 1\nprofiles:\n")
	add := func(id string, draft map[string]string) {
		env := maps.Clone(common)
		maps.Copy(env, draft)
		maps.Copy(env, o.Set)
		fmt.Fprintf(&out, "  - id: %s\n    status: %s\n    artifact: %q\n    command_env:\n", id, statusUnmeasured, model.Path)
		for _, name := range slices.Sorted(maps.Keys(env)) {
			fmt.Fprintf(&out, "      %s: %q\n", name, env[name])
		}
	}
	add("target_only", nil)

	depths := o.Sweep
	if len(depths) == 0 {
		depths = slices.Sorted(slices.Values(llamaserver.Depths()))
	}
	addDepths := func(name string, draft map[string]string) {
		for _, depth := range depths {
			// Drafts that never stop early let one depth predict another.
			draft["SPEC_DRAFT_N_MAX"], draft["SPEC_DRAFT_P_MIN"] = strconv.Itoa(depth), "0"
			add(fmt.Sprintf("%s_depth%d", name, depth), draft)
		}
	}
	if model.HasMTP {
		o.say("%s has an MTP head", o.File)
		addDepths("mtp", map[string]string{"SPEC_TYPE": llamaserver.DraftMTP})
	} else if model.Head != nil {
		o.say("%s has an MTP head beside it, in %s", o.File, filepath.Base(model.Head.Path))
		addDepths("mtp", map[string]string{"SPEC_TYPE": llamaserver.DraftMTP, "SPEC_DRAFT_MODEL": model.Head.Path})
	}
	if o.Draft != "" {
		draft, err := gguf.Read(o.Draft)
		if err != nil {
			return nil, err
		}
		addDepths("draft", map[string]string{"SPEC_TYPE": llamaserver.DraftSimple, "SPEC_DRAFT_MODEL": draft.Path})
	}
	if !model.CanDraftWithMTP() && o.Draft == "" {
		o.say("%s has no MTP head, so trying n-gram drafts, which pay where a reply repeats its prompt; give a draft model with --draft", o.File)
		add("ngram_simple", map[string]string{"SPEC_TYPE": llamaserver.NgramSimple})
		add("ngram_mod", map[string]string{"SPEC_TYPE": llamaserver.NgramMod})
	}
	return []byte(out.String()), nil
}

// The address at which a first config expects llama-server, and its files.
const (
	firstHost, firstPort = "127.0.0.1", "8080"

	catalogFile = "profiles.yaml"
	presetsFile = "presets.ini"
	configFile  = "draftgate.yaml"
)

// writeDeployment writes what runs the measured profiles on one server, and
// returns the commands that start it.
func writeDeployment(dir, program, model string, accepts func(string) bool, catalog *profiles.Catalog) (files, commands []string, err error) {
	measured := slices.DeleteFunc(slices.Clone(catalog.Profiles), func(p profiles.Profile) bool { return p.Measured.TokensPerSecond == nil })
	slices.SortStableFunc(measured, func(a, b profiles.Profile) int {
		return cmp.Compare(*b.Measured.TokensPerSecond, *a.Measured.TokensPerSecond)
	})
	presets, _, err := profiles.ExportFor(measured, profiles.FormatPreset, accepts)
	if err != nil {
		return nil, nil, err
	}
	fastest := "[" + measured[0].ID + "]\n"
	presets = strings.Replace(presets, fastest, fastest+"load-on-startup = true\n", 1)

	var config strings.Builder
	fmt.Fprintf(&config, `# Written by draftgate tune, for one llama-server in router mode.
version: 1
catalog: %s
models:
  - name: %q
    aliases: ["*"]
    switchable: ["http://%s:%s"]
    pools: # the fastest first
`, catalogFile, model, firstHost, firstPort)
	for _, p := range measured {
		fmt.Fprintf(&config, "      - {name: %s, profile: %[1]s}\n", p.ID)
	}
	config.WriteString("autopilot:\n  mode: switch\n")

	files = []string{filepath.Join(dir, presetsFile), filepath.Join(dir, configFile)}
	for i, text := range []string{presets, config.String()} {
		if err := textfile.Write(files[i], []byte(text), 0o644); err != nil {
			return files[:i], nil, err
		}
	}
	quote := profiles.ShellQuote
	return files, []string{
		fmt.Sprintf("%s --host %s --port %s --models-preset %s --models-max 1", quote(program), firstHost, firstPort, quote(files[0])),
		"draftgate serve --config " + quote(files[1]),
	}, nil
}
