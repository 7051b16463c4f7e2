package tune

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// writeFile leaves either the old content or the new at path, even if power
// fails. It keeps an existing file's mode, and writes through a link.
func writeFile(path string, data []byte) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	mode := fs.FileMode(0o644)
	if info, err := os.Stat(path); err == nil {
		mode = info.Mode().Perm()
	}
	temp, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	_, err = temp.Write(data)
	if err = errors.Join(err, temp.Chmod(mode), temp.Sync(), temp.Close()); err == nil {
		err = os.Rename(temp.Name(), path)
	}
	if err != nil {
		_ = os.Remove(temp.Name()) // The first error says more.
	}
	return err
}

// checkFree refuses a path before any time is spent on measuring.
func checkFree(path string, force bool) error {
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a file; name one with --output", path)
	case !force:
		return fmt.Errorf("%s exists; choose another --output, or replace it with --force", path)
	}
	return nil
}

// savedLike gives text the line endings and byte order mark of a UTF-8 original.
func savedLike(original, text []byte) []byte {
	if bytes.Contains(original, []byte("\r\n")) {
		text = bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))
	}
	if mark := []byte("\xef\xbb\xbf"); bytes.HasPrefix(original, mark) {
		text = append(mark, text...)
	}
	return text
}
