package promptfile

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/draftgate/draftgate/internal/classify"
)

// outline writes a prompt on one line.
func outline(p Prompt) string {
	var parts []string
	for _, m := range p.Messages {
		part := m.Role + ":" + m.Content
		if m.ToolCallID != "" {
			part += "#" + m.ToolCallID
		}
		for _, call := range m.ToolCalls {
			part += fmt.Sprintf("%s(%s)#%s", call.Function.Name, call.Function.Arguments, call.ID)
		}
		parts = append(parts, part)
	}
	for _, tool := range p.Tools {
		parts = append(parts, fmt.Sprintf("+%s%s", tool.Function.Name, tool.Function.Parameters))
	}
	if p.MediaDropped {
		parts = append(parts, "-media")
	}
	if p.Name != "" {
		parts = append(parts, "="+p.Name)
	}
	return strings.Join(parts, " ")
}

const (
	ask    = `{"role":"user","content":"q"}`
	answer = `{"role":"assistant","content":"a"}`
)

var shapes = map[string]struct{ text, want string }{
	"prompt":            {`{"prompt":"q","completion":"a","name":7}`, "user:q =7"},
	"odd keys beside":   {`{"Prompt":"q","messages":3,"tools":4,"system":{},"input":[1],"text":"t"}`, "user:q"},
	"logged chat":       {`{"messages":[` + ask + `,` + answer + `,` + ask + `,` + answer + `,` + answer + `]}`, "user:q assistant:a user:q"},
	"bare chat":         {`[` + ask + `,` + answer + `]`, "user:q"},
	"chat as a prompt":  {`{"prompt":[` + ask + `],"chosen":[` + answer + `]}`, "user:q"},
	"chat in a string":  {`{"messages":"[{\"role\":\"user\",\"content\":\"q\"}]"}`, "user:q"},
	"prompt follows":    {`{"messages":[` + ask + `,` + answer + `],"prompt":"r"}`, "user:q assistant:a user:r"},
	"prompt is a copy":  {`{"prompt":"q","messages":[` + ask + `,` + answer + `]}`, "user:q"},
	"developer":         {`{"messages":[{"role":"developer","content":"s"},` + ask + `]}`, "system:s user:q"},
	"parts":             {`{"messages":[{"role":"user","content":[{"type":"text","text":"q"},{"type":"image_url","image_url":{"url":"u"}},"r"]}]}`, "user:q\n\nr -media"},
	"OpenAI batch":      {`{"custom_id":"c","url":"/v1/chat/completions","body":{"messages":[` + ask + `]}}`, "user:q =c"},
	"Anthropic batch":   {`{"custom_id":"c","params":{"system":"s","messages":[` + ask + `]}}`, "system:s user:q =c"},
	"proxy log":         {`{"request":{"method":"POST","body":{"messages":[` + ask + `]}}}`, "user:q"},
	"request log":       {`{"request":{"prompt":"q"},"response":{"text":"a"}}`, "user:q"},
	"Responses":         {`{"instructions":"s","input":"q","conversation":"conv_1"}`, "system:s user:q"},
	"ShareGPT":          {`{"conversations":[{"from":"system","value":"s"},{"from":"human","value":"q"},{"from":"gpt","value":"a"}]}`, "system:s user:q"},
	"conversation":      {`{"conversation":[` + ask + `,` + answer + `]}`, "user:q"},
	"Alpaca":            {`{"instruction":"q","input":"m","output":"a"}`, "user:q\n\nm"},
	"Alpaca, no input":  {`{"instruction":"q","input":"","output":"a","text":"q a"}`, "user:q"},
	"Alpaca, history":   {`{"instruction":"r","history":[["q","a"]],"system":"s"}`, "system:s user:q assistant:a user:r"},
	"Dolly":             {`{"instruction":"q","context":"m","response":"a"}`, "user:q\n\nm"},
	"turns":             {`{"question_id":1,"turns":["q","r"]}`, "user:q"},
	"turns as objects":  {`{"turns":[{"content":"q"}]}`, "user:q"},
	"turns as messages": {`{"turns":[` + ask + `,` + answer + `]}`, "user:q"},
	"question":          {`{"system_prompt":"s","question":"q","answer":"a"}`, "system:s user:q"},
	"text":              {`{"prompt":null,"text":"q"}`, "user:q"},
	"tool calls": {
		`{"tools":[{"type":"function","function":{"name":"f","parameters":{"b":1,"a":2}}}],"messages":[` + ask +
			`,{"role":"assistant","content":null,"tool_calls":[{"id":"1","type":"function","function":{"name":"f","arguments":"{}"}}]}` +
			`,{"role":"tool","tool_call_id":"1","content":"r"},{"role":"assistant","content":null,"tool_calls":[{"id":"2","function":{"name":"f"}}]}]}`,
		`user:q assistant:f({})#1 tool:r#1 +f{"b":1,"a":2}`,
	},
	"legacy functions": {
		`{"functions":[{"name":"f","parameters":{}}],"messages":[` + ask +
			`,{"role":"assistant","function_call":{"name":"f","arguments":"{}"}},{"role":"function","name":"f","content":[{"text":"r","n":1}]}]}`,
		`user:q assistant:f({})#call00001 tool:[{"text":"r","n":1}]#call00001 +f{}`,
	},
	"Anthropic tools": {
		`{"system":[{"type":"text","text":"s"}],"tools":[{"name":"f","input_schema":{}},{"type":"web_search_20250305","name":"web_search"}],"messages":[` + ask +
			`,{"role":"assistant","content":[{"type":"thinking","thinking":"t"},{"type":"text","text":"a"},{"type":"tool_use","id":"1","name":"f","input":{"x":1}}]}` +
			`,{"role":"user","content":[{"type":"tool_result","tool_use_id":"1","content":[{"type":"text","text":"r"}]}]}]}`,
		`system:s user:q assistant:af({"x":1})#1 tool:r#1 +f{}`,
	},
	"Responses tools": {
		`{"tools":[{"type":"function","name":"f","parameters":{}},{"type":"web_search"}],"input":[{"type":"message","role":"user","content":[{"type":"input_text","text":"q"}]}` +
			`,{"type":"reasoning","content":[]},{"type":"function_call","id":"fc","call_id":"1","name":"f","arguments":"{}"},{"type":"function_call_output","call_id":"1","output":"r"}]}`,
		`user:q assistant:f({})#1 tool:r#1 +f{}`,
	},
	"ShareGPT tools": {
		`{"tools":"[{\"name\":\"f\",\"parameters\":{}}]","conversations":[{"from":"human","value":"q"}` +
			`,{"from":"function_call","value":"{\"name\":\"f\",\"arguments\":{}}"},{"from":"observation","value":"r"},{"from":"gpt","value":"a"}]}`,
		`user:q assistant:f({})#call00001 tool:r#call00001 +f{}`,
	},
	"Gemini": {
		`{"systemInstruction":{"parts":[{"text":"s"}]},"tools":[{"functionDeclarations":[{"name":"f","parameters":{}}]}],"contents":[{"parts":[{"text":"q"}]}` +
			`,{"role":"model","parts":[{"functionCall":{"name":"f","args":{}}}]},{"role":"user","parts":[{"functionResponse":{"name":"f","response":{"r":1}}}]}]}`,
		`system:s user:q assistant:f({})#call00001 tool:{"r":1}#call00001 +f{}`,
	},
}

