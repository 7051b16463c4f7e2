package textfile

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

func TestEncodingsAndLineEndings(t *testing.T) {
	const want = "name: café 🦙\n\nlast\n"
	encodings := []encoding.Encoding{
		unicode.UTF8,
		unicode.UTF8BOM,
		unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
		unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
		unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
		utf32.UTF32(utf32.LittleEndian, utf32.UseBOM),
		utf32.UTF32(utf32.BigEndian, utf32.UseBOM),
	}
	for _, e := range encodings {
		for _, ending := range []string{"\n", "\r\n", "\r"} {
			data, err := e.NewEncoder().Bytes([]byte(strings.ReplaceAll(want, "\n", ending)))
			if err != nil {
				t.Fatal(err)
			}
			if got, err := Decode(data); err != nil || string(got) != want {
				t.Errorf("%v, %q: got %q, %v", e, ending, got, err)
			}
			got, err := io.ReadAll(NewReader(iotest.OneByteReader(bytes.NewReader(data))))
			if err != nil || string(got) != want {
				t.Errorf("%v, %q, a byte at a time: got %q, %v", e, ending, got, err)
			}
		}
	}
}

func TestShortInput(t *testing.T) {
	for data, want := range map[string]string{"": "", "a": "a", "\r": "\n", "\xef\xbb\xbf": "", "\xff\xfe": ""} {
		if got, err := Decode([]byte(data)); err != nil || string(got) != want {
			t.Errorf("%q: got %q, %v", data, got, err)
		}
	}
}

func TestReadNamesTheFileAndLineThatIsNotText(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	for _, data := range []string{"ok\ncaf\xe9\n", "ok\nGGUF\x00\x00"} {
		if err := os.WriteFile(path, []byte(data), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Read(path); err == nil || !strings.HasPrefix(err.Error(), path+": line 2 is not UTF-8") {
			t.Errorf("%q: error is %v", data, err)
		}
	}
}

func TestReaderPassesOnErrors(t *testing.T) {
	broken := errors.New("broken")
	for _, before := range []string{"", "a", "abc\xff"} {
		got, err := io.ReadAll(NewReader(io.MultiReader(strings.NewReader(before), iotest.ErrReader(broken))))
		if string(got) != before || !errors.Is(err, broken) {
			t.Errorf("got %q, %v; want %q and the error", got, err, before)
		}
	}
}

func TestReaderDoesNotWaitForMoreInput(t *testing.T) {
	r, w := io.Pipe()
	defer w.Close()
	go func() { _, _ = io.WriteString(w, "hi\r") }()
	got := make([]byte, 3)
	if _, err := io.ReadFull(NewReader(r), got); err != nil || string(got) != "hi\n" {
		t.Errorf("got %q, %v", got, err)
	}
}
