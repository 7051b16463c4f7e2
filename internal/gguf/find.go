package gguf

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/draftgate/draftgate/internal/textfile"
)

// Find returns the models in the given files and folders, in order, each under a
// name of its own. A path that can't be served is a problem, and stops no other.
func Find(paths []string) (models []*Model, problems []error) {
	s := search{folders: map[string]folder{}}
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			s.addFolder(path)
		} else if file := s.addFile(path); file != nil && !file.Kind.IsModel() {
			s.named = append(s.named, file)
		}
	}
	// A shell's *.gguf names the companions too, and that is no mistake.
	for _, file := range s.named {
		if !slices.ContainsFunc(s.models, func(m *Model) bool { return same(m.Projector, file) || same(m.Head, file) }) {
			s.problems = append(s.problems, notAModel(file))
		}
	}
	return s.models, s.problems
}

type search struct {
	models   []*Model
	problems []error
	named    []*File           // files that were asked for by name, but are not models
	folders  map[string]folder // by path
}

func same(a, b *File) bool { return a != nil && os.SameFile(a.info, b.info) }

func notAModel(file *File) error {
	option := map[Kind]string{Projector: "MMPROJ", MTPHead: "SPEC_DRAFT_MODEL", Drafter: "SPEC_DRAFT_MODEL", Adapter: "LORA"}[file.Kind]
	if option == "" {
		return fmt.Errorf("%s: it is %s, so it can't be served", file.Path, file.Kind)
	}
	return fmt.Errorf("%s: it is %s, and no model is using it; to give it to one, add --set MODEL:%s=FILE", file.Path, file.Kind, option)
}

// addFolder looks in subfolders too, as download tools give each model its own.
func (s *search) addFolder(root string) {
	found := false
	// The callback returns no error, so neither does the walk.
	_ = fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		path := filepath.Join(root, name)
		switch {
		case err != nil:
			found = true
			s.problems = append(s.problems, fmt.Errorf("%s: %w", root, err))
		case entry.IsDir() && name != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case !entry.IsDir() && isListed(entry.Name()):
			file := s.addFile(path)
			found = found || file == nil || file.Kind.IsModel()
		}
		return nil
	})
	if !found {
		s.problems = append(s.problems, fmt.Errorf("%s: the folder holds no model in a .gguf file", root))
	}
}

// addFile returns nil for a file that can't be read.
func (s *search) addFile(path string) *File {
	file, err := Read(path)
	if err != nil {
		// Each of a model's shards leads to the same error.
		if !slices.ContainsFunc(s.problems, func(known error) bool { return known.Error() == err.Error() }) {
			s.problems = append(s.problems, err)
		}
		return nil
	}
	if !file.Kind.IsModel() {
		return file
	}
	dir := filepath.Dir(file.Path)
	if at := slices.IndexFunc(s.models, func(m *Model) bool { return same(m.File, file) }); at >= 0 {
		if name := textfile.Printable(Name(file.Path)); name != "" && !s.taken(name) {
			s.models[at].Aliases = append(s.models[at].Aliases, name)
		}
		return file
	}
	if _, read := s.folders[dir]; !read {
		s.folders[dir] = readFolder(dir)
	}
	model := s.folders[dir].model(file)
	model.Name = s.freeName(model.Name, filepath.Base(dir))
	s.models = append(s.models, model)
	return file
}

// taken also holds for "*", which the gateway reads as any name.
func (s *search) taken(name string) bool {
	return name == "*" || slices.ContainsFunc(s.models, func(m *Model) bool { return m.Name == name || slices.Contains(m.Aliases, name) })
}

// freeName tells a model from an earlier one of the same name by its folder, and
// failing that by a number.
func (s *search) freeName(name, folder string) string {
	name = textfile.Printable(cmp.Or(strings.TrimSpace(name), "model"))
	if !s.taken(name) {
		return name
	}
	qualified := textfile.Printable(folder) + "/" + name
	name = qualified
	for number := 2; s.taken(name); number++ {
		name = fmt.Sprintf("%s-%d", qualified, number)
	}
	return name
}
