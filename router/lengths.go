package router

import (
	"math"

	"github.com/draftgate/draftgate/profiles"
)

// lengths predicts a request's token counts.
type lengths struct {
	Output     mean                         `json:"output"`
	ByCategory [profiles.NumCategories]mean `json:"by_category"`
	// BySize scales a category's output by the prompt's order of magnitude. One
	// application's requests tend to be alike in both.
	BySize [numSizes]mean `json:"by_size"`
	// Continued is the same for a conversation's later turns, whose prompts say
	// more of its age than of its application.
	Continued [numSizes]mean `json:"continued"`
	// Tokenizer is the true size of a prompt over the gateway's estimate.
	Tokenizer mean `json:"tokenizer"`
	// Template is the tokens that the backend adds to every prompt, such as a
	// default system prompt. They would pass for a costly tokenizer in short ones.
	Template mean `json:"template,omitzero"`
}

const (
	numSizes      = 32
	lengthsWindow = 200
	shortPrompt   = 100 // estimated tokens; in longer ones the tokenizer hides the template
)

// bySize has two classes for each doubling of the prompt.
func (l *lengths) bySize(promptTokens int, continued bool) *mean {
	class := min(int(2*math.Log2(float64(max(promptTokens, 16))/16)), numSizes-1)
	if continued {
		return &l.Continued[class]
	}
	return &l.BySize[class]
}

func (l *lengths) category(c profiles.Category) float64 {
	return l.ByCategory[c].lean(l.Output.or(guessOutput), 10)
}

func (l *lengths) output(req *Request, continued bool) float64 {
	if req.NoOutput {
		return 0
	}
	tokens := l.category(req.Category) * l.bySize(req.PromptTokens, continued).lean(1, 5)
	if req.MaxOutput > 0 {
		return min(tokens, float64(req.MaxOutput))
	}
	return tokens
}

func (l *lengths) tokenizer() float64 { return l.Tokenizer.lean(1, 0.1) }

// prompt returns the true size of a prompt, or the start of one, from the
// gateway's estimate.
func (l *lengths) prompt(estimate int) float64 {
	if estimate == 0 {
		return 0
	}
	return l.Template.or(0) + float64(estimate)*l.tokenizer()
}

func (l *lengths) add(s *sample) {
	if actual := s.PromptTokens + s.CachedTokens; actual > 0 && s.Estimate > 0 {
		actual, estimate := float64(actual), float64(s.Estimate)
		if estimate < shortPrompt {
			l.Template.add(max(actual-estimate*l.tokenizer(), 0), 1, 20)
		}
		// The template's share is only known roughly, so a short prompt says little.
		l.Tokenizer.add(clamp((actual-l.Template.or(0))/estimate, 0.2, 8), estimate/(estimate+200), 20)
	}
	if s.OutputTokens > 0 {
		tokens := float64(s.OutputTokens)
		l.Output.add(tokens, 1, lengthsWindow)
		l.ByCategory[s.Category].add(tokens, 1, lengthsWindow)
		l.bySize(s.Estimate, s.Continued).add(tokens/l.category(s.Category), 1, lengthsWindow)
	}
}