func TestShapes(t *testing.T) {
	for name, test := range shapes {
		for layout, text := range map[string]string{"lines": test.text + "\n" + test.text, "an array": "[" + test.text + ",\n" + test.text + "]"} {
			n := 0
			for p, err := range Read(strings.NewReader(text)) {
				if n++; err != nil || outline(p) != test.want {
					t.Errorf("%s, in %s: got %q, %v; want %q", name, layout, outline(p), err, test.want)
				}
			}
			if n != 2 {
				t.Errorf("%s, in %s: got %d records, want 2", name, layout, n)
			}
		}
	}
}

// Each record is written as LINE.ITEM, with a ! if it is an error.
var layouts = map[string]string{
	"":   "",
	"[]": "1.0!",
	"[\n\n  {\n    \"prompt\": \"p\"\n  },\n  3, \"p\"\n]\n": "3.1 6.2! 6.3",
	`[{"prompt":"p"},{"prompt":"p"}]` + "\n\n":               "1.1 1.2",
	"[\n\"p\"\n]\n[\n\"p\"\n]":                               "2.1 5.1",
	"[\n" + ask + ",\n" + answer + "\n]":                     "1.0",
	"{\n  \"prompt\": \"p\"\n}\n{\n  \"prompt\": \"p\"\n}":   "1.0 4.0",
	"[\"p\",\"p\"]\n{\"prompt\":\"p\"}":                      "1.0! 2.0",
	"{\"prompt\":\"p\"\n{\"prompt\":\"p\"}":                  "1.0! 2.0",
	"[INFO] started\n{\"prompt\":\"p\"}":                     "1.0! 2.0",
	"{\n{\"prompt\":\"p\"}\n{\"prompt\":\"p\"}":              "2.0! 2.0 3.0",
	"[\n {\"prompt\":\"p\"}\n {\"prompt\":\"p\"}\n \"p\"\n]": "3.0!",
	"[\n {\"prompt\":\"p\"},":                                "2.0!",
}

