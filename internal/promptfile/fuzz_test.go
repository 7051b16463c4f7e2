package promptfile

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/draftgate/draftgate/internal/textfile"
)

// Every record gives a chat that a server can answer, or an error that is safe to print.
func FuzzPromptFile(f *testing.F) {
	for _, shape := range shapes {
		f.Add(shape.text)
	}
	for text := range layouts {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		line, records := 1, 0
		for p, err := range Read(strings.NewReader(text)) {
			if records++; p.Place.Line < line || records > len(text) {
				t.Fatalf("record %d is on line %d, after one on line %d", records, p.Place.Line, line)
			}
			line = p.Place.Line
			if err != nil {
				if _, ok := errors.AsType[*Error](err); !ok || textfile.Printable(err.Error()) != err.Error() {
					t.Fatalf("%q should name its line, and be safe to print", err)
				}
				continue
			}
			asks := slices.ContainsFunc(p.Messages, func(m Message) bool { return m.Role == roleUser })
			if _, err := json.Marshal(p); err != nil || !asks || p.Messages[len(p.Messages)-1].Role == roleAssistant {
				t.Fatalf("%q can't be sent: %v", outline(p), err)
			}
		}
	})
}
