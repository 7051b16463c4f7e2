package gateway

import (
	"sync"
	"time"
)

const (
	// maxWebFiles bounds the bytes kept of the web UI, which has about 7 MB.
	maxWebFiles = 32 << 20
	// maxWebPaths bounds their number, for a server that answers on any path.
	maxWebPaths = 1024
	// webFileFresh is how long a file is served without asking a backend again.
	webFileFresh = time.Minute
)

// webFiles keeps the web UI's files. Anybody may ask for those, so a slow reader must hold
// neither a model in memory nor a copy of its own, and opening the page again must load nothing.
type webFiles struct {
	mu     sync.Mutex
	byPath map[string]webFile
	size   int
}

type webFile struct {
	heldReply
	fetched time.Time
}

func (w *webFiles) get(path string) (webFile, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	file, ok := w.byPath[path]
	return file, ok
}

// keep returns the copy to serve, which is that of another request if one has just kept it.
func (w *webFiles) keep(path string, reply heldReply) heldReply {
	w.mu.Lock()
	defer w.mu.Unlock()
	old := w.byPath[path]
	if time.Since(old.fetched) < webFileFresh {
		return old.heldReply
	}
	if w.size += len(reply.body) - len(old.body); w.byPath == nil || w.size > maxWebFiles || len(w.byPath) >= maxWebPaths {
		w.byPath, w.size = map[string]webFile{}, len(reply.body)
	}
	w.byPath[path] = webFile{reply, time.Now()}
	return reply
}
