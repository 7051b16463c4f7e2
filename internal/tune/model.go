package tune

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/draftgate/draftgate/internal/gguf"
	"github.com/draftgate/draftgate/internal/llamaserver"
	"github.com/draftgate/draftgate/internal/tune/search"
	"github.com/draftgate/draftgate/profiles"
)

// smallestContext is the least that a slot gets by default, if the model was trained for it.
const smallestContext = 8192

var notInName = regexp.MustCompile(`[^a-z0-9.]+`)

// modelName returns what clients will call the model in a file.
func modelName(path string) string {
	return cmp.Or(strings.Trim(notInName.ReplaceAllString(strings.ToLower(gguf.Name(path)), "-"), "-."), "model")
}

// A model is a GGUF file, and the ways in which this llama-server can run it.
type model struct {
	*gguf.Model
	program  *llamaserver.Program
	drafters map[string]drafter // by their names in a search.Space

	// fixed holds the user's settings of llama-server's options, by their long names, and
	// others the variables that are none of those.
	fixed, others map[string]string
	// common holds the options that tune chose for every profile.
	common map[string]string
}

// A drafter is a head or a smaller model that proposes tokens.
type drafter struct {
	kind string     // for --spec-type
	file *gguf.File // nil for a head inside the model
}

// newModel reads the draft file, if there is one, and sorts the user's settings.
func (o Options) newModel(file *gguf.File, program *llamaserver.Program) (*model, error) {
	m := &model{
		Model: gguf.WithCompanions(file), program: program,
		drafters: map[string]drafter{}, fixed: map[string]string{}, others: map[string]string{},
	}
	for name, value := range o.Set {
		if option := profiles.OptionOf(name); option == "" {
			m.others[name] = value
		} else if _, twice := m.fixed[option]; twice {
			return nil, fmt.Errorf("--set gives %s under two names; keep one", option)
		} else {
			m.fixed[option] = value
		}
	}

	if m.HasMTP {
		o.say("%s has an MTP head", o.File)
		m.drafters["mtp"] = drafter{kind: llamaserver.DraftMTP}
	} else if m.Head != nil {
		o.say("%s has an MTP head beside it, in %s", o.File, filepath.Base(m.Head.Path))
		m.drafters["mtp"] = drafter{kind: llamaserver.DraftMTP, file: m.Head}
	}
	if path := cmp.Or(m.fixed["spec-draft-model"], o.Draft); path != "" {
		file, err := gguf.Read(path)
		if err != nil {
			return nil, err
		}
		m.drafters["draft"] = drafter{kind: llamaserver.DraftType(file), file: file}
	}
	if kind := strings.ToLower(m.fixed["spec-type"]); kind != "" {
		m.keepOnlyDrafter(kind)
	}
	for name, d := range m.drafters {
		switch {
		case m.fixed["spec-type"] != "" || program.Offers("spec-type", d.kind):
		case name == "draft":
			return nil, fmt.Errorf("%s needs --spec-type %s, which %s doesn't offer; upgrade llama.cpp, or name another file", d.file.Path, d.kind, program.Path)
		default:
			o.say("note: this llama-server doesn't offer --spec-type %s, so the head is not tried", d.kind)
			delete(m.drafters, name)
		}
	}
	if len(m.drafters) == 0 && m.fixed["spec-type"] == "" {
		o.say("%s has no MTP head to use, so only n-grams can draft; give a draft model with --draft", o.File)
	}
	return m, nil
}

// keepOnlyDrafter follows a --spec-type that the user set. A draft file comes before a head.
func (m *model) keepOnlyDrafter(kind string) {
	name := "mtp"
	if _, given := m.drafters["draft"]; given || !strings.Contains(kind, llamaserver.DraftMTP) {
		name = "draft"
	}
	m.drafters = map[string]drafter{name: {kind: kind, file: m.drafters[name].file}}
	if !strings.Contains(kind, "draft-") {
		clear(m.drafters)
	}
}

// size chooses the context and the slots, and returns the tokens that one request can count on.
func (m *model) size(o Options, concurrency int) int {
	given, _ := strconv.Atoi(m.fixed["parallel"])
	slots, shared := max(cmp.Or(given, o.Slots), 1), false
	canShare := m.canChoose("kv-unified") || slices.Contains([]string{"1", "true", "on", "yes"}, strings.ToLower(m.fixed["kv-unified"]))
	if o.Slots == 0 && m.canChoose("parallel") && canShare && concurrency > 1 {
		// Slots that share one cache take the same memory, however many there are.
		slots, shared = search.UsualSlots(concurrency), true
	}
	total := o.Context * slots
	if total == 0 {
		least := min(cmp.Or(m.Context, smallestContext), smallestContext)
		total = max(llamaserver.UsualContext(m.Model)/slots, least) * slots
	}
	m.common = map[string]string{"ctx-size": strconv.Itoa(total), "parallel": strconv.Itoa(slots)}
	if shared {
		m.common["kv-unified"] = "1"
	}
	given, _ = strconv.Atoi(m.fixed["ctx-size"])
	return cmp.Or(given, total) / slots
}

