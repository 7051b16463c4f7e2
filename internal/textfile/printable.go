package textfile

import (
	"strings"
	"unicode"
)

// Printable keeps text from a file or a server from steering the terminal.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}
