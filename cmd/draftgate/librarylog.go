package main

import (
	"bytes"
	"log"
	"log/slog"
)

// redirectLibraryLog sends what libraries print with the log package to the
// gateway's own log.
func redirectLibraryLog(to *slog.Logger) {
	log.SetFlags(0)
	log.SetOutput(libraryLog{to})
}

type libraryLog struct{ to *slog.Logger }

// Write cuts a line at its first quotation. net/http quotes the bytes that a backend
// sends after the end of a reply, and they may be a model's text.
func (l libraryLog) Write(line []byte) (int, error) {
	start, _, _ := bytes.Cut(line, []byte(`"`))
	l.to.Warn(string(bytes.TrimSpace(start)))
	return len(line), nil
}
