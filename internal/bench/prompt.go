package bench

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/draftgate/draftgate/internal/classify"
	"github.com/draftgate/draftgate/internal/textfile"
	"github.com/draftgate/draftgate/profiles"
)

// Kinds of work that draft much better than the rest of their categories, since
// their replies repeat the prompt.
const (
	CodeEdit = "code_edit" // filed under profiles.Code
	ToolCall = "tool_call" // filed under profiles.Extract
)

var workCategories = map[string]profiles.Category{CodeEdit: profiles.Code, ToolCall: profiles.Extract}

// A Prompt is one request of a suite. Results hold its name, never its text.
type Prompt struct {
	Name     string
	Category profiles.Category
	Work     string // CodeEdit, ToolCall or empty
	Messages []Message
}

// Kind returns the prompt's Work, or else its category's name.
func (p Prompt) Kind() string { return cmp.Or(p.Work, p.Category.String()) }

// setKind is the inverse of Kind. It reports whether it knows the name.
func (p *Prompt) setKind(name string) (known bool) {
	name = strings.ToLower(name)
	if p.Category, known = workCategories[name]; known {
		p.Work = name
		return true
	}
	p.Category, known = categoryOf(name)
	return known
}

// A Message is one turn of a chat.
type Message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

func (p Prompt) size() (bytes int) {
	for _, m := range p.Messages {
		bytes += len(m.Content)
	}
	return bytes
}

func (p Prompt) withPrefix(text string) Prompt {
	p.Messages = slices.Clone(p.Messages)
	p.Messages[0].Content = text + p.Messages[0].Content
	return p
}

// LoadPrompts reads a file of JSON Lines. Each has a "prompt" or "messages", and
// may have a "name" and a "category"; without one it is classified.
func LoadPrompts(path string) ([]Prompt, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	return parsePrompts(path, text)
}

// parsePrompts is LoadPrompts for decoded text. Name labels the messages.
func parsePrompts(name string, text []byte) (prompts []Prompt, err error) {
	const maxErrors = 10
	var problems []error
	for i, line := range bytes.Split(text, []byte("\n")) {
		// Files joined with cat bring their byte order marks along.
		if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))); len(line) == 0 {
			continue
		}
		p, err := parsePrompt(line)
		if err != nil {
			// The later lines of an array would only repeat its first one's error.
			if problems = append(problems, fmt.Errorf("%s:%d: %w", name, i+1, err)); len(problems) == maxErrors || string(line) == "[" {
				break
			}
		}
		p.Name = cmp.Or(p.Name, fmt.Sprintf("line-%d", i+1))
		prompts = append(prompts, p)
	}
	if len(problems) > 0 {
		return nil, errors.Join(problems...)
	}
	if len(prompts) == 0 {
		return nil, fmt.Errorf(`%s: no prompts; write one {"prompt": "…"} to a line`, name)
	}
	return prompts, nil
}

func parsePrompt(line []byte) (Prompt, error) {
	var fields struct {
		Name, Category, Prompt string
		Messages               []Message
	}
	if err := json.Unmarshal(line, &fields); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
			return Prompt{}, fmt.Errorf(`%q has the wrong type; write text as a string, and messages as [{"role": "user", "content": "…"}]`, strings.ToLower(wrong.Field))
		}
		return Prompt{}, fmt.Errorf(`not a JSON object%s; write one {"prompt": "…"} to a line`, whyNotAnObject(string(line)))
	}
	p := Prompt{Name: strings.TrimSpace(fields.Name), Messages: fields.Messages}
	if strings.TrimSpace(fields.Prompt) != "" {
		p.Messages = append(p.Messages, Message{Role: "user", Content: fields.Prompt})
	}
	for i, m := range p.Messages {
		p.Messages[i].Role = strings.ToLower(strings.TrimSpace(m.Role))
	}
	var turns [][]byte
	for _, m := range slices.Backward(p.Messages) {
		if m.Role == "user" && m.Content != "" {
			turns = append(turns, []byte(m.Content))
		}
	}
	if len(turns) == 0 {
		return Prompt{}, errors.New(`nothing to send; add a "prompt", or "messages" with one whose role is "user"`)
	}
	category := strings.TrimSpace(fields.Category)
	if category == "" {
		category = classify.Conversation(turns, nil).Category
	}
	if !p.setKind(category) {
		return Prompt{}, fmt.Errorf("unknown category %.40q; leave it out, or choose from %s", category, strings.Join(profiles.CategoryNames(), ", "))
	}
	return p, nil
}

// whyNotAnObject names the usual slips, without quoting any of a prompt.
func whyNotAnObject(line string) string {
	switch {
	case strings.HasPrefix(line, "```"):
		return " but a Markdown code fence"
	case strings.HasPrefix(line, "#"), strings.HasPrefix(line, "//"):
		return " but a comment, which JSON doesn't allow"
	case strings.HasPrefix(line, "["):
		return " but an array, which jq -c '.[]' would split"
	case !strings.HasPrefix(line, "{"):
		return ""
	case trailingComma.MatchString(line):
		return ", as it ends with a stray comma"
	case !strings.HasSuffix(line, "}"):
		return ", as the line ends before it does"
	}
	return ", so check its quotes and commas"
}

var trailingComma = regexp.MustCompile(`(,\s*\}|\}\s*,)$`)

// publishedNames are the prompts of kyuz0/amd-strix-halo-toolboxes whose names
// differ from their categories'.
var publishedNames = map[string]profiles.Category{
	"code_python":      profiles.Code,
	"code_cpp":         profiles.Code,
	"explain_concept":  profiles.Explain,
	"qa_factual":       profiles.FactualQA,
	"translation":      profiles.Translate,
	"creative_short":   profiles.Creative,
	"stepwise_math":    profiles.Math,
	"long_code_review": profiles.CodeReview,
}

func categoryOf(name string) (profiles.Category, bool) {
	if category, ok := publishedNames[strings.ToLower(name)]; ok {
		return category, true
	}
	category, err := profiles.ParseCategory(name)
	return category, err == nil
}

// hashSuite tells whether two results came from the same prompts.
func hashSuite(prompts []Prompt) string {
	hash := sha256.New()
	for _, p := range prompts {
		fmt.Fprintf(hash, "%q\n", p.Messages)
	}
	return hex.EncodeToString(hash.Sum(nil))
}
