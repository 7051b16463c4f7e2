package search

import (
	"maps"
	"slices"

	"github.com/draftgate/draftgate/internal/bench"
)

// Prefill is the kind of work that a block's filler prompt stands for.
const Prefill = "prefill"

// A Workload is the traffic that the candidates are scored on.
type Workload struct {
	// Shares weighs each kind of prompt, as bench.Prompt.Kind names it, by the tokens
	// of its replies.
	Shares      map[string]float64 `json:"shares"`
	Concurrency int                `json:"concurrency"`
	// Requests is the number in the history that these figures come from, if any.
	Requests int `json:"requests,omitempty"`

	// PromptTokens is the mean number that a request has to read, not counting those
	// that are cached. At zero the prompts count as they are. Otherwise each block also
	// times a filler prompt of FillerTokens, and a request is scored as reading
	// PromptTokens at that rate and writing ReplyTokens.
	PromptTokens float64 `json:"prompt_tokens,omitempty"`
	FillerTokens int     `json:"filler_tokens,omitempty"`
	ReplyTokens  float64 `json:"reply_tokens,omitempty"`
}

// UsualShares weighs the built-in suite where nothing is known of the traffic. Half
// of it is a coding agent's work, and the other kinds share the rest equally.
func UsualShares(prompts []bench.Prompt) map[string]float64 {
	shares := map[string]float64{}
	for _, p := range prompts {
		shares[p.Kind()] = 0.5 / 9
	}
	maps.Copy(shares, map[string]float64{bench.CodeEdit: 0.25, "code": 0.15, bench.ToolCall: 0.1})
	return shares
}

// A deck deals prompts in the proportions of a workload.
type deck struct {
	kinds []*pile
	dealt float64
}

// A pile is the prompts of one kind. It starts over when it runs out.
type pile struct {
	prompts []bench.Prompt
	share   float64
	dealt   int
}

// splitPrompts gives every other prompt of each kind to the search, and keeps the
// rest fresh for the confirmation. Both get a kind that has too few to divide.
func splitPrompts(prompts []bench.Prompt, w Workload) (searching, confirming *deck) {
	byKind := map[string][]bench.Prompt{}
	for _, p := range prompts {
		byKind[p.Kind()] = append(byKind[p.Kind()], p)
	}
	var total float64
	kinds := slices.Sorted(maps.Keys(byKind))
	for _, kind := range kinds {
		total += w.Shares[kind]
	}
	decks := [2]*deck{{}, {}}
	for half, d := range decks {
		for _, kind := range kinds {
			own := &pile{share: w.Shares[kind] / total}
			for i, p := range byKind[kind] {
				if i%2 == half || len(byKind[kind]) == 1 || len(prompts) < 2*w.Concurrency {
					own.prompts = append(own.prompts, p)
				}
			}
			d.kinds = append(d.kinds, own)
		}
	}
	return decks[0], decks[1]
}

// deal returns up to size prompts, all different. Where a kind has too few, it deals
// fewer rather than change the mix, but never fewer than least if it has so many.
func (d *deck) deal(size, least int) (prompts []bench.Prompt) {
	taken := map[*pile]int{}
	for len(prompts) < size {
		var due *pile
		for _, p := range d.kinds {
			usedUp := taken[p] == len(p.prompts)
			if (!usedUp || len(prompts) >= least) && (due == nil || d.owed(p) > d.owed(due)) {
				due = p
			}
		}
		if due == nil || taken[due] == len(due.prompts) {
			break
		}
		prompts = append(prompts, due.prompts[due.dealt%len(due.prompts)])
		taken[due]++
		due.dealt++
		d.dealt++
	}
	return prompts
}

// owed returns how many prompts a pile is behind its share, counting the next one.
func (d *deck) owed(p *pile) float64 { return p.share*(d.dealt+1) - float64(p.dealt) }
