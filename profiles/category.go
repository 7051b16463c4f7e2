package profiles

import (
	"fmt"
	"strings"
)

// A Category is a kind of prompt. Text of one kind drafts about equally well.
type Category uint8

// The categories. The zero value is the one that says least about a prompt.
const (
	Chat Category = iota
	Code
	CodeReview
	Math
	Summarize
	Translate
	FactualQA
	Explain
	Creative
	Extract
)

// NumCategories is the length of a table that is indexed by Category.
const NumCategories = 10

var categoryNames = [NumCategories]string{
	"chat", "code", "code_review", "math", "summarize",
	"translate", "factual_qa", "explain", "creative", "extract",
}

// CategoryNames lists the categories' names, indexed by Category.
func CategoryNames() []string {
	names := categoryNames
	return names[:]
}

// ParseCategory returns the category of that name, in any letter case.
func ParseCategory(name string) (Category, error) {
	for i, known := range categoryNames {
		if strings.EqualFold(name, known) {
			return Category(i), nil
		}
	}
	return 0, fmt.Errorf("unknown category %.64q; choose one of %s", name, strings.Join(categoryNames[:], ", "))
}

func (c Category) String() string { return categoryNames[c] }

// MarshalText implements encoding.TextMarshaler.
func (c Category) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (c *Category) UnmarshalText(text []byte) (err error) {
	*c, err = ParseCategory(string(text))
	return err
}
