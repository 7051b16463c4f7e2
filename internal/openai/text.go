package openai

import (
	"bytes"
	"math"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// shortEscapes maps the byte after a backslash to the byte that they stand for.
var shortEscapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// hexDigits maps a hexadecimal digit to its value, and any other byte to -1.
var hexDigits = func() (table [256]int8) {
	for i := range table {
		table[i] = -1
	}
	for i := range int8(16) {
		table["0123456789abcdef"[i]], table["0123456789ABCDEF"[i]] = i, i
	}
	return table
}()

// unicodeEscape reads the \uXXXX that b starts with.
func unicodeEscape(b []byte) (rune, bool) {
	if len(b) < 6 || b[0] != '\\' || b[1] != 'u' {
		return 0, false
	}
	r := rune(hexDigits[b[2]])<<12 | rune(hexDigits[b[3]])<<8 | rune(hexDigits[b[4]])<<4 | rune(hexDigits[b[5]])
	return r, r >= 0
}

// escapedLen returns how many bytes of UTF-8 one \uXXXX stands for.
func escapedLen(r rune) int {
	if utf16.IsSurrogate(r) {
		return 2 // half of a pair
	}
	return utf8.RuneLen(r)
}

// decode returns the text of a string's inside, as valid UTF-8.
func decode(raw []byte) string {
	if bytes.IndexByte(raw, '\\') >= 0 {
		raw = unescape(nil, raw)
	}
	return strings.ToValidUTF8(string(raw), "\uFFFD")
}

func unescape(dst, raw []byte) []byte {
	dst, _ = unescapeUpTo(dst, raw, math.MaxInt)
	return dst
}

// unescapeUpTo appends raw's text until dst has limit bytes, and returns the
// rest of raw. It drops an escape that was cut short.
func unescapeUpTo(dst, raw []byte, limit int) (_, rest []byte) {
	for len(raw) > 0 && len(dst) < limit {
		if raw[0] != '\\' {
			plain := raw[:min(len(raw), limit-len(dst))]
			if i := bytes.IndexByte(plain, '\\'); i >= 0 {
				plain = plain[:i]
			}
			dst, raw = append(dst, plain...), raw[len(plain):]
			continue
		}
		if len(raw) > 1 && shortEscapes[raw[1]] != 0 {
			dst, raw = append(dst, shortEscapes[raw[1]]), raw[2:]
			continue
		}
		r, ok := unicodeEscape(raw)
		if !ok {
			return dst, nil
		}
		raw = raw[6:]
		if utf16.IsSurrogate(r) {
			low, _ := unicodeEscape(raw)
			if r = utf16.DecodeRune(r, low); r != utf8.RuneError {
				raw = raw[6:]
			}
		}
		dst = utf8.AppendRune(dst, r)
	}
	return dst, raw
}

// How much of a long text the classifier gets.
const (
	headBytes = 512
	tailBytes = 256
)

// A passage is the text parts of a message, still escaped. Of many it keeps the
// first two and the last two, as only its ends are read.
type passage struct {
	parts [4][]byte
	n     int
}

func (p *passage) add(raw []byte) {
	switch {
	case len(raw) == 0:
	case p.n < len(p.parts):
		p.parts[p.n] = raw
		p.n++
	default:
		p.parts[2], p.parts[3] = p.parts[3], raw
	}
}

// excerpt returns the parts' text, joined by newlines, without the middle if it
// is long.
func (p *passage) excerpt() []byte {
	if p.n == 0 {
		return nil
	}
	if raw := p.parts[0]; p.n == 1 && len(raw) <= headBytes+tailBytes && bytes.IndexByte(raw, '\\') < 0 {
		return raw
	}
	var scratch [4096]byte
	b := scratch[:0]
	for i, raw := range p.parts[:p.n] {
		if i > 0 {
			b = append(b, '\n')
		}
		b = appendEnds(b, raw)
	}
	if len(b) > headBytes+tailBytes {
		head, tail := headBytes, len(b)-tailBytes
		for head > headBytes-utf8.UTFMax && !utf8.RuneStart(b[head]) {
			head--
		}
		for tail < len(b) && !utf8.RuneStart(b[tail]) {
			tail++
		}
		b[head] = '\n'
		b = append(b[:head+1], b[max(tail, head+1):]...)
	}
	return bytes.Clone(b)
}

// appendEnds appends a little more than the head and the tail of raw's text.
// The seam between them may split a character.
func appendEnds(dst, raw []byte) []byte {
	const spare = 2 * utf8.UTFMax
	dst, raw = unescapeUpTo(dst, raw, len(dst)+headBytes+spare)
	// An escape takes two bytes for each that it stands for, or up to six.
	from := max(0, len(raw)-2*(tailBytes+spare))
	if bytes.Contains(raw[from:], []byte(`\u`)) {
		from = max(0, len(raw)-6*(tailBytes+spare))
	}
	return unescape(dst, raw[outsideEscape(raw, from):])
}

// outsideEscape returns an offset in raw near i that isn't inside an escape.
func outsideEscape(raw []byte, i int) int {
	for j := i - 1; j >= max(0, i-5); j-- {
		if raw[j] == '\\' {
			// Backslashes pair off from the start of their run.
			run := j + 1 - len(bytes.TrimRight(raw[:j], `\`))
			return j + 1 - run%2
		}
	}
	return i
}
