package bench

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// CheckWritable refuses a path before any time is spent on measuring.
func CheckWritable(path string) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", path)
	}
	temp, err := os.CreateTemp(filepath.Dir(path), ".draftgate.*")
	if err != nil {
		return fmt.Errorf("can't write %s: %w", path, errors.Unwrap(err))
	}
	return errors.Join(temp.Close(), os.Remove(temp.Name()))
}

// Save stores what write produces, such as r.WriteJSON, and returns where. A
// partial result never replaces a file, which a gateway may be using as priors,
// and goes beside it instead.
func (r *Result) Save(path string, write func(io.Writer) error) (saved string, err error) {
	if _, err := os.Stat(path); err == nil && r.Stopped != "" {
		extension := filepath.Ext(path)
		path = strings.TrimSuffix(path, extension) + ".partial" + extension
	}
	var text bytes.Buffer
	if err := write(&text); err != nil {
		return "", err
	}
	return path, WriteFile(path, text.Bytes())
}

// WriteFile leaves either the old content or the new at path, even if power
// fails. It keeps an existing file's mode, and writes through a link.
func WriteFile(path string, data []byte) error {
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
