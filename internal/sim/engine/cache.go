package engine

import "slices"

// cachedConversations is how many conversations a backend remembers.
const cachedConversations = 32

// A Span is a part of a prompt, such as a message. Spans with one key hold the
// same text as far as the shorter one goes. So a whole conversation can be a
// single span that grows, after another for a system prompt that many share.
type Span struct {
	Key    uint64
	Tokens int
}

// A cache holds the latest conversations, the oldest first.
type cache struct {
	entries []cacheEntry
}

type cacheEntry struct {
	spans  []Span
	prompt int // tokens before the reply
}

// lookup returns how many of a prompt's leading tokens are cached.
func (c *cache) lookup(prompt []Span) int {
	longest := 0
	for _, e := range c.entries {
		longest = max(longest, sharedTokens(e.spans, prompt))
	}
	return longest
}

// store makes a conversation the latest, in place of its earlier turn. The
// reply is empty while it is being written; with a zero key it extends the
// prompt's last span.
func (c *cache) store(prompt []Span, reply Span) {
	i := slices.IndexFunc(c.entries, func(e cacheEntry) bool { return sharedTokens(e.spans, prompt) >= e.prompt })
	if i < 0 && len(c.entries) == cachedConversations {
		i = 0
	}
	var spans []Span
	if i >= 0 {
		spans = c.entries[i].spans[:0]
		c.entries = slices.Delete(c.entries, i, i+1)
	}
	spans = append(spans, prompt...)
	if reply.Key == 0 {
		spans[len(spans)-1].Tokens += reply.Tokens
	} else {
		spans = append(spans, reply)
	}
	c.entries = append(c.entries, cacheEntry{spans: spans, prompt: countTokens(prompt)})
}

func sharedTokens(a, b []Span) int {
	tokens := 0
	for i := range min(len(a), len(b)) {
		if a[i].Key != b[i].Key {
			break
		}
		tokens += min(a[i].Tokens, b[i].Tokens)
		if a[i].Tokens != b[i].Tokens {
			break
		}
	}
	return tokens
}

func countTokens(spans []Span) int {
	tokens := 0
	for _, s := range spans {
		tokens += s.Tokens
	}
	return tokens
}
