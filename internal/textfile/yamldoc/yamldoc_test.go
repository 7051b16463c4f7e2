package yamldoc

import (
	"fmt"
	"strings"
	"testing"
)

func TestMergeOrder(t *testing.T) {
	doc, err := Parse("f", []byte(`
one: &one {a: 1, b: 1}
two: &two {<<: {d: 2}, b: 2, c: 2}
all: {<<: [*one, *two], A: 0}`))
	if err != nil {
		t.Fatal(err)
	}
	all := doc.Root().Mapping().Get("all").Fields("a", "b", "c", "d")
	for key, want := range map[string]int{"a": 0, "b": 1, "c": 2, "d": 2, "absent": -1} {
		if got := all.Get(key).Int(-1, 0, 9); got != want {
			t.Errorf("%s is %d, want %d", key, got, want)
		}
	}
	if err := doc.Err(); err != nil {
		t.Error(err)
	}
}

func TestSizeErrorsNameTheirCause(t *testing.T) {
	doubling := "a0: &a0 x\n"
	for i := range 80 {
		doubling += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for text, want := range map[string]string{
		"keys:\n" + strings.Repeat("- {name: a, key: b}\n", 40_000): "f:1: the file has 200,003 YAML nodes (keys, values, lists and mappings), " +
			"and the limit is 200,000; remove some entries",
		doubling: "f:1: with its aliases written out, the file passes the limit of 200,000 YAML nodes " +
			"(keys, values, lists and mappings); write fewer aliases",
		"a: 1\nb: &b\n  <<: *b": "f:3: this alias is inside the value that it names; remove it",
	} {
		if _, err := Parse("f", []byte(text)); err == nil || err.Error() != want {
			t.Errorf("the error is %v, want %s", err, want)
		}
	}
}

func TestSuggest(t *testing.T) {
	for text, want := range map[string]string{
		"fsat":    `did you mean "fast"?`,
		"depth":   `did you mean "draft_depth"?`,
		"быстрый": "choose fast, plain or draft_depth",
		"unknown": "choose fast, plain or draft_depth",
	} {
		if got := Suggest(text, []string{"fast", "plain", "draft_depth"}); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestLineRefusesOnlyWhatCannotBeSeen(t *testing.T) {
	for text, ok := range map[string]bool{
		"модель 1": true, "👩\u200d💻": true, "a\u200db": false, "key\u200b": false, "a\nb": false, "\x1b[2J": false, "a\u202eb": false,
	} {
		doc := &Doc{}
		if got := doc.Literal("name", text).Line(); (got == text) != ok || (doc.Err() == nil) != ok {
			t.Errorf("%q: got %q, %v", text, got, doc.Err())
		}
	}
}
