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

	"github.com/draftgate/draftgate/internal/textfile"
	"github.com/draftgate/draftgate/profiles"
)

// defaultContext is enough for a chat, and fits beside the weights on most GPUs.
const defaultContext = 8192

var (
	defaultDepths = []int{1, 2, 3, 4}
	notInName     = regexp.MustCompile(`[^a-z0-9.]+`)
	shardSuffix   = regexp.MustCompile(`-\d{5}-of-\d{5}$`)
)

// modelName returns what clients will call the model in a file.
func modelName(path string) string {
	stem := strings.TrimSuffix(strings.ToLower(filepath.Base(path)), ".gguf")
	return cmp.Or(strings.Trim(notInName.ReplaceAllString(shardSuffix.ReplaceAllString(stem, ""), "-"), "-."), "model")
}

// firstCatalog returns an unmeasured catalogue of the ways to run a GGUF file.
// Its paths are absolute, so that llama-server may start in any folder.
func (o Options) firstCatalog() ([]byte, error) {
	h, err := readHeader(o.File)
	if err != nil {
		return nil, err
	}
	model, err := filepath.Abs(o.File)
	if err != nil {
		return nil, err
	}
	slots := max(o.Slots, 1)
	perSlot := cmp.Or(o.Context, min(cmp.Or(h.context, defaultContext), defaultContext))
	common := map[string]string{"CTX_SIZE": strconv.Itoa(slots * perSlot), "PARALLEL": strconv.Itoa(slots)}

	var out strings.Builder
	out.WriteString("# Written by draftgate tune. After a change, measure again: draftgate tune FILE --in-place\nversion: 1\nprofiles:\n")
	add := func(id string, draft map[string]string) {
		env := maps.Clone(common)
		maps.Copy(env, draft)
		maps.Copy(env, o.Set)
		fmt.Fprintf(&out, "  - id: %s\n    status: %s\n    artifact: %q\n    command_env:\n", id, statusUnmeasured, model)
		for _, name := range slices.Sorted(maps.Keys(env)) {
			fmt.Fprintf(&out, "      %s: %q\n", name, env[name])
		}
	}
	add("target_only", nil)

	depths := o.Sweep
	if len(depths) == 0 {
		depths = defaultDepths
	}
	addDepths := func(name string, draft map[string]string) {
		for _, depth := range depths {
			// Drafts that never stop early let one depth predict another.
			draft["SPEC_DRAFT_N_MAX"], draft["SPEC_DRAFT_P_MIN"] = strconv.Itoa(depth), "0"
			add(fmt.Sprintf("%s_depth%d", name, depth), draft)
		}
	}
	if h.hasMTP {
		o.say("%s has an MTP head", o.File)
		addDepths("mtp", map[string]string{"SPEC_TYPE": "draft-mtp"})
	}
	if o.Draft != "" {
		if _, err := readHeader(o.Draft); err != nil {
			return nil, err
		}
		draft, err := filepath.Abs(o.Draft)
		if err != nil {
			return nil, err
		}
		addDepths("draft", map[string]string{"SPEC_TYPE": "draft-simple", "SPEC_DRAFT_MODEL": draft})
	}
	if !h.hasMTP && o.Draft == "" {
		o.say("%s has no MTP head, so trying n-gram drafts, which pay where a reply repeats its prompt; give a draft model with --draft", o.File)
		add("ngram_simple", map[string]string{"SPEC_TYPE": "ngram-simple"})
		add("ngram_mod", map[string]string{"SPEC_TYPE": "ngram-mod"})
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
func writeDeployment(dir, program, model string, catalog *profiles.Catalog) (files, commands []string, err error) {
	measured := slices.DeleteFunc(slices.Clone(catalog.Profiles), func(p profiles.Profile) bool { return p.Measured.TokensPerSecond == nil })
	slices.SortStableFunc(measured, func(a, b profiles.Profile) int {
		return cmp.Compare(*b.Measured.TokensPerSecond, *a.Measured.TokensPerSecond)
	})
	presets, _, err := profiles.Export(measured, profiles.FormatPreset)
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
