package bench

import (
	"maps"
	"regexp"
	"strings"
	"testing"

	"github.com/draftgate/draftgate/profiles"
)

func kinds(prompts []Prompt) map[string]int {
	counts := map[string]int{}
	for _, p := range prompts {
		counts[p.Kind()]++
	}
	return counts
}

func TestSuiteStartsWithTheReleasedRoundsOfEveryCategory(t *testing.T) {
	released, added := Suite()[:3*profiles.NumCategories], Suite()[3*profiles.NumCategories:]
	var counts [profiles.NumCategories]int
	for i, p := range released {
		if counts[p.Category]++; counts[p.Category] != i/profiles.NumCategories+1 {
			t.Errorf("%s is out of turn", p.Name)
		}
	}
	if got := hashSuite(released); got != "003a95a39d04b9caa02b04ec1b09db05095e4c0af5fd0b19fb9da0fe58ae6572" {
		t.Errorf("the released prompts have changed, and hash to %s", got)
	}
	if got := kinds(added); !maps.Equal(got, map[string]int{CodeEdit: 3, ToolCall: 3}) {
		t.Errorf("after them come %v", got)
	}
}

func TestLongSuiteExtendsSuite(t *testing.T) {
	long, n := LongSuite(), len(Suite())
	if hashSuite(long[:n]) != hashSuite(Suite()) {
		t.Error("it doesn't start with Suite")
	}
	want := map[string]int{CodeEdit: 32, ToolCall: 14}
	for _, name := range profiles.CategoryNames() {
		want[name] = 7
	}
	want["code"] = 18
	if got := kinds(long); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if got := kinds(long[n : n+25]); len(got) != len(want) {
		t.Errorf("the first 25 further prompts have only %v", got)
	}
}

func TestBuiltInPromptsShareNoPhrase(t *testing.T) {
	const phraseWords = 5
	word := regexp.MustCompile(`[\pL\pN_]+`)
	owners, names := map[string]string{}, map[string]bool{}
	for _, p := range append(LongSuite(), Warmup()) {
		if names[p.Name] {
			t.Errorf("two prompts are named %s", p.Name)
		}
		names[p.Name] = true
		for _, m := range p.Messages {
			words := word.FindAllString(strings.ToLower(m.Content), -1)
			for i := range len(words) - phraseWords + 1 {
				phrase := strings.Join(words[i:i+phraseWords], " ")
				if owner, taken := owners[phrase]; taken && owner != p.Name {
					t.Errorf("%s and %s share %q", owner, p.Name, phrase)
				}
				owners[phrase] = p.Name
			}
		}
	}
}