// canChoose reports whether llama-server has an option, and the user left it open.
func (m *model) canChoose(option string) bool {
	_, fixed := m.fixed[option]
	return !fixed && m.program.Has(option)
}

// space returns the settings to search, for prompts of up to so many tokens.
func (m *model) space(ctx context.Context, o Options, w search.Workload, longestPrompt int) (search.Space, error) {
	s := search.UsualSpace(w, longestPrompt)
	offered := func(option string, values []string) []string {
		return slices.DeleteFunc(values, func(value string) bool { return !m.canChoose(option) || !m.program.Offers(option, value) })
	}
	// A head comes first, as it is the likeliest to pay.
	s.Drafters = slices.SortedFunc(maps.Keys(m.drafters), func(a, b string) int { return strings.Compare(b, a) })
	s.Ngrams, s.Splits = offered("spec-type", s.Ngrams), offered("split-mode", s.Splits)
	if kind := strings.ToLower(m.fixed["spec-type"]); len(s.Drafters) == 0 && strings.Contains(kind, "ngram") {
		s.Ngrams = []string{kind}
	}
	if depth, _ := strconv.Atoi(m.fixed["spec-draft-n-max"]); depth > 0 {
		s.Depths = []int{depth}
	} else if len(o.Sweep) > 0 {
		s.Depths, s.EveryDepth = o.Sweep, true
	}
	if !m.canChoose("spec-draft-p-min") {
		s.PMins = nil
	}
	if !m.canChoose("ubatch-size") {
		s.Ubatches = nil
	}
	if m.common["kv-unified"] == "" {
		s.Slots = nil
	}
	if len(s.Splits) > 0 && m.program.GPUs(ctx) < 2 {
		s.Splits = nil
	}

	all := s.All()
	for _, id := range o.Profiles {
		at := slices.IndexFunc(all, func(c search.Candidate) bool { return c.ID() == id })
		if at < 0 {
			return s, fmt.Errorf("unknown profile %q; this search has ids such as %s, %s and %s", id, all[0].ID(), all[min(1, len(all)-1)].ID(), all[len(all)-1].ID())
		}
		s.Only = append(s.Only, all[at])
	}
	return s, nil
}

// searched returns the options that make a candidate what it is.
func (m *model) searched(c search.Candidate) map[string]string {
	options := map[string]string{}
	set := func(present bool, option string, value any) {
		if present {
			options[option] = fmt.Sprint(value)
		}
	}
	d := m.drafters[c.Drafter]
	set(c.Drafts(), "spec-type", strings.Trim(d.kind+","+c.Ngram, ","))
	if d.file != nil {
		options["spec-draft-model"] = d.file.Path
	}
	set(c.Drafter != "", "spec-draft-n-max", c.Depth)
	// Zero is written out, since the default differs between builds.
	set(c.Drafter != "", "spec-draft-p-min", cmp.Or(m.fixed["spec-draft-p-min"], fmt.Sprint(float64(c.PMin)/100)))
	set(c.Ubatch > 0, "ubatch-size", c.Ubatch)
	set(c.Split != "", "split-mode", c.Split)
	if m.common["kv-unified"] != "" {
		options["kv-unified"], options["parallel"] = "1", m.common["parallel"]
		set(c.Slots > 0, "parallel", c.Slots)
	}
	return options
}

// variable returns the name of an option in a catalogue's command_env.
func variable(option string) string { return strings.ToUpper(strings.ReplaceAll(option, "-", "_")) }

// catalog returns an unmeasured catalogue of the candidates, and its text. Its paths are
// absolute, so that llama-server may start in any folder.
func (m *model) catalog(candidates []search.Candidate) (*profiles.Catalog, []byte, error) {
	var out strings.Builder
	out.WriteString("# Written by draftgate tune. After a change, measure again: draftgate tune FILE --in-place\nversion: 1\nprofiles:\n")
	for _, c := range candidates {
		env := maps.Clone(m.others)
		for _, options := range []map[string]string{m.common, m.fixed, m.searched(c)} {
			for option, value := range options {
				if c.Drafts() || !strings.HasPrefix(option, "spec-") {
					env[variable(option)] = value
				}
			}
		}
		fmt.Fprintf(&out, "  - id: %s\n    status: %s\n    artifact: %q\n    command_env:\n", c.ID(), statusUnmeasured, m.Path)
		for _, name := range slices.Sorted(maps.Keys(env)) {
			fmt.Fprintf(&out, "      %s: %q\n", name, env[name])
		}
	}
	catalog, err := profiles.Parse("the catalogue made from the flags", []byte(out.String()))
	return catalog, []byte(out.String()), err
}
