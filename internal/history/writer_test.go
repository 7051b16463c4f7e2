package history

import (
	"cmp"
	"errors"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// patience bounds every wait. Only a failing test uses it up.
const patience = 20 * time.Second

// startWriter gives the writer a folder that doesn't exist yet, unless the settings name one.
func startWriter(t testing.TB, s Settings) (_ *Writer, dir string) {
	s.Dir = cmp.Or(s.Dir, filepath.Join(t.TempDir(), "state", "history"))
	w := NewWriter(slog.New(slog.DiscardHandler))
	t.Cleanup(func() { w.Close(patience) })
	w.Set(s)
	return w, s.Dir
}

func sendRecords(w *Writer, n int) {
	for range n {
		w.Record(&Record{Version: Version, Time: noon, Endpoint: "/v1/completions", Outcome: OK})
	}
}

// pass moves a synctest clock on, and lets the writer finish what that has made due.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func wantRecords(t *testing.T, dir string, want int) {
	t.Helper()
	if got := len(readWhole(t, dir).Records); got != want {
		t.Errorf("%s has %d records, want %d", dir, got, want)
	}
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestARecordIsOnDiskWellWithinASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, dir := startWriter(t, Settings{})
		for sent := 1; sent <= 3; sent++ {
			sendRecords(w, 1)
			pass(time.Second / 4)
			wantRecords(t, dir, sent)
		}
		for _, path := range append(filesIn(dir, requestsPrefix), dir) {
			if info, err := os.Stat(path); err != nil || runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 {
				t.Errorf("%s is not private: %v, %v", path, info, err)
			}
		}
	})
}

func TestReplicasShareAFolderAndRotateBySize(t *testing.T) {
	const limit, each = 20_000, 1000
	settings := Settings{Dir: t.TempDir(), MaxFileSize: limit}
	var replicas sync.WaitGroup
	for range 3 {
		w, _ := startWriter(t, settings)
		replicas.Go(func() {
			sendRecords(w, each)
			w.Close(patience)
		})
	}
	replicas.Wait()
	wantRecords(t, settings.Dir, 3*each)
	const line = 200 // A file ends with the line that fills it.
	for _, path := range filesIn(settings.Dir, requestsPrefix) {
		if info, err := os.Stat(path); err != nil || info.Size() > limit+line {
			t.Errorf("%s is too large: %v, %v", path, info, err)
		}
	}
}

func TestEachDayHasItsOwnFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, dir := startWriter(t, Settings{})
		for _, gap := range []time.Duration{23 * time.Hour, 2 * time.Hour, time.Second} { // from midnight
			sendRecords(w, 1)
			pass(gap)
		}
		files := filesIn(dir, requestsPrefix)
		if len(files) != 2 || !strings.Contains(files[0], "requests-20000101T0000") || !strings.Contains(files[1], "requests-20000102T0100") {
			t.Errorf("got %q, want a file for each of two days", files)
		}
		wantRecords(t, dir, 3)
	})
}

func TestAnOperatorMayTakeTheFilesAway(t *testing.T) {
	for name, c := range map[string]struct {
		take func(file string) error
		left int
	}{
		"renamed":        {func(file string) error { return os.Rename(file, file+".1") }, 3},
		"truncated":      {func(file string) error { return os.Truncate(file, 0) }, 2},
		"deleted":        {os.Remove, 2},
		"folder deleted": {func(file string) error { return os.RemoveAll(filepath.Dir(file)) }, 2},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w, dir := startWriter(t, Settings{})
				sendRecords(w, 1)
				pass(time.Second)
				must(t, c.take(filesIn(dir, requestsPrefix)[0]))
				sendRecords(w, 2)
				pass(time.Second)
				wantRecords(t, dir, c.left)
			})
		})
	}
}

func TestNewSettingsLoseNoRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, first := startWriter(t, Settings{})
		second := t.TempDir()
		sendRecords(w, 1)
		pass(time.Second)
		w.Set(Settings{Dir: second})
		synctest.Wait()
		sendRecords(w, 2) // These still wait when it is turned off.
		w.Set(Settings{})
		sendRecords(w, 4)
		pass(time.Second)
		wantRecords(t, first, 1)
		wantRecords(t, second, 2)
		if status := w.Status(); status != nil {
			t.Errorf("it is off, and has the status %+v", status)
		}
	})
}

// saveAged makes a file of 1,000 bytes that was last written so long ago.
func saveAged(t *testing.T, dir, name string, age time.Duration) {
	t.Helper()
	path, last := filepath.Join(dir, name), time.Now().Add(-age)
	must(t, os.WriteFile(path, []byte(strings.Repeat("\n", 1000)), 0o600), os.Chtimes(path, last, last))
}

func wantFiles(t *testing.T, dir string, want ...string) {
	t.Helper()
	var got []string
	for _, path := range filesIn(dir, "") {
		got = append(got, filepath.Base(path))
	}
	if want = slices.Sorted(slices.Values(want)); !slices.Equal(got, want) {
		t.Errorf("the folder has\n%q, want\n%q", got, want)
	}
}

// In these two, it is now the start of the year 2000.
func TestOnlyOurOldFilesExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		const old, recent, restored = "requests-19990101T000000.000Z-0000000a.jsonl", "events-19990101T000000.000Z-0000000b.jsonl", "requests-19991231T000000.000Z-0000000c.jsonl"
		foreign := []string{"notes.jsonl", "requests-mine.jsonl", old + ".gz"}
		for _, name := range append(foreign, old, restored) {
			saveAged(t, dir, name, 300*day)
		}
		saveAged(t, dir, recent, 9*day)
		startWriter(t, Settings{Dir: dir, Keep: 10 * day})
		pass(time.Second)
		wantFiles(t, dir, append(foreign, recent, restored)...)
		pass(day + 2*time.Hour) // with no traffic
		wantFiles(t, dir, append(foreign, restored)...)
	})
}

func TestTheOldestFilesGoWhenTheFolderIsFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		names := []string{"requests-19990101T000000.000Z-0000000c.jsonl", "events-19990101T000000.000Z-0000000b.jsonl", "requests-19990101T000000.000Z-0000000a.jsonl"}
		for i, name := range names {
			saveAged(t, dir, name, time.Duration(10-i)*day)
		}
		startWriter(t, Settings{Dir: dir, MaxSize: 2500})
		pass(time.Second)
		wantFiles(t, dir, names[1:]...)
	})
}

func TestARecordThatJSONCannotHoldCostsOnlyItself(t *testing.T) {
	w, dir := startWriter(t, Settings{})
	sendRecords(w, 1)
	w.Record(&Record{Version: Version, Time: noon, Outcome: OK, TotalSeconds: math.NaN()})
	w.Record(&Record{Version: Version, Time: noon, Outcome: OK, Backend: "http://gpu\xff\n"})
	w.Close(patience)
	wantRecords(t, dir, 2)
	if status := w.Status(); status.Written != 2 || status.Dropped != 1 {
		t.Errorf("got %+v, want 2 written and 1 dropped", status)
	}
}

func TestCheckDir(t *testing.T) {
	dir := t.TempDir()
	must(t, CheckDir(dir), CheckDir(filepath.Join(dir, "not", "yet")))
	wantFiles(t, dir)
	saveAged(t, dir, "file", 0)
	for _, path := range []string{"file", "file/history"} {
		if err := CheckDir(filepath.Join(dir, path)); !errors.Is(err, ErrNotAFolder) {
			t.Errorf("%s: got %v", path, err)
		}
	}
}

// BenchmarkWrite has the cost of a record with every field, from the request to the file.
func BenchmarkWrite(b *testing.B) {
	w, _ := startWriter(b, Settings{})
	w.Close(patience) // The benchmark flushes in its place, without the pauses.
	f, spare := newFolder(w.log), &backlog{}
	for i := 1; b.Loop(); i++ {
		if w.Record(&version1.Records[0]); i%500 == 0 {
			w.flush(f, spare)
		}
	}
}
