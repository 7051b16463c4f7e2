package tune

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/draftgate/draftgate/internal/textfile"
	"github.com/draftgate/draftgate/internal/tune/search"
)

// journalVersion is the version of a journal's file.
const journalVersion = 1

// A journal holds a search that hasn't finished, so that the same command can resume it. It
// has the prompts' names, and none of their text.
type journal struct {
	Version int `json:"version"`
	search.State
	// Evidence names the search's raw result, presets and log, less their extensions.
	Evidence string `json:"evidence"`
	// Positions holds what the engine counted of each profile's drafts, by its id.
	Positions map[string][]float64 `json:"positions"`
	// Written holds the digest of each file with partial results, by its name. Such a file
	// may be replaced, unless the user has changed it.
	Written map[string]string `json:"written"`

	path string
}

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data))[:16] }

// openJournal returns the journal of the search that a key describes. A new one has no visits.
func openJournal(dir string, key []byte) (*journal, error) {
	j := &journal{
		Version: journalVersion, Positions: map[string][]float64{}, Written: map[string]string{},
		path: filepath.Join(dir, evidenceDir, "unfinished-"+digest(key)+".json"),
	}
	text, err := textfile.Read(j.path)
	if errors.Is(err, fs.ErrNotExist) {
		return j, nil
	} else if err != nil {
		return nil, err
	}
	err = json.Unmarshal(text, j)
	switch {
	case j.Version != journalVersion: // A newer format may not fit into a journal at all.
		err = fmt.Errorf("its format is version %d, and this draftgate reads %d", j.Version, journalVersion)
	case err != nil:
	case !filepath.IsLocal(j.Evidence) || j.Positions == nil || j.Written == nil:
		err = errors.New("it is incomplete")
	default:
		err = j.Check()
	}
	if err != nil {
		return nil, fmt.Errorf("can't resume from %s: %w; delete it to start over", j.path, err)
	}
	return j, nil
}

func (j *journal) save() error {
	text, err := json.Marshal(j)
	if err != nil {
		return err
	}
	return textfile.Write(j.path, text, 0o644)
}

// wrote reports whether a file holds this search's partial results, unchanged.
func (j *journal) wrote(path string) bool {
	text, err := os.ReadFile(path)
	return err == nil && j.Written[filepath.Base(path)] == digest(text)
}

// noteWritten remembers files with partial results.
func (j *journal) noteWritten(paths []string) error {
	for _, path := range paths {
		if text, err := os.ReadFile(path); err == nil {
			j.Written[filepath.Base(path)] = digest(text)
		}
	}
	return j.save()
}
