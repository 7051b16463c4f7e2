package release

import (
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"
)

// loaders holds, for each version, a function that loads its packages once.
var loaders sync.Map

// packages returns the version's Go packages, parsed and type-checked.
func (v version) packages(t *testing.T) []*packages.Package {
	t.Helper()
	load, _ := loaders.LoadOrStore(v, sync.OnceValues(func() ([]*packages.Package, error) {
		return packages.Load(&packages.Config{
			Dir: v.dir, Env: append(os.Environ(), buildEnv...), Mode: packages.LoadSyntax | packages.NeedModule,
		}, "./...")
	}))
	loaded, err := load.(func() ([]*packages.Package, error))()
	if err != nil || len(loaded) == 0 || packages.PrintErrors(loaded) > 0 {
		t.Fatalf("can't load the packages in %s: %v", v.dir, err)
	}
	return loaded
}

// publicAPI returns the packages that another module can import.
func (v version) publicAPI(t *testing.T) *apidiff.Module {
	t.Helper()
	var module apidiff.Module
	for _, p := range v.packages(t) {
		if p.Name != "main" && !slices.Contains(strings.Split(p.PkgPath, "/"), "internal") {
			module.Path = p.Module.Path
			module.Packages = append(module.Packages, p.Types)
		}
	}
	return &module
}

func TestGoAPI(t *testing.T) {
	t.Parallel()
	released, current := versions(t)
	before, after := released.publicAPI(t), current.publicAPI(t)
	if len(before.Packages) == 0 || before.Path != after.Path {
		t.Fatalf("the release has %d public packages in the module %q, which is now %q", len(before.Packages), before.Path, after.Path)
	}
	for _, change := range apidiff.ModuleChanges(before, after).Changes {
		if !change.Compatible {
			t.Errorf("incompatible change: %s", change.Message)
		}
	}
}
