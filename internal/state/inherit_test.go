package state

import (
	"os"
	"path/filepath"
	"testing"
)

func TestInheritTakesTheMostThatSiblingsLearned(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a [folder]")
	learn := func(name string, replies int) string {
		path, g := filepath.Join(dir, name), newRig(t)
		f := OpenFile(path, g, new(startingPools), g.log)
		for range replies {
			g.start()()
		}
		f.Close()
		return path
	}
	most := learn("state-a.json", 3)
	learn("state-b.json", 1)
	learn("unrelated.json", 9)
	if err := os.WriteFile(filepath.Join(dir, "state-damaged.json"), []byte(`{"version":1,"learned":[7]}`), 0o600); err != nil {
		t.Fatal(err)
	}
	before, path := read(t, most), filepath.Join(dir, "state-new.json")
	Inherit(path, "state-*.json")
	reopened(t, path).wantSamples(3)
	if read(t, most) != before {
		t.Error("a sibling was changed")
	}

	learn("state-c.json", 5)
	Inherit(path, "state-*.json")
	reopened(t, path).wantSamples(3) // It has a file of its own by now.
}
