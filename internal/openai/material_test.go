package openai

import (
	"fmt"
	"strings"
	"testing"
)

func TestMaterialIsFoundInEveryAPI(t *testing.T) {
	const passage = "The council voted on Tuesday to close Mill Street to cars from June."
	bodies := map[Endpoint]string{
		Chat:        `{"messages":[{"role":"user","content":"Summarize: ` + passage + `"},{"role":"assistant","content":"ok"},{"role":"user","content":%s}]}`,
		Completions: `{"prompt":%s}`,
		Responses:   `{"input":%s}`,
		Messages:    `{"system":"Be brief.","messages":[{"role":"user","content":[{"type":"text","text":%s}]}]}`,
	}
	for text, want := range map[string]bool{
		"Summarize: " + passage:                         true,
		"要約してください：" + passage:                           true,
		"Fix the grammar.\n\n" + passage:                true,
		passage + "\nShorter, please.":                  true,
		"Add types.\n" + strings.Repeat("x = 1\n", 1e5): true,
		"Write a haiku.":                                false,
		"Translate: good morning":                       false,
		"Hello!\nHow are you?":                          false,
		passage + " Why did it?\n ":                     false,
	} {
		for endpoint, body := range bodies {
			r, err := ScanRequest(endpoint, fmt.Appendf(nil, body, quote(text)))
			if err != nil {
				t.Fatal(err)
			}
			if got := r.HasMaterial(); got != want {
				t.Errorf("%s, %.40q: got %t, want %t", endpoint.Path(), text, got, want)
			}
			if n := testing.AllocsPerRun(1, func() { r.HasMaterial() }); n > 0 {
				t.Errorf("%s, %.40q: it allocated %v times", endpoint.Path(), text, n)
			}
		}
	}
}
