package state

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func stateFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "state.json")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func reopened(t *testing.T, path string) *rig {
	g := newRig(t)
	OpenFile(path, g, new(startingPools), g.log).Close()
	return g
}

func fileError(f *File) string {
	var s Status
	f.Report(&s)
	return s.FileError
}

func TestFileOfVersion1(t *testing.T) {
	text := fixture(t, "file-v1.json")
	for name, content := range map[string]string{
		"as written":       text,
		"saved on Windows": "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
		"with a new field": strings.Replace(text, "{", `{"later":[1],`, 1),
	} {
		t.Run(name, func(t *testing.T) { reopened(t, stateFile(t, content)).wantSamples(3) })
	}
}

func TestFileIsSavedWhenChanged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "new folder", "state.json")
		g := newRig(t)
		f := OpenFile(path, g, new(startingPools), g.log)
		later := func() os.FileInfo {
			time.Sleep(saveEvery)
			synctest.Wait()
			info, err := os.Stat(path)
			if err != nil {
				t.Fatal(err)
			}
			return info
		}
		g.start()()
		first := later()
		reopened(t, stateFile(t, read(t, path))).wantSamples(1)
		if !os.SameFile(first, later()) {
			t.Error("an unchanged state was written again")
		}
		if mode := first.Mode().Perm(); mode != 0o600 && runtime.GOOS != "windows" {
			t.Errorf("the mode is %o", mode)
		}

		g.start()()
		f.Close()
		reopened(t, path).wantSamples(2)
		if entries, _ := os.ReadDir(filepath.Dir(path)); len(entries) != 1 {
			t.Errorf("the folder holds %v", entries)
		}
	})
}

func TestDamagedFileIsSetAside(t *testing.T) {
	text := fixture(t, "file-v1.json")
	for name, content := range map[string]string{
		"cut short":    text[:len(text)/2],
		"zeroed":       strings.Repeat("\x00", 64),
		"another file": `{"name":"not ours"}`,
		"hollow":       `{"version":1}`,
		"impossible":   strings.ReplaceAll(text, `"weight":`, `"weight":-`),
	} {
		t.Run(name, func(t *testing.T) {
			path := stateFile(t, content)
			if err := os.WriteFile(path+".damaged", []byte("an earlier one"), 0o600); err != nil {
				t.Fatal(err)
			}
			g := reopened(t, path)
			g.wantSamples(0)
			g.wantLogged("was set aside", 1)
			if read(t, path+".damaged-2") != content || read(t, path+".damaged") != "an earlier one" {
				t.Error("a damaged file was lost")
			}
			reopened(t, path).wantLogged("WARN", 0)
		})
	}
}

func TestEmptyFileIsAFreshStart(t *testing.T) { reopened(t, stateFile(t, "")).wantLogged("WARN", 0) }

func TestNewerFileIsLeftAlone(t *testing.T) {
	const newer = `{"version":2,"learned":"in another shape"}`
	path, g := stateFile(t, newer), newRig(t)
	f := OpenFile(path, g, new(startingPools), g.log)
	g.start()()
	f.Close()
	g.wantLogged("WARN", 1)
	if got := read(t, path); got != newer || !strings.Contains(fileError(f), "newer draftgate") {
		t.Errorf("the file holds %s, and the status says %q", got, fileError(f))
	}
}

func TestStartWithAnotherConfigKeepsTheFile(t *testing.T) {
	path := stateFile(t, strings.ReplaceAll(fixture(t, "file-v1.json"), `"f1"`, `"f2"`))
	before := read(t, path)
	reopened(t, path).wantSamples(0)
	if read(t, path) != before {
		t.Error("the file was replaced with nothing")
	}
}

func TestFolderIsNotAStateFile(t *testing.T) {
	reopened(t, t.TempDir()).wantLogged("not a regular file", 1)
}

func TestUnwritableFileIsReportedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, g := filepath.Join(t.TempDir(), "state"), newRig(t)
		path := filepath.Join(dir, "state.json")
		f := OpenFile(path, g, new(startingPools), g.log)
		// A file in the folder's place stops even root.
		if err := os.RemoveAll(dir); err != nil || os.WriteFile(dir, nil, 0o600) != nil {
			t.Fatal("can't block the folder")
		}
		g.start()()
		time.Sleep(3 * saveEvery)
		synctest.Wait()
		g.wantLogged("can't be written", 1)
		if !strings.Contains(fileError(f), dir) {
			t.Errorf("the status says %q", fileError(f))
		}
		if err := os.Remove(dir); err != nil {
			t.Fatal(err)
		}
		f.Close()
		g.wantLogged("written again", 1)
		reopened(t, path).wantSamples(1)
	})
}

func TestLinkIsKept(t *testing.T) {
	dir := t.TempDir()
	link := filepath.Join(dir, "link.json")
	if err := os.Symlink("target.json", link); err != nil {
		t.Skip(err)
	}
	for n := range int64(2) {
		g := newRig(t)
		f := OpenFile(link, g, new(startingPools), g.log)
		g.start()()
		f.Close()
		reopened(t, filepath.Join(dir, "target.json")).wantSamples(n + 1)
	}
}

type startingPools struct{ pools map[string]string }

func (s *startingPools) Pools() map[string]string       { return s.pools }
func (s *startingPools) Resume(pools map[string]string) { s.pools = pools }
