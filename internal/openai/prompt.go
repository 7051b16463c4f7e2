package openai

import "github.com/cespare/xxhash/v2"

// A prompt gathers the field of a request that grows as a conversation does:
// its messages, input or prompt.
type prompt struct {
	whole  span
	shared span // the leading system messages
	// dialogue is whole without the system messages at its end. Some agents move a
	// reminder there on each turn, so the next turn may not have it in that place.
	dialogue  span
	batch     int // how many prompts, if it is a batch
	batchSize int // of them all, as in span.size
	media     bool
	needs     Needs // of its media

	cuts   [MaxPrefixes - 1]span // a ring of the latest
	nCuts  int
	turns  [maxTurns]passage // a ring too
	nTurns int
	system passage

	messages int  // read so far
	last     role // of the last of them
	parts    []Part

	// resultPart is set if the message being read has a tool's result as a part, which is
	// how the Messages API sends one.
	resultPart bool
	afterTool  bool // see Request.AfterTool
}

// cut notes that an earlier request may have ended here.
func (p *prompt) cut(at span) {
	p.cuts[p.nCuts%len(p.cuts)] = at
	p.nCuts++
}

func (p *prompt) addTurn(turn *passage) {
	if turn.n > 0 {
		p.turns[p.nTurns%len(p.turns)] = *turn
		p.nTurns++
	}
}

// plain reads the prompt of a completion or the input of an embedding: a text,
// an array of tokens, or a batch of either.
func (p *prompt) plain(c *cursor) {
	var turn passage
	switch c.peek() {
	case '"':
		t := c.text()
		turn.add(t.raw)
		p.cutText(t)
	case '[':
		p.array(c, &turn)
	default:
		p.whole = c.data()
	}
	p.addTurn(&turn)
}

// firstCut is the shortest start of a plain prompt worth finding again.
const firstCut = 256

// nextCut returns the size at which the cut after the one at size falls. There
// are four to each doubling, at the same sizes in every prompt, so a prompt
// shares the cuts of any that it extends.
func nextCut(size int) int {
	step := firstCut / 4
	for step*8 <= size {
		step *= 2
	}
	return size + step
}

func (p *prompt) cutText(t text) {
	var hash uint64
	done := 0
	size, sure := t.sizes()
	for at := firstCut; at < len(t.raw); done, at = at, nextCut(at) {
		hash = mix(hash, xxhash.Sum64(t.raw[done:at]))
		p.cut(span{hash: hash, size: int(int64(size) * int64(at) / int64(len(t.raw)))})
	}
	p.whole = span{mix(hash, xxhash.Sum64(t.raw[done:])), size, sure}
}

// array reads a batch, or one prompt in tokens. llama-server lets the latter
// hold strings too, so it is a number that tells them apart.
func (p *prompt) array(c *cursor, turn *passage) {
	var all, longest span
	var elements int
	tokens, at := false, firstCut
	for more := c.enter(']'); more; more = c.next(']') {
		if tokens && all.size >= at {
			p.cut(all)
			at = nextCut(at)
		}
		tokens = tokens || isDigit(c.peek())
		element := piece(c, turn)
		all = all.then(element)
		longest.size, longest.sure = max(longest.size, element.size), max(longest.sure, element.sure)
		elements++
	}
	p.whole = all
	if !tokens {
		p.whole.size, p.whole.sure = longest.size, longest.sure
		p.batch, p.batchSize = elements, all.size
	}
}

// piece reads a text, a token, or an array of them.
func piece(c *cursor, turn *passage) (s span) {
	switch first := c.peek(); {
	case first == '"':
		t := c.text()
		turn.add(t.raw)
		return t.span()
	case isDigit(first):
		return span{xxhash.Sum64(c.atom()), bytesPerToken, maxBytesPerToken}
	case first == '[':
		for more := c.enter(']'); more; more = c.next(']') {
			s = s.then(piece(c, turn))
		}
		return s
	default:
		return c.data()
	}
}
