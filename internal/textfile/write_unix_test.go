//go:build unix

package textfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
)

const pausedSaveVariable = "TEXTFILE_PAUSED_SAVE"

// TestMain lets the test binary stand in for another draftgate, one that stops in
// the middle of a save until its input closes.
func TestMain(m *testing.M) {
	path := os.Getenv(pausedSaveVariable)
	if path == "" {
		m.Run()
		return
	}
	err := writeAndPlace(path, []byte("theirs"), 0o600, func(from, to string) error {
		fmt.Println("paused")
		_, _ = io.Copy(io.Discard, os.Stdin)
		return os.Rename(from, to)
	})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// startPausedSave returns a process that has written its temporary file for path.
// Closing resume lets it finish.
func startPausedSave(t *testing.T, path string) (cmd *exec.Cmd, resume io.Closer) {
	t.Helper()
	cmd = exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), pausedSaveVariable+"="+path), os.Stderr
	resume, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	if _, err := bufio.NewReader(out).ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	return cmd, resume
}

func namesIn(t *testing.T, dir string) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func TestSaveClearsWhatKilledProcessesLeft(t *testing.T) {
	for name, save := range map[string]func(string, []byte, fs.FileMode) error{"Write": Write, "Create": Create} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			path := filepath.Join(dir, "state.json")
			for range 3 {
				cmd, _ := startPausedSave(t, path)
				_ = cmd.Process.Kill()
				_ = cmd.Wait() // It reports the kill.
				if names := namesIn(t, dir); len(names) != 1 {
					t.Fatalf("after a kill the folder holds %q, want that process's temporary file alone", names)
				}
			}
			if err := save(path, []byte("ours"), 0o600); err != nil {
				t.Fatal(err)
			}
			if names := namesIn(t, dir); !slices.Equal(names, []string{"state.json"}) {
				t.Errorf("the folder holds %q", names)
			}
		})
	}
}

func TestSaveSparesALivingProcess(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state.json")
	cmd, resume := startPausedSave(t, path)
	if err := Write(path, []byte("ours"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(resume.Close(), cmd.Wait()); err != nil {
		t.Fatalf("the other process's save failed: %v", err)
	}
	if got, _ := os.ReadFile(path); string(got) != "theirs" {
		t.Errorf("the file holds %q, want the later save", got)
	}
}

func TestSaveSparesTheUsersFiles(t *testing.T) {
	dir := t.TempDir()
	want := []string{".draftgate-NOTES.tmp", ".state.json.20260101", ".state.json.swp", "state.json", "state.json.tmp"}
	for _, name := range want {
		if err := Write(filepath.Join(dir, name), []byte("the user's"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if names := namesIn(t, dir); !slices.Equal(names, want) {
		t.Errorf("the folder holds %q, want %q", names, want)
	}
}

func TestSavesInOneFolderDoNotDisturbEachOther(t *testing.T) {
	dir := t.TempDir()
	var writers sync.WaitGroup
	for writer := range 4 {
		writers.Go(func() {
			for range 25 {
				if err := Write(filepath.Join(dir, fmt.Sprint(writer)), []byte("text"), 0o600); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	if names := namesIn(t, dir); len(names) != 4 {
		t.Errorf("the folder holds %q", names)
	}
}

func TestCreateNeverReplaces(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "token")
	if err := errors.Join(CheckWritable(path), Create(path, []byte("first"), 0o600)); err != nil {
		t.Fatal(err)
	}
	err := Create(path, []byte("second"), 0o600)
	if got, _ := os.ReadFile(path); !errors.Is(err, fs.ErrExist) || string(got) != "first" || len(namesIn(t, dir)) != 1 {
		t.Errorf("got %v, with %q in the file and %q in the folder", err, got, namesIn(t, dir))
	}
}
