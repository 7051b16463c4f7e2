//go:build !unix

package textfile

import (
	"os"
	"time"
)

// lock has nothing to do on Windows, which won't remove a file that is open.
func lock(string) (unlock func()) { return func() {} }

// removeIfUnlocked spares a recent file, because Windows makes a writer close its
// file just before it renames it.
func removeIfUnlocked(path string) {
	if info, err := os.Stat(path); err == nil && time.Since(info.ModTime()) > time.Minute {
		_ = os.Remove(path)
	}
}
