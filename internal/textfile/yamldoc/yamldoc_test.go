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

func TestAliasesAreBounded(t *testing.T) {
	doubling := "a0: &a0 x\n"
	for i := range 80 {
		doubling += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for _, text := range []string{doubling, "a: &a {<<: *a}"} {
		if _, err := Parse("f", []byte(text)); err == nil || !strings.Contains(err.Error(), "alias") {
			t.Errorf("error is %v", err)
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
