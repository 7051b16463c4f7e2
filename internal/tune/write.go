package tune

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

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
