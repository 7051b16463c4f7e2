package textfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Write leaves either the old content or the new at path, even if power fails.
// It writes through a link, and gives mode only to a file that is new.
func Write(path string, data []byte, mode fs.FileMode) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if info, err := os.Stat(path); err == nil {
		mode = info.Mode().Perm()
	}
	dir := filepath.Dir(path)
	temp, err := os.CreateTemp(dir, "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	_, err = temp.Write(data)
	if err = errors.Join(err, temp.Chmod(mode), temp.Sync(), temp.Close()); err == nil {
		err = os.Rename(temp.Name(), path)
	}
	if err != nil {
		_ = os.Remove(temp.Name()) // The first error says more.
		return err
	}
	if folder, err := os.Open(dir); err == nil {
		_ = folder.Sync() // Not every system can sync a folder.
		folder.Close()
	}
	return nil
}
