package openai

import (
	"encoding/json"
	"fmt"
	"maps"
)

const doneEvent = "data: [DONE]\n\n"

// rewrite returns a continuation's chunk as an event of the first stream.
func (t *Transcript) rewrite(data []byte, dropRole bool) []byte {
	chunk := membersOf(data)
	var choices []members
	if dropRole && json.Unmarshal(chunk["choices"], &choices) == nil && len(choices) == 1 {
		if delta := membersOf(choices[0]["delta"]); delta["role"] != nil {
			delete(delta, "role")
			choices[0]["delta"] = marshal(delta)
			chunk["choices"] = marshal(choices)
		}
	}
	if usage := membersOf(chunk["usage"]); len(usage) > 0 {
		prompt, output := t.seam.Usage(value(usage["prompt_tokens"]).count(), value(usage["completion_tokens"]).count())
		maps.Copy(usage, usageOf(prompt, output))
		if details := membersOf(usage["prompt_tokens_details"]); value(details["cached_tokens"]).count() > prompt {
			details["cached_tokens"] = marshal(prompt)
			usage["prompt_tokens_details"] = marshal(details)
		}
		chunk["usage"] = marshal(usage)
	}
	return t.event(chunk)
}

// Usage turns a continuation's token counts into those of the whole reply.
func (s Seam) Usage(prompt, output int) (wholePrompt, wholeOutput int) {
	return max(prompt-s.Prefilled, 0), output + s.Generated
}

// End returns the events that close a stream to which no text is left to add.
// Without a finish reason so far, that is because it has reached its limit. A
// usage without a prompt is left out.
func (t *Transcript) End(usage Usage) (events []byte) {
	if !t.Finished() {
		events = t.event(members{"choices": []byte(`[{"index":0,"delta":{},"finish_reason":"length"}]`)})
	}
	if usage.PromptTokens > 0 && !t.hasUsage {
		chunk := members{"choices": []byte("[]"), "usage": marshal(usageOf(usage.PromptTokens, usage.OutputTokens))}
		events = append(events, t.event(chunk)...)
	}
	return append(events, doneEvent...)
}

func (t *Transcript) event(chunk members) []byte {
	maps.Copy(chunk, t.head)
	return fmt.Appendf(nil, "data: %s\n\n", marshal(chunk))
}

func usageOf(prompt, output int) members {
	return members{"prompt_tokens": marshal(prompt), "completion_tokens": marshal(output), "total_tokens": marshal(prompt + output)}
}
