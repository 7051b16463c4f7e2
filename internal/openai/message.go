package openai

import (
	"bytes"

	"github.com/cespare/xxhash/v2"
)

// A role is who a message is from, as far as routing cares.
type role uint8

const (
	roleSystem role = iota
	roleUser
	roleAssistant
	roleTool
)

var roleNames = [...]string{roleSystem: "system", roleUser: "user", roleAssistant: "assistant", roleTool: "tool"}

// conversation reads the messages of a chat, or the input of a response.
func (p *prompt) conversation(c *cursor) {
	switch c.peek() {
	case '[':
		for more := c.enter(']'); more; more = c.next(']') {
			p.message(c)
			p.messages++
		}
	case '"':
		// Short for one user message, which is how the next request will put it.
		var turn passage
		p.add(c, roleUser, span{}.with([]byte("content"), p.content(c, &turn)), &turn)
	default:
		p.whole = c.data()
	}
}

func (p *prompt) message(c *cursor) {
	c.detail, p.resultPart = 0, false
	if c.peek() != '{' {
		p.whole = p.whole.then(c.data())
		return
	}
	var (
		s          span
		turn       passage
		from, kind value
	)
	for more := c.enter('}'); more; more = c.next('}') {
		switch key := c.key(); string(key) {
		case "role":
			from = c.skip()
		case "type":
			kind = c.skip()
		case "content", "output":
			s = s.with(key, p.content(c, &turn))
		case "id", "status":
			c.skip() // bookkeeping that the model never sees
		default:
			s = s.with(key, c.member(key))
		}
	}
	p.add(c, roleOf(from, kind), s, &turn)
}

// roleOf also places the items of the Responses API that have only a type.
func roleOf(from, kind value) role {
	switch string(from) {
	case `"user"`:
		return roleUser
	case `"assistant"`:
		return roleAssistant
	case `"system"`, `"developer"`:
		return roleSystem
	case "":
		if !bytes.HasSuffix(kind, []byte(`_output"`)) {
			return roleAssistant // a call, or reasoning
		}
	}
	return roleTool
}

// add takes in the message that c has just read.
func (p *prompt) add(c *cursor, from role, s span, turn *passage) {
	s.hash = mix(s.hash, uint64(from))
	s.size += messageTokens * bytesPerToken
	if len(p.parts) < maxParts {
		p.parts = append(p.parts, c.partOf(s, p.messages, roleNames[from]))
	}
	begun := p.dialogue.size > 0
	switch from {
	case roleUser:
		p.addTurn(turn)
	case roleAssistant:
		s.sure = 0 // templates drop the reasoning in earlier answers
		if begun && p.last != roleAssistant {
			p.cut(p.dialogue)
		}
	}
	p.whole, p.last = p.whole.then(s), from
	switch {
	case from != roleSystem:
		p.dialogue, p.afterTool = p.whole, from == roleTool || p.resultPart
	case !begun:
		p.shared = p.whole
		for _, raw := range turn.parts[:turn.n] {
			p.system.add(raw)
		}
	}
}

// content reads a string or a list of parts, and adds their text to turn. A
// string hashes as a lone text part does, since clients turn one into the
// other to hang a cache marker on it.
func (p *prompt) content(c *cursor, turn *passage) (s span) {
	if c.peek() != '[' {
		return s.thenPart(p.part(c, turn))
	}
	for more := c.enter(']'); more; more = c.next(']') {
		s = s.thenPart(p.part(c, turn))
	}
	return s
}

// thenPart is then, except that an empty part changes nothing: clients write
// no content as null, "" or [].
func (s span) thenPart(part span) span {
	if part.hash == 0 {
		return s
	}
	return s.then(part)
}

func (p *prompt) part(c *cursor, turn *passage) span {
	if c.peek() != '{' {
		return words(c, turn)
	}
	var body, rest span
	media := false
	for more := c.enter('}'); more; more = c.next('}') {
		switch key := c.key(); string(key) {
		case "text":
			body = words(c, turn)
		case "type":
			if kind := c.skip(); kind.isString() {
				media = media || isMedia(kind[1:len(kind)-1])
				p.needs |= mediaNeeds(kind[1 : len(kind)-1])
				p.resultPart = p.resultPart || string(kind) == `"tool_result"`
			}
		case "content":
			// A tool's result, which isn't the user speaking.
			var unread passage
			rest = rest.with(key, p.content(c, &unread))
		default:
			member := c.member(key)
			media = media || member.hash != 0 && isMedia(key)
			rest = rest.with(key, member)
		}
	}
	if media {
		p.media = true
		rest.size, rest.sure = mediaTokens*bytesPerToken, 0
	}
	return span{body.hash + rest.hash, body.size + rest.size, body.sure + rest.sure}
}

// words reads what should be a string of the prompt.
func words(c *cursor, turn *passage) span {
	if c.peek() != '"' {
		return c.data()
	}
	sent := c.text()
	t := sent.withoutBillingHeader()
	if header := sent.raw[:len(sent.raw)-len(t.raw)]; len(header) > 0 {
		c.detail = mix(c.detail, xxhash.Sum64(header))
	}
	if len(t.raw) == 0 {
		return span{}
	}
	if !isReminder(t.raw) {
		turn.add(t.raw)
	}
	return t.span()
}

// isMedia reports whether a part's type, or one of its keys, marks it as
// something other than text.
func isMedia(name []byte) bool {
	switch string(name) {
	case "image_url", "input_image", "image", "image_embeds", "computer_screenshot",
		"input_audio", "audio_url", "input_video", "video_url",
		"file", "input_file", "document":
		return true
	}
	return false
}
