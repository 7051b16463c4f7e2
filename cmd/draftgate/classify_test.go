package main

import (
	"io"
	"strings"
	"testing"
)

func TestClassifyReadsFilesAsSaved(t *testing.T) {
	const line = `{"prompt":"Write a poem about snow"}`
	utf16 := "\xff\xfe" + strings.Join(strings.Split(line+"\r\n"+line, ""), "\x00") + "\x00"
	tests := map[string]struct {
		input string
		bad   bool
	}{
		"no final newline": {input: line + "\n" + line},
		"joined with BOMs": {input: strings.Repeat("\ufeff"+line+"\r\n", 2)},
		"UTF-16":           {input: utf16},
		"a very long line": {input: `{"id":"` + strings.Repeat("x", 1<<20) + `",` + line[1:] + "\n" + line},
		"one Latin-1 line": {input: line + "\n{\"prompt\":\"caf\xe9\"}\n" + line, bad: true},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			var out strings.Builder
			err := classifyLines("input", strings.NewReader(test.input), &out, io.Discard)
			if (err != nil) != test.bad {
				t.Errorf("error = %v, want one: %t", err, test.bad)
			}
			if strings.Count(out.String(), `"category":"creative"`) != 2 {
				t.Errorf("want two creative results, got:\n%s", &out)
			}
		})
	}
}
