package history

import (
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func droppedIn(t *testing.T, dir string) (dropped int64) {
	t.Helper()
	for _, e := range readWhole(t, dir).Events {
		dropped += e.Dropped
	}
	return dropped
}

// The kernel's limit on a file's size cuts a write short, as a full disk does.
func TestAFullDiskCostsOnlyTheLinesThatDoNotFit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, dir := startWriter(t, Settings{})
		sendRecords(w, 1)
		pass(time.Second)
		line, path := textOf(t, dir, requestsPrefix), filesIn(dir, requestsPrefix)[0]

		// The limit is the whole process's, so a hole puts it beyond any other file's size.
		const hole = 8 << 20
		var usual syscall.Rlimit
		must(t, os.Truncate(path, hole), syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
		must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: uint64(hole + len(line)*5/2), Max: usual.Max}))
		sendRecords(w, 5)
		pass(time.Second)
		sendRecords(w, 1)
		pass(time.Second)
		must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual))
		if status := w.Status(); status.Written != 3 || status.Dropped != 4 || !strings.Contains(status.Error, "file too large") {
			t.Errorf("got %+v, want 3 written, 4 dropped, and the cause", status)
		}

		sendRecords(w, 1)
		pass(time.Second)
		if got := textOf(t, dir, requestsPrefix)[hole:]; got != strings.Repeat(line, 3) {
			t.Errorf("got %q, want three whole lines", got)
		}
		must(t, os.Remove(path))
		if dropped, status := droppedIn(t, dir), w.Status(); dropped != 4 || status.Error != "" {
			t.Errorf("the events tell of %d dropped records, want 4; the status is %+v", dropped, status)
		}
	})
}

// A pipe that nobody reads hangs its writer, as a dead network disk does.
func TestAHungDiskHoldsUpNobody(t *testing.T) {
	w, dir := startWriter(t, Settings{})
	await := func(holds func() bool) {
		t.Helper()
		for deadline := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("gave up waiting, at %+v", w.Status())
			}
		}
	}
	sendRecords(w, 1)
	await(func() bool { return w.Status().Written == 1 })
	path := filesIn(dir, requestsPrefix)[0]
	must(t, os.Remove(path), syscall.Mkfifo(path, 0o600))
	sendRecords(w, 1)
	await(func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return len(w.waiting.records) == 0
	})

	sendRecords(w, maxWaiting+7)
	w.Set(Settings{Dir: dir, Keep: day})
	w.Close(time.Millisecond)
	if status := w.Status(); status.Written != 1 || status.Dropped != 7 || status.Error != errSlowDisk.Error() {
		t.Errorf("got %+v, want 1 written, 7 dropped, and the cause", status)
	}

	// The disk answers again. Holding both ends keeps the pipe open between writes.
	pipe, err := os.OpenFile(path, os.O_RDWR, 0)
	must(t, err, os.Remove(path))
	defer pipe.Close()
	go func() { _, _ = io.Copy(io.Discard, pipe) }()
	w.Close(patience)
	if dropped, status := droppedIn(t, dir), w.Status(); dropped != 7 || status.Written != 2+maxWaiting {
		t.Errorf("the events tell of %d dropped records, want 7; the status is %+v", dropped, status)
	}
}
