package llamaserver

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/draftgate/draftgate/internal/gguf"
	"github.com/draftgate/draftgate/profiles"
)

// The values of --spec-type that are tried without being asked for.
const (
	DraftMTP    = "draft-mtp"
	DraftSimple = "draft-simple"
	NgramMod    = "ngram-mod"
)

// usualDepths returns the draft depths that are worth trying. The first is the one to
// start on: it is llama.cpp's own default, and seldom far from the best.
func usualDepths() []int { return []int{3, 1, 2, 4} }

// DraftType returns the --spec-type that a draft file needs.
func DraftType(file *gguf.File) string {
	switch file.Kind {
	case gguf.MTPHead:
		return DraftMTP
	case gguf.Drafter:
		return "draft-" + file.Method
	default:
		return DraftSimple
	}
}

// A draft is one way to speculate. The zero value is none.
type draft struct {
	kind  string // for --spec-type; may be a list
	file  string // a draft model or an MTP head; empty for none
	depth int    // or profiles.UnknownDepth
}

// name returns the name of the profile that uses the draft, such as mtp-3 or mtp+ngram-mod-3.
// Users pin profiles by these names, and the state file keeps its figures under them.
func (d draft) name() string {
	switch kind := strings.ReplaceAll(strings.ReplaceAll(d.kind, "draft-", ""), ",", "+"); {
	case d.depth == 0:
		return "no-draft"
	case d.depth == profiles.UnknownDepth:
		return kind
	case d.kind == DraftSimple:
		return fmt.Sprintf("draft-%d", d.depth)
	default:
		return fmt.Sprintf("%s-%d", kind, d.depth)
	}
}

// usesModel reports whether a head or a draft model drafts, and not only n-grams.
func (d draft) usesModel() bool { return strings.Contains(d.kind, "draft-") }

// sameFile reports whether two drafts have one file, by whichever paths, or neither has any.
func (d draft) sameFile(other draft) bool {
	ours, _ := os.Stat(d.file)
	theirs, _ := os.Stat(other.file)
	return d.file == other.file || os.SameFile(ours, theirs)
}

func (d draft) equal(other draft) bool {
	return d.kind == other.kind && d.depth == other.depth && d.sameFile(other)
}

// fixesDraft reports whether the user's settings leave no choice of draft.
func (c *commandLine) fixesDraft() bool {
	return c.value("spec-type") != "" || c.value("spec-draft-n-max") != "" || c.value("spec-default") == "1"
}

// checkDraftFile returns an error if the user named a draft file of a type that the
// program doesn't run, and left that type to us.
func (c *commandLine) checkDraftFile(model *gguf.Model) error {
	d := c.drafter(model)
	if c.value("spec-draft-model") == "" || c.value("spec-type") != "" || c.program.Offers("spec-type", d.kind) {
		return nil
	}
	if c.fixesDraft() && !c.program.Has("spec-type") {
		return nil // Such an old build drafts with the file as it is told to.
	}
	return fmt.Errorf("its draft file %s needs --spec-type %s, which %s doesn't offer; upgrade llama.cpp, or name another file", d.file, d.kind, c.program.Path)
}

// drafts returns the candidates for a chat model, with the one to start on first.
// They are few, since each trial costs a load.
func (c *commandLine) drafts(model *gguf.Model) []draft {
	base := c.drafter(model)
	switch {
	case c.fixesDraft():
		return []draft{c.fixedDraft(base)}
	case base.kind != "" && c.program.Offers("spec-type", base.kind) && c.program.Has("spec-draft-n-max"):
		var drafts []draft
		for _, base.depth = range usualDepths() {
			drafts = append(drafts, base)
		}
		return append(drafts, draft{})
	case c.program.Offers("spec-type", NgramMod):
		// N-grams pay only where replies repeat earlier text, so they have to earn their place.
		return []draft{{}, {kind: NgramMod, depth: profiles.UnknownDepth}}
	default:
		return []draft{{}}
	}
}

// drafter returns what would draft for a model, without a depth. A file that the
// user named comes before the model's own head.
func (c *commandLine) drafter(model *gguf.Model) draft {
	switch path := c.value("spec-draft-model"); {
	case path != "":
		if file, err := gguf.Read(path); err == nil {
			return draft{kind: DraftType(file), file: path}
		}
		return draft{kind: DraftSimple, file: path}
	case model.HasMTP:
		return draft{kind: DraftMTP}
	case model.Head != nil && !c.has("spec-draft-model"):
		return draft{kind: DraftMTP, file: model.Head.Path}
	default:
		return draft{}
	}
}

// fixedDraft returns the draft that the user's settings describe.
func (c *commandLine) fixedDraft(base draft) draft {
	d := draft{kind: c.value("spec-type"), depth: profiles.UnknownDepth}
	if d.kind == "" && c.value("spec-default") == "1" {
		d.kind = NgramMod
	}
	if d.kind = cmp.Or(d.kind, base.kind); d.kind == "" || d.kind == "none" {
		return draft{}
	}
	if strings.Contains(d.kind, base.kind) {
		d.file = base.file
	}
	// The depth doesn't bound n-grams. At zero llama-server would still draft one
	// token, so that is taken to mean what it seems to say.
	if c.value("spec-draft-n-max") != "" && d.usesModel() {
		d.depth = min(c.number("spec-draft-n-max"), profiles.MaxDepth)
	}
	return d
}

// isDraftOption matches --spec-type, --spec-draft-model and their like, but not --special.
func isDraftOption(o *option) bool {
	return slices.ContainsFunc(o.names, func(name string) bool { return strings.HasPrefix(name, "--spec-") })
}

// useDraft adds the options for a draft. For none it removes them all, since only
// their absence turns speculation off.
func (c *commandLine) useDraft(d draft) {
	if d.depth == 0 {
		c.remove(isDraftOption)
		return
	}
	if c.value("spec-default") != "1" {
		c.choose("spec-type", d.kind)
	}
	if d.file != "" {
		c.choose("spec-draft-model", d.file)
	}
	if d.depth != profiles.UnknownDepth {
		c.choose("spec-draft-n-max", d.depth)
		// Drafts that never stop early let one depth predict another.
		c.choose("spec-draft-p-min", 0)
	}
}
