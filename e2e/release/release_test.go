package release

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/draftgate/draftgate/e2e/harness"
)

// releaseCommit is the last release.
const releaseCommit = "781bfbaa8ba36fb458559a2653c6b522dc039f10"

func TestMain(m *testing.M) { harness.Main(m) }

// A version is one of the two draftgates that are compared.
type version struct {
	name   string
	dir    string // the root of its source
	binary string
}

// versions returns the release and the working tree, each built once.
func versions(t *testing.T) (released, current version) {
	t.Helper()
	released, err := buildRelease()
	if err != nil {
		t.Fatal(err)
	}
	return released, version{name: "current", dir: harness.Path("."), binary: harness.ReleaseBinary(t)}
}

// buildEnv matches harness.ReleaseBinary, so that Go compiles the dependencies
// once for both versions.
var buildEnv = []string{"CGO_ENABLED=0", "GOFLAGS=-trimpath -buildvcs=false"}

var buildRelease = sync.OnceValues(func() (version, error) {
	v := version{name: "release", dir: harness.Scratch("released-source"), binary: harness.Scratch("released-draftgate")}
	if err := checkOut(harness.Path("."), v.dir); err != nil {
		return v, err
	}
	return v, runIn(v.dir, "go", "build", "-o", v.binary, "./cmd/draftgate")
})

// checkOut copies the release's source from a repository's history to a new folder.
func checkOut(repository, dir string) error {
	if err := runIn(repository, "git", "cat-file", "-e", releaseCommit); err != nil {
		return fmt.Errorf("the release, commit %.7s, is not in the git history of %s. "+
			"If that is a shallow clone, run `git fetch --unshallow`, or have CI fetch the whole history (%w)",
			releaseCommit, repository, err)
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	archive := dir + ".tar"
	if err := runIn(repository, "git", "archive", "--output", archive, releaseCommit); err != nil {
		return err
	}
	return runIn(dir, "tar", "-xf", archive)
}

func runIn(dir, program string, args ...string) error {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), buildEnv...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w\n%s", cmd, err, out)
	}
	return nil
}

func TestShallowCloneIsExplained(t *testing.T) {
	t.Parallel()
	clone := filepath.Join(t.TempDir(), "clone")
	harness.Run(t, "git", "clone", "--quiet", "--bare", "--depth=1", "file://"+harness.Path("."), clone)
	err := checkOut(clone, filepath.Join(t.TempDir(), "source"))
	if err == nil || !strings.Contains(err.Error(), "git fetch --unshallow") {
		t.Errorf("the error is %v, want one that says how to fetch the history", err)
	}
}

// read returns a file of the version's source.
func (v version) read(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(v.dir, name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// facts are sentences that are true of one version.
type facts map[string]bool

func (f facts) add(format string, args ...any) { f[fmt.Sprintf(format, args...)] = true }

// missingFrom returns the facts that other lacks, in order.
func (f facts) missingFrom(other facts) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f)), func(fact string) bool { return other[fact] })
}

// wantKept fails if a fact about the release no longer holds. The examples are
// facts that the release is known to have. They show that the questions found
// something, since a comparison of two empty sets would pass.
func wantKept(t *testing.T, released, current facts, examples ...string) {
	t.Helper()
	for _, example := range examples {
		if !released[example] {
			t.Errorf("the test is broken: it didn't find that, in the release, %s", example)
		}
	}
	if lost := released.missingFrom(current); len(lost) > 0 {
		t.Errorf("true of the release, and no longer:\n\t%s", strings.Join(lost, "\n\t"))
	}
	t.Logf("compared %d facts", len(released))
}
