package openai

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func scanned(t *testing.T, endpoint Endpoint, body string) *Request {
	t.Helper()
	r, err := ScanRequest(endpoint, []byte(body))
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestAgentTurnsFollowEachOther(t *testing.T) {
	const (
		header   = `x-anthropic-billing-header: cc_version=2.1.77.a1f; cc_entrypoint=cli; cch=%05x;`
		marker   = `,"cache_control":{"type":"ephemeral"}`
		reminder = `{"type":"text","text":"<system-reminder>\nSummarize your notes.\n</system-reminder>\n"}`
		task     = `{"role":"user","content":[` + reminder + `,{"type":"text","text":"Fix the bug."%s}]}`
		later    = `,{"role":"assistant","content":[{"type":"tool_use","id":"t1","name":"read","input":{}}]},` +
			`{"role":"user","content":[{"type":"tool_result","tool_use_id":"t1","content":"text"},` + reminder + `]}`
	)
	for name, tc := range map[string]struct {
		endpoint Endpoint
		opening  string
	}{
		"block":      {Messages, `{"system":[{"type":"text","text":"` + header + `"},{"type":"text","text":"Be brief."` + marker + `}],"messages":[`},
		"line":       {Messages, `{"system":"` + header + `\nBe brief.","messages":[`},
		"translated": {Chat, `{"messages":[{"role":"system","content":"` + header + `Be brief."},`},
		"responses":  {Responses, `{"instructions":"` + header + `\n\nBe brief.","input":[`},
	} {
		t.Run(name, func(t *testing.T) {
			first := scanned(t, tc.endpoint, fmt.Sprintf(tc.opening+task+`]}`, 1, marker))
			second := scanned(t, tc.endpoint, fmt.Sprintf(tc.opening+task+later+`]}`, 2, ""))
			if first.Shared != second.Shared || !slices.Contains(second.Prefixes, first.Prefixes[len(first.Prefixes)-1]) {
				t.Errorf("the second turn %v does not follow the first %v", second.Prefixes, first.Prefixes)
			}
			if got := fmt.Sprintf("%q %q", second.System, second.Turns); got != `"Be brief." ["Fix the bug."]` {
				t.Errorf("the classifier reads %s", got)
			}
		})
	}
}

func TestOtherEndpointsPrompts(t *testing.T) {
	long := strings.Repeat("word", 1000)
	rerank := scanned(t, Rerank, `{"query":"abcd","documents":["`+long+`","`+long+`"]}`)
	if rerank.PromptTokens != 1001 || rerank.Choices != 1 || len(rerank.Prefixes) != 0 {
		t.Errorf("rerank: %d tokens, %d choices, prefixes %v", rerank.PromptTokens, rerank.Choices, rerank.Prefixes)
	}
	for endpoint, field := range map[Endpoint]string{Infill: "input_prefix", NativeCompletion: "prompt"} {
		first := scanned(t, endpoint, `{"n_predict":8,"`+field+`":"`+long+`"}`)
		second := scanned(t, endpoint, `{"`+field+`":"`+long+` and more"}`)
		if first.PromptTokens != 1000 || first.MaxOutput != 8 || (first.MinPromptTokens == 0) != (endpoint == Infill) {
			t.Errorf("%v: %d tokens, at least %d, and %d out", endpoint, first.PromptTokens, first.MinPromptTokens, first.MaxOutput)
		}
		if !slices.Contains(second.Prefixes, first.Prefixes[len(first.Prefixes)-1]) {
			t.Errorf("%v: a longer prompt does not follow its start", endpoint)
		}
	}
}
