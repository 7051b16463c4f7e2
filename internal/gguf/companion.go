package gguf

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A Model is a file that can be served, with the files beside it that belong to it.
type Model struct {
	*File
	Name      string   // what clients ask for
	Aliases   []string // the names of links to the same file
	Projector *File    // nil without one
	Head      *File    // an MTP head in a file of its own; nil without one
}

// CanDraftWithMTP reports whether the model has an MTP head, inside it or beside it.
func (m *Model) CanDraftWithMTP() bool { return m.HasMTP || m.Head != nil }

var (
	// companionWord is in the name of every file that is looked at as a companion.
	companionWord = regexp.MustCompile(`(?i)mmproj|projector|mtp|assistant`)
	// quantization matches the likes of Q4_K_M, UD-IQ2_XXS and BF16.
	quantization = regexp.MustCompile(`(^|[^a-z0-9])(ud-)?([it]?q\d(_[a-z0-9]{1,3})*|(b?f|fp)(16|32)|(mx|nv)fp4(_moe)?)($|[^a-z0-9])`)
	word         = regexp.MustCompile(`[\pL\pN]+`)
)

// nameWords returns the words in a file's name that say which model it is for.
func nameWords(path string) []string {
	name := quantization.ReplaceAllString(strings.ToLower(Name(path)), " ")
	words := word.FindAllString(companionWord.ReplaceAllString(name, " "), -1)
	return slices.DeleteFunc(words, func(word string) bool { return word == "model" || word == "ggml" })
}

// A folder holds what is known about the GGUF files in one directory.
type folder struct {
	companions []*File
	others     []string // the paths of the rest
}

// readFolder opens only the files whose names suggest a companion, since a folder
// may hold many large models. One that can't be read is no companion.
func readFolder(dir string) (f folder) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if !isListed(entry.Name()) {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		if !companionWord.MatchString(entry.Name()) {
			f.others = append(f.others, path)
		} else if file, err := Read(path); err == nil && file.Kind.IsModel() {
			f.others = append(f.others, path)
		} else if err == nil {
			f.companions = append(f.companions, file)
		}
	}
	return f
}

// isListed leaves out hidden files, such as the "._" files that macOS adds.
func isListed(name string) bool { return hasExtension(name) && !strings.HasPrefix(name, ".") }

// WithCompanions returns the model in a file, with the projector and the MTP head
// that lie beside it.
func WithCompanions(file *File) *Model {
	return readFolder(filepath.Dir(file.Path)).model(file)
}

func (f folder) model(file *File) *Model {
	m := &Model{File: file, Name: Name(file.Path)}
	if file.Kind == Chat {
		m.Projector = f.companion(file, Projector)
		if !file.HasMTP {
			m.Head = f.companion(file, MTPHead)
		}
	}
	return m
}

// companion returns the file whose name has the most in common with the model's,
// and among equals the smallest.
func (f folder) companion(model *File, kind Kind) *File {
	matches := slices.DeleteFunc(slices.Clone(f.companions), func(c *File) bool { return c.Kind != kind || !f.belongs(c, model) })
	if len(matches) == 0 {
		return nil
	}
	return slices.MinFunc(matches, func(a, b *File) int {
		return cmp.Or(len(nameWords(b.Path))-len(nameWords(a.Path)), cmp.Compare(a.Bytes, b.Bytes))
	})
}

// belongs is cautious, because llama-server doesn't start with another model's projector.
func (f folder) belongs(companion, model *File) bool {
	ours, theirs := nameWords(model.Path), nameWords(companion.Path)
	sameWidth := companion.width == 0 || companion.width == model.width
	switch {
	case companion.Kind == MTPHead && !strings.HasPrefix(companion.architecture, model.architecture):
		return false
	case len(theirs) == 0:
		// A name such as mmproj-F16.gguf will do where the folder holds one model,
		// in however many quantizations.
		return sameWidth && !slices.ContainsFunc(f.others, func(path string) bool { return !slices.Equal(nameWords(path), ours) })
	case slices.Equal(ours, theirs):
		return true // Older projectors state a width that isn't their model's.
	default:
		return sameWidth && len(theirs) < len(ours) && slices.Equal(ours[:len(theirs)], theirs)
	}
}
