package process

import (
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/draftgate/draftgate/internal/textfile"
)

const (
	keptLines    = 200 // enough to see past a stack trace
	maxLineBytes = 400
	finalLines   = 5 // shown whatever they say
	errorLines   = 6 // shown from before those
)

// reportsError matches a line that may give the cause of a failure. Engines name
// the cause first, and follow it with lines about giving up, or a stack trace.
// The last alternative is llama.cpp's mark for the error level.
var reportsError = regexp.MustCompile(`(?i:error\b|\bfailed\b|out of memory|assert|exception\b|what\(\))|^[\d.]* ?E `)

// A tail is a writer that remembers the last lines written to it.
type tail struct {
	copyTo io.Writer // optional

	mu      sync.Mutex
	lines   []string
	partial []byte // the line being written
}

// Write never fails, since the child would block if its output went unread.
func (t *tail) Write(data []byte) (int, error) {
	if t.copyTo != nil {
		_, _ = t.copyTo.Write(data)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, b := range data {
		switch {
		case b == '\n' || b == '\r':
			t.lines = appendLine(t.lines, t.partial)
			t.lines = t.lines[max(0, len(t.lines)-keptLines):]
			t.partial = t.partial[:0]
		case len(t.partial) < maxLineBytes:
			t.partial = append(t.partial, b)
		}
	}
	return len(data), nil
}

// appendLine leaves out blank lines.
func appendLine(lines []string, line []byte) []string {
	text := strings.Join(strings.Fields(string(line)), " ")
	if text == "" {
		return lines
	}
	return append(lines, textfile.Printable(text))
}

func (t *tail) lastLines() []string {
	t.mu.Lock()
	lines := appendLine(slices.Clone(t.lines), t.partial)
	t.mu.Unlock()

	split := max(0, len(lines)-finalLines)
	causes := slices.DeleteFunc(slices.Clone(lines[:split]), func(line string) bool { return !reportsError.MatchString(line) })
	if len(causes) > errorLines {
		// The first error is usually the cause in llama.cpp, and the last in Python.
		causes = slices.Delete(causes, errorLines/2, len(causes)-errorLines/2)
	}
	return append(causes, lines[split:]...)
}
