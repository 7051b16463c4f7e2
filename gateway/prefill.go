package gateway

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/draftgate/draftgate/backends"
	"github.com/draftgate/draftgate/internal/openai"
)

// maxPromptReply bounds a rendered prompt, and the list of its tokens.
const maxPromptReply = 64 << 20

// measurePrefill checks that b would take up the reply where it stopped, and
// counts the tokens of the first prompt and those that next adds. It asks before
// anything is generated, because the text of a reply that has started over can't
// be told from that of one that goes on.
func (a *attempt) measurePrefill(b *backends.Backend, first []byte, next *openai.Continuation) (prompt, prefilled int, f *failure) {
	var prompts [2]struct{ Prompt string }
	for i, body := range [...][]byte{first, next.Body()} {
		if f := a.consult(b, "/apply-template", body, &prompts[i]); f != nil {
			return 0, 0, f
		}
	}
	// Past the finish reason, only the counts are needed.
	if !a.resume.Finished() && !next.Follows(prompts[0].Prompt, prompts[1].Prompt) {
		return 0, 0, unfit(errors.New("its prompt would not end in the reply so far; is it run with --no-prefill-assistant?"))
	}
	model, rename := b.ModelName(a.asked, a.model)
	if !rename {
		model = a.request.Model
	}
	var counts [2]struct{ Tokens []int32 }
	for i, p := range prompts {
		body, _ := json.Marshal(map[string]any{"model": model, "content": p.Prompt, "add_special": true}) // These always encode.
		if f := a.consult(b, openai.Tokenize.Path(), body, &counts[i]); f != nil {
			return 0, 0, f
		}
	}
	prompt = len(counts[0].Tokens)
	return prompt, max(len(counts[1].Tokens)-prompt, 0), nil
}

// consult asks b a question that needs no slot.
func (a *attempt) consult(b *backends.Backend, path string, body []byte, answer any) *failure {
	resp, err := b.Post(a.upstream, path, a.headerForBackend(), body)
	if err != nil {
		return a.broke(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return unfit(fmt.Errorf("%s answered %d", path, resp.StatusCode))
	}
	text, err := io.ReadAll(io.LimitReader(resp.Body, maxPromptReply))
	if err != nil {
		return a.broke(err)
	}
	if json.Unmarshal(text, answer) != nil {
		return unfit(fmt.Errorf("%s did not answer as llama-server does", path))
	}
	return nil
}
