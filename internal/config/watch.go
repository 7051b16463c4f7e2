package config

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"time"
)

const (
	// PollEvery is how often Watcher.Poll should be called.
	PollEvery = 100 * time.Millisecond
	// settle is how long files must stay the same before they count as written.
	// The first part of a config is often a valid config.
	settle = 250 * time.Millisecond
	// restless is how long Watcher.Await waits for files that keep changing.
	restless = 3 * time.Second
)

// A Watcher follows a config file, and the catalogue, priors and certificates
// that it names, whether or not they are valid. It is not safe for concurrent use.
//
// It compares contents, since file events get lost in many ways: to a rename, a
// ConfigMap's symlink swap, a replaced folder, NFS, or a virtual machine's mount.
type Watcher struct {
	path string

	latest   Reading
	sources  sources   // of latest
	since    time.Time // when latest was read
	returned bool      // latest has been handed out
}

// A Reading is what Load made of the files.
type Reading struct {
	Settings *Settings // nil if Err isn't
	Err      error
}

// NewWatcher returns a Watcher whose first reading counts as a change, since
// the file may have been edited after the caller loaded it.
func NewWatcher(path string) *Watcher { return &Watcher{path: path} }

// Poll returns each change once, after it has settled.
func (w *Watcher) Poll() (_ Reading, changed bool) {
	if w.look() > 0 || w.returned {
		return Reading{}, false
	}
	w.returned = true
	return w.latest, true
}

// Await reads the files afresh, changed or not, once they have settled.
func (w *Watcher) Await(ctx context.Context) Reading {
	// What isn't watched, such as the admin token, may be different now.
	w.read()
	for deadline := time.Now().Add(restless); time.Now().Before(deadline); {
		wait := w.look()
		if wait <= 0 {
			w.returned = true
			return w.latest
		}
		select {
		case <-time.After(min(wait, PollEvery)):
		case <-ctx.Done():
			return Reading{Err: ctx.Err()}
		}
	}
	return Reading{Err: fmt.Errorf("%s or a file that it names keeps changing; it will be read once it stops", w.path)}
}

// look returns how much longer the files have to stay as they are.
func (w *Watcher) look() time.Duration {
	if w.sources == nil || w.sources.stale() {
		w.read()
	}
	return settle - time.Since(w.since)
}

func (w *Watcher) read() {
	seen, m := sources{}, thisMachine()
	m.readFile = seen.read
	w.latest.Settings, w.latest.Err = load(w.path, m)
	if !maps.Equal(seen, w.sources) {
		w.sources, w.since, w.returned = seen, time.Now(), false
	}
}

// sources holds a digest of each file, by path, as the loader saw it. That of an
// unreadable file is zero.
type sources map[string][sha256.Size]byte

func (s sources) read(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		s[path] = [sha256.Size]byte{}
		return nil, err
	}
	s[path] = sha256.Sum256(data)
	return data, nil
}

func (s sources) stale() bool {
	now := sources{}
	for path := range s {
		_, _ = now.read(path) // The digest records a failure.
	}
	return !maps.Equal(now, s)
}
