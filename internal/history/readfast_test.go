package history

import (
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"
)

// lineWithEveryField is also right for fields that are added later.
func lineWithEveryField(t testing.TB) []byte {
	d := newFastDecoder()
	var fill func([]fastField)
	fill = func(fields []fastField) {
		for i, f := range fields {
			switch target := f.target.(type) {
			case *string:
				*target = "é<" + strings.Repeat("x", i)
			case *time.Time:
				*target = time.Date(2026, 3, 1, 12, 0, 0, 5000, time.UTC)
			case *bool:
				*target = true
			case *int:
				*target = i - 1
			case *int64:
				*target = 1 << 40
			case *uint64:
				*target = 1 << 63
			case *float64:
				*target = float64(i) / 7
			default:
				if fill(f.fields); len(f.fields) == 0 {
					t.Fatalf("the fast decoder can't read a %T", target)
				}
			}
		}
	}
	fill(d.fields)
	line, err := json.Marshal(&d.record)
	if err != nil {
		t.Fatal(err)
	}
	return line
}

func TestOurOwnLinesAreDecodedFast(t *testing.T) {
	for _, line := range []string{string(lineWithEveryField(t)), strings.TrimSpace(lineFor("a"))} {
		if !newFastDecoder().decode([]byte(line), &Record{}) {
			t.Errorf("it declined %s", line)
		}
	}
}

func FuzzFastDecoderAgreesWithJSON(f *testing.F) {
	f.Add(lineWithEveryField(f))
	for _, seed := range []string{`{"v":01}`, `{"v":1.5}`, `{"v":1,}`, `{"v":-}`, `{"key":"a\"}`, `{"key":"\u0061"}`, `{"total_s":1.}`, `{"total_s":1e2}`, `{"stream":false}`, `{"key":"`} {
		f.Add([]byte(seed))
	}
	d := newFastDecoder()
	f.Fuzz(func(t *testing.T, line []byte) {
		var got, want Record
		if !d.decode(line, &got) {
			return
		}
		// The library is stricter than package time, as about an hour of one digit.
		if err := json.Unmarshal(line, &want); err != nil && strings.Contains(err.Error(), "parsing time") {
			return
		} else if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%v\n%s", err, diff)
		}
	})
}