func TestLayouts(t *testing.T) {
	for text, want := range layouts {
		var got []string
		for p, err := range Read(strings.NewReader(text)) {
			got = append(got, fmt.Sprintf("%d.%d%s", p.Place.Line, p.Place.Item, map[bool]string{true: "!"}[err != nil]))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
}

func TestErrorsNameTheCauseAndQuoteNothing(t *testing.T) {
	for text, want := range map[string]string{
		`{"prompt": "secret"},`:                       "a stray comma",
		`{"prompt": "secret",}`:                       "a stray comma",
		`{"prompt": "secret`:                          "the line ends before it does",
		`{'prompt': 'secret'}`:                        "check its quotes",
		"```jsonl":                                    "a Markdown code fence",
		"// secret":                                   "a comment",
		"A secret in plain text":                      "jq -Rc",
		`"secret"`:                                    "a JSON string, not an object",
		"{\"prompt\":\"secret\xe9\"}":                 "not UTF-8",
		`{"note":"secret"}`:                           `"prompt" is missing`,
		`{"body":{"note":"secret"}}`:                  `"prompt" is missing`,
		`[{"note":"secret"}]`:                         `line 1: item 1: "prompt" is missing`,
		`{"prompt":["secret"]}`:                       `"prompt" is a JSON array, not a string`,
		`{"input":["secret","secret"]}`:               `"input" is a JSON array`,
		`{"messages":"secret"}`:                       `"messages" is a JSON string, not a list`,
		`{"messages":["secret"]}`:                     "message 1 has no role",
		`{"messages":[{"type":"x","text":"secret"}]}`: "message 1 has no role",
		`{"messages":[{"role":"user","m":"secret"}]}`: "message 1 has no content",
		`{"messages":[{"role":"user","content":1}]}`:  "a JSON number as its content",
		`{"messages":[` + answer + `]}`:               `no message whose role is "user"`,
	} {
		var problems []error
		for _, err := range Read(strings.NewReader(text)) {
			problems = append(problems, err)
		}
		if got := fmt.Sprint(problems); len(problems) != 1 || !strings.Contains(got, want) || strings.Contains(got, "secret") {
			t.Errorf("%q gave %s, want one error with %q", text, got, want)
		}
	}
}

func TestALineIsYieldedBeforeTheNextIsRead(t *testing.T) {
	for _, line := range []string{`{"prompt":"p"}`, `{"prompt":"p"`, `[` + ask + `]`, "{\n\"prompt\":\"p\"\n}", "[\n\"p\"\n]"} {
		rest := strings.NewReader("more\n")
		for range Read(io.MultiReader(strings.NewReader(line+"\n"), rest)) {
			break
		}
		if rest.Len() == 0 {
			t.Errorf("%q waited for another line", line)
		}
	}
}

func TestAFailedReadComesLast(t *testing.T) {
	var problems []error
	for _, err := range Read(io.MultiReader(strings.NewReader("{\"prompt\":\"p\"}\n"), iotest.ErrReader(io.ErrClosedPipe))) {
		problems = append(problems, err)
	}
	if len(problems) != 2 || problems[0] != nil || !errors.Is(problems[1], io.ErrClosedPipe) {
		t.Errorf("got %v", problems)
	}
}

func TestClassifyJudgesAPromptAloneAndAChatAsAWhole(t *testing.T) {
	const system = "Translate everything into French."
	for text, want := range map[string]classify.Result{
		`{"system":"` + system + `","prompt":"Good morning"}`: classify.Text([]byte("Good morning")),
		`{"prompt":""}`: classify.Text(nil),
		`{"system":"` + system + `","messages":[` + ask + `,` + answer + `,{"role":"user","content":"Good morning"},` + answer + `]}`: classify.Conversation(
			[][]byte{[]byte("Good morning"), []byte("q")}, []byte(system)),
	} {
		for p, err := range Read(strings.NewReader(text)) {
			if err != nil || p.Classify() != want {
				t.Errorf("%s gave %+v, %v; want %+v", text, p.Classify(), err, want)
			}
		}
	}
}

func TestATurnWithoutTextIsNoHistory(t *testing.T) {
	passage := Message{Role: roleUser, Content: "The harbour was rebuilt in 1904, after a storm had carried away most of the old wooden pier."}
	alone, afterImage := Prompt{Messages: []Message{passage}}, Prompt{Messages: []Message{{Role: roleUser}, passage}}
	if got, want := afterImage.Classify(), alone.Classify(); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
