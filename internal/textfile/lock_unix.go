//go:build unix

package textfile

import (
	"os"
	"syscall"
)

// lock marks a file as in use until unlock is called or the process dies. Where
// the file system has no locks it does nothing, and neither does removeIfUnlocked.
func lock(path string) (unlock func()) {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return func() {}
	}
	_ = syscall.Flock(int(file.Fd()), syscall.LOCK_EX)
	return func() { file.Close() }
}

func removeIfUnlocked(path string) {
	file, err := os.Open(path)
	if err != nil {
		return
	}
	defer file.Close()
	if syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) == nil {
		_ = os.Remove(path)
	}
}
