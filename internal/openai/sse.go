package openai

import "bytes"

const byteOrderMark = "\xef\xbb\xbf"

// A framer is the state of an event stream between writes. It follows the
// WHATWG rules, without holding a line.
type framer struct {
	marked  int // bytes of a leading byte order mark that are behind us
	afterCR bool

	line     lineKind
	name     short // of the line's field
	inEvent  bool  // a field has come since the last blank line
	kind     short // the event's name
	pending  int
	hasError bool // in the "error:" field that older llama-servers send
	unframed bool // see ReplyScanner.Unframed
}

type lineKind uint8

const (
	lineName lineKind = iota // no colon yet
	lineData
	lineEvent
	lineJSON // no field at all: llama-swap appends its errors like this
	lineOther
)

// A short holds the start of a name: more than any that we look for.
type short struct {
	b [8]byte
	n int
}

func (s *short) add(p []byte)        { s.n += copy(s.b[s.n:], p) }
func (s *short) is(name string) bool { return string(s.b[:s.n]) == name }

func (s *ReplyScanner) writeStream(p []byte) {
	f := &s.framer
	for f.marked < len(byteOrderMark) && len(p) > 0 {
		if p[0] != byteOrderMark[f.marked] {
			f.marked = len(byteOrderMark)
			break
		}
		f.marked++
		p = p[1:]
	}
	// Each search for LF serves all the lines that end in CR before it.
	for len(p) > 0 {
		line, rest, hasLF := bytes.Cut(p, []byte{'\n'})
		for len(line) > 0 {
			piece, more, hasCR := bytes.Cut(line, []byte{'\r'})
			s.continueLine(piece)
			if f.afterCR = hasCR; hasCR {
				s.endLine()
			}
			line = more
		}
		switch {
		case !hasLF:
		case !f.afterCR:
			s.endLine()
		case f.inEvent:
			f.pending++
		}
		f.afterCR = f.afterCR && !hasLF
		p = rest
	}
}

func (s *ReplyScanner) continueLine(p []byte) {
	f := &s.framer
	f.pending += len(p)
	if f.line == lineName && f.name.n == 0 && !f.inEvent && len(p) > 0 && p[0] == '{' {
		f.line = lineJSON
	}
	if f.line == lineName {
		name, rest, found := bytes.Cut(p, []byte{':'})
		if f.name.add(name); !found {
			return
		}
		switch p = rest; {
		case f.name.is("data"):
			f.line = lineData
		case f.name.is("error"):
			f.line, f.hasError = lineData, true
		case f.name.is("event"):
			f.line, f.kind = lineEvent, short{}
		default:
			f.line = lineOther
		}
	}
	switch f.line {
	case lineData, lineJSON:
		s.walker.write(p)
	case lineEvent:
		if f.kind.n == 0 {
			p = bytes.TrimLeft(p, " ")
		}
		f.kind.add(p)
	}
}

var newline = []byte{'\n'}

func (s *ReplyScanner) endLine() {
	f := &s.framer
	switch {
	case f.line == lineJSON:
		if s.err == nil && s.walker.complete() && s.walker.event.failed() {
			s.err, f.unframed = s.walker.event.failure(0), true
		}
		s.walker.reset()
		f.inEvent = true
	case f.name.n > 0:
		f.inEvent = true
		if f.line == lineData {
			s.walker.write(newline)
		}
	case f.line == lineName && f.inEvent && !f.unframed: // blank
		s.dispatch(f.hasError || f.kind.is("error"), f.kind.is("ping"))
		s.walker.reset()
		f.inEvent, f.hasError, f.kind = false, false, short{}
	}
	f.line, f.name = lineName, short{}
	if f.pending++; !f.inEvent {
		f.pending = 0
	}
}
