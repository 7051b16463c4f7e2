package history

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
)

// A file's name is a prefix, the UTC time at which it was begun, a name for its writer, and
// fileSuffix.
const (
	requestsPrefix = "requests-"
	eventsPrefix   = "events-"
	fileSuffix     = ".jsonl"
)

// A Visitor takes what is read, one call at a time and in no particular order. It must not
// keep the pointers.
type Visitor interface {
	Record(*Record)
	Event(*Event)
}

// Skipped counts the lines that couldn't be read.
type Skipped struct {
	Damaged int // such as one that a crash has cut
}

// Read passes on the records and events from since on. Each path is a folder, which may hold
// the folders of several replicas, or one file.
func Read(paths []string, since time.Time, v Visitor) (skipped Skipped, err error) {
	for _, root := range paths {
		err = filepath.WalkDir(root, func(path string, d os.DirEntry, err error) error {
			if err != nil || d.IsDir() || !strings.HasSuffix(path, fileSuffix) {
				return err
			}
			data, err := os.ReadFile(path)
			for line := range bytes.Lines(data) {
				var r Record
				var e Event
				isEvent := strings.HasPrefix(d.Name(), eventsPrefix)
				switch {
				case isEvent && json.Unmarshal(line, &e) != nil, !isEvent && json.Unmarshal(line, &r) != nil:
					skipped.Damaged++
				case isEvent && !e.Time.Before(since):
					v.Event(&e)
				case !isEvent && !r.Time.Before(since):
					v.Record(&r)
				}
			}
			return err
		})
		if err != nil {
			return skipped, err
		}
	}
	return skipped, nil
}
