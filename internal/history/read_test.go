package history

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"
)

// seen keeps the keys of the records and the kinds of the events.
type seen struct {
	names   []string
	records []Record
	each    func()
}

func (s *seen) Record(r *Record) {
	s.names, s.records = append(s.names, r.Key), append(s.records, *r)
	if s.each != nil {
		s.each()
	}
}

func (s *seen) Event(e *Event) { s.names = append(s.names, e.Kind) }

func lineFor(key string) string {
	return fmt.Sprintf(`{"v":1,"time":"2026-03-01T12:00:00Z","key":%q,"outcome":"ok","input_tokens":3,"output_tokens":2,"total_s":1}`+"\n", key)
}

func saveFiles(t testing.TB, files map[string]string) (dir string) {
	t.Helper()
	dir = t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	fmt.Fprint(w, text)
	w.Close()
	return out.String()
}

func readNames(t *testing.T, since time.Time, paths ...string) string {
	t.Helper()
	var s seen
	skipped, err := Read(paths, since, &s)
	if err != nil {
		t.Fatal(err)
	}
	slices.Sort(s.names)
	return fmt.Sprintf("%s, %d damaged", strings.Join(s.names, ""), skipped.Damaged)
}

func TestDamageCostsOnlyItsLine(t *testing.T) {
	a, b, c := lineFor("a"), lineFor("b"), lineFor("c")
	altered := func(from, to string) string { return a + strings.Replace(b, from, to, 1) + c }
	wide := []byte("\xff\xfe")
	for _, unit := range utf16.Encode([]rune(a + b)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, test := range map[string]struct{ text, want string }{
		"empty":                     {"", ", 0 damaged"},
		"no last line break":        {a + strings.TrimSpace(b), "ab, 0 damaged"},
		"cut at the end":            {a + b[:40], "a, 1 damaged"},
		"cut, then more":            {a + b[:40] + c, "ac, 1 damaged"},
		"only the line break lost":  {strings.TrimSpace(a) + b, "ab, 0 damaged"},
		"zeros at the end":          {a + b[:40] + strings.Repeat("\x00", 4096), "a, 1 damaged"},
		"zeros after a whole line":  {strings.TrimSpace(a) + "\x00\x00" + b, "ab, 1 damaged"},
		"many zeros, then more":     {a + strings.Repeat("\x00", 3*batchSize-200) + b + c, "abc, 1 damaged"},
		"a huge line":               {a + strings.Repeat("x", 3*batchSize) + "\n" + b, "ab, 1 damaged"},
		"a huge last line":          {a + strings.Repeat("[", 2*batchSize), "a, 1 damaged"},
		"BOM, CRLF and blank lines": {"\ufeff" + strings.ReplaceAll(a+"\n"+b, "\n", "\r\n"), "ab, 0 damaged"},
		"UTF-16":                    {string(wide), "ab, 0 damaged"},
		"gzip":                      {gzipped(a) + gzipped(b), "ab, 0 damaged"},
		"gzip without its end":      {strings.TrimSuffix(gzipped(a+b), "\x00"), "ab, 1 damaged"},
		"gzip without its header":   {"\x1f\x8b", ", 1 damaged"},
		"other JSON":                {a + "{}\nnull\n[1]\n", "a, 3 damaged"},
		"a later field":             {altered(`"key"`, `"new":[1],"key"`), "abc, 0 damaged"},
		"negative tokens":           {altered(":3", ":-3"), "ac, 1 damaged"},
		"absurd tokens":             {altered(":3", ":9223372036854775807"), "ac, 1 damaged"},
		"an absurd time":            {altered(`_s":1`, `_s":1e308`), "ac, 1 damaged"},
		"an event":                  {a + `{"v":1,"time":"2026-03-01T12:00:00Z","kind":"load"}`, "aload, 0 damaged"},
		"lines across batches":      {strings.Repeat(a, 40_000), strings.Repeat("a", 40_000) + ", 0 damaged"},
	} {
		if got := readNames(t, time.Time{}, saveFiles(t, map[string]string{"requests-1.jsonl": test.text})); got != test.want {
			t.Errorf("%s: got %.40q, want %.40q", name, got, test.want)
		}
	}
}

func TestAnEnginesImpossibleFigureIsUnknown(t *testing.T) {
	text := strings.Replace(lineFor("a"), `"key"`, `"decode_s":-1,"accepted":99999999999,"depth":-7,"steps":5,"key"`, 1)
	var s seen
	if _, err := Read([]string{saveFiles(t, map[string]string{"requests-1.jsonl": text})}, time.Time{}, &s); err != nil || len(s.records) != 1 {
		t.Fatal(s.records, err)
	}
	if r := s.records[0]; r.DecodeSeconds != 0 || r.Accepted != 0 || r.Depth != -1 || r.Steps != 5 || r.InputTokens != 3 {
		t.Errorf("got %+v", r)
	}
}

func TestEachFileOfAHistoryIsReadOnce(t *testing.T) {
	dir := saveFiles(t, map[string]string{
		"one/requests-1.jsonl":             lineFor("a"),
		"one/requests-1.jsonl.gz":          gzipped(lineFor("a")),
		"one/requests-2.jsonl.1":           lineFor("b"),
		"one/requests-2.jsonl.2.gz":        gzipped(lineFor("c")),
		"one/requests-2.jsonl-20260301.gz": gzipped(lineFor("d")),
		"two/history/requests-1.jsonl":     lineFor("e"),
		"two/prompts.jsonl":                "{}\n",
		"two/requests-1.jsonl.bak":         lineFor("x"),
		".snapshot/one/requests-1.jsonl":   lineFor("x"),
	})
	elsewhere := saveFiles(t, map[string]string{"requests-1.jsonl": lineFor("f")})
	for link, target := range map[string]string{"three": elsewhere, "again": "one", "one/loop": "..", "one/requests-3.jsonl": "gone"} {
		if err := os.Symlink(target, filepath.Join(dir, link)); err != nil {
			t.Fatal(err)
		}
	}
	if got := readNames(t, time.Time{}, filepath.Join(dir, "two/history"), dir, dir+"/.", elsewhere, filepath.Join(dir, "again/requests-1.jsonl")); got != "abcdef, 0 damaged" {
		t.Errorf("got %q", got)
	}
}

func TestSinceSkipsOldRecordsAndOldFiles(t *testing.T) {
	since := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	dir := saveFiles(t, map[string]string{
		"requests-1.jsonl": "would be damaged, if it were read\n",
		"requests-2.jsonl": strings.Replace(lineFor("x"), "12:00:00", "11:59:59", 1) + lineFor("a"),
		"requests-3.jsonl": lineFor("b"),
	})
	for name, written := range map[string]time.Time{"1": since.AddDate(0, 0, -2), "2": since.Add(-time.Hour), "3": time.Unix(0, 0)} {
		if err := os.Chtimes(filepath.Join(dir, "requests-"+name+".jsonl"), written, written); err != nil {
			t.Fatal(err)
		}
	}
	if got := readNames(t, since, dir); got != "ab, 0 damaged" {
		t.Errorf("got %q", got)
	}
}

func TestAFileMayExpireDuringARead(t *testing.T) {
	files := map[string]string{}
	for i := range 4 * maxDecoders {
		files[fmt.Sprintf("requests-%02d.jsonl", i)] = lineFor("a")
	}
	dir := saveFiles(t, files)
	s := seen{each: func() { os.RemoveAll(dir) }}
	if _, err := Read([]string{dir}, time.Time{}, &s); err != nil || len(s.names) == 0 || len(s.names) == len(files) {
		t.Errorf("got %d of %d records, and %v", len(s.names), len(files), err)
	}
}

func TestWhatCannotBeReadIsAnError(t *testing.T) {
	for want, dir := range map[string]string{
		"requests-1.jsonl has version 2 of the history's format": saveFiles(t, map[string]string{"requests-1.jsonl": `{"v":2,"time":17}`}),
		"requests-1.jsonl.xz: only gzip":                         saveFiles(t, map[string]string{"requests-1.jsonl.xz": "x"}),
		"missing":                                                filepath.Join(t.TempDir(), "missing"),
	} {
		if _, err := Read([]string{dir}, time.Time{}, &seen{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// Whatever lies between two lines, both are read.
func FuzzReadHistory(f *testing.F) {
	for _, seed := range []string{"", lineFor("x")[:30], lineFor("x"), "\x00\x00", `{"v":1,"key":`, `{"v":1,"key":"`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, damage string) {
		b := batch{text: []byte(lineFor("first") + damage + lineFor("last"))}
		b.decode()
		if n := len(b.records); n < 2 || b.records[0].Key != "first" || b.records[n-1].Key != "last" {
			t.Fatalf("got %+v", b.records)
		}
		for _, r := range b.records {
			if min(r.InputTokens, r.OutputTokens, r.Steps) < 0 || !(r.TotalSeconds >= 0 && r.DecodeSeconds <= maxSeconds) {
				t.Errorf("got %+v", r)
			}
		}
	})
}
