package textfile

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

func FuzzDecode(f *testing.F) {
	for _, seed := range []string{"a\r\nb\r", "\xef\xbb\xbfcafé 🦙\n", "\xff\xfea\x00\r\x00\n\x00", "\x00a\xd8\x3e", "\x00\x00\xfe\xff\x00\x00\x00a"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		text, err := Decode(data)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "line ") {
				t.Fatalf("%q names no line", err)
			}
			return
		}
		if !utf8.Valid(text) || bytes.ContainsAny(text, "\r\x00") {
			t.Fatalf("got %q", text)
		}
		if cut, err := io.ReadAll(NewReader(iotest.OneByteReader(bytes.NewReader(data)))); err != nil || !bytes.Equal(cut, text) {
			t.Fatalf("got %q whole, and %q, %v a byte at a time", text, cut, err)
		}
		windows := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
		saved, _ := windows.Bytes(bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n")))
		if again, err := Decode(saved); err != nil || !bytes.Equal(again, text) {
			t.Fatalf("got %q, and %q, %v once Windows had saved it", text, again, err)
		}
	})
}
