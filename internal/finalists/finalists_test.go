package finalists_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/draftgate/draftgate/internal/finalists"
	"github.com/draftgate/draftgate/internal/gguf"
	"github.com/draftgate/draftgate/profiles"
)

func TestVersion1LoadsAndSurvivesASave(t *testing.T) {
	list, err := finalists.Load("testdata/v1.json")
	if err != nil {
		t.Fatal(err)
	}
	want := profiles.Prior{StepTime: 25 * time.Millisecond, PrefillRate: 900, TokensPerStep: 2.5}
	want.ByCategory[profiles.Code] = 5.5
	if first := list.Finalists[0]; first.Prior() != want || first.Options["spec-type"] != "draft-mtp,ngram-mod" || list.Measured.Year() != 2026 {
		t.Errorf("got %+v", list)
	}
	path := filepath.Join(t.TempDir(), "tuned", "list.json")
	if err := list.Save(path); err != nil {
		t.Fatal(err)
	}
	again, err := finalists.Load(path)
	if diff := cmp.Diff(list, again); err != nil || diff != "" || again.ID() != list.ID() {
		t.Errorf("got %v, and %s", err, diff)
	}
	if again.Measured = again.Measured.Add(time.Hour); again.ID() == list.ID() {
		t.Error("a later tuning with the same outcome has the same ID")
	}
}

func TestLoadNamesWhatIsWrong(t *testing.T) {
	path := filepath.Join(t.TempDir(), "list.json")
	if list, err := finalists.Load(path); err != nil || len(list.Finalists) > 0 {
		t.Errorf("without a file, got %+v and %v", list, err)
	}
	for text, want := range map[string]string{
		``:                                   " is damaged",
		`{"version": 1, "finalists": [{"nam`: " is damaged",
		`{"version": 1}`:                     " is damaged",
		`{"finalists": [{}]}`:                " is damaged",
		`{"finalists": {}, "version": 2}`:    " has format version 2",
	} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if list, err := finalists.Load(path); !strings.HasPrefix(fmt.Sprint(err), path+want) || len(list.Finalists) > 0 {
			t.Errorf("%s: got %+v and %v", text, list, err)
		}
	}
}

func TestImpossibleFiguresAreUnknown(t *testing.T) {
	f := finalists.Finalist{StepSeconds: 1e300, PrefillRate: -1, TokensPerStep: 0.5, ByCategory: map[string]float64{"code": -2, "haiku": 3}}
	if prior := f.Prior(); prior != (profiles.Prior{}) {
		t.Errorf("got %+v", prior)
	}
}

func TestAListFollowsAModelThatIsMoved(t *testing.T) {
	path := func(file, identity string) string {
		return finalists.Path("dir", &gguf.File{Path: file, Identity: identity})
	}
	tuned := path("/a/m.gguf", "1")
	if path("/b/m.gguf", "1") != tuned || path("/a/m.gguf", "2") == tuned || path("/a/n.gguf", "1") == tuned {
		t.Error("the list should be found after a move, and not for another file")
	}
	// The name is part of the stored format: with another, every model would lose its tuning.
	if want := filepath.Join("dir", "tuned", "5c1e0838bed7ecda.json"); tuned != want {
		t.Errorf("got %s, want %s", tuned, want)
	}
}
