package openai

import (
	"bytes"
	"slices"
)

// A jsonObject is an object's text and the places of its members, so that one can
// be changed while all other bytes stay. Changes return a copy.
type jsonObject struct {
	text    []byte
	members []placed
}

// A placed member is text[start:end], and its value is text[value:end].
type placed struct {
	name              []byte
	start, value, end int
}

func parseObject(text []byte) (jsonObject, bool) {
	o, c := jsonObject{text: text}, cursor{b: text}
	if c.peek() != '{' {
		return o, false
	}
	for more := c.enter('}'); more; more = c.next('}') {
		c.peek()
		m := placed{start: c.i}
		m.name = c.key()
		v := c.skip()
		m.value, m.end = c.i-len(v), c.i
		o.members = append(o.members, m)
	}
	c.peek()
	return o, c.err == nil && c.i == len(text)
}

// find returns the last member of that name, as backends take it, or -1.
func (o jsonObject) find(name string) int {
	for i, m := range slices.Backward(o.members) {
		if string(m.name) == name {
			return i
		}
	}
	return -1
}

func (o jsonObject) get(name string) value {
	if i := o.find(name); i >= 0 {
		return o.text[o.members[i].value:o.members[i].end]
	}
	return nil
}

func (o jsonObject) with(name string, v value) jsonObject {
	if i := o.find(name); i >= 0 {
		return o.splice(o.members[i].value, o.members[i].end, v)
	}
	member, comma := slices.Concat(quote(name), []byte(":"), v), []byte(",")
	if len(o.members) == 0 {
		comma = nil
	}
	at := bytes.LastIndexByte(o.text, '}')
	o = o.splice(at, at, append(comma, member...))
	end := at + len(comma) + len(member)
	o.members = append(o.members, placed{[]byte(name), end - len(member), end - len(v), end})
	return o
}

func (o jsonObject) without(name string) jsonObject {
	switch i := o.find(name); {
	case i < 0:
		return o
	case i > 0:
		return o.splice(o.members[i-1].end, o.members[i].end, nil)
	case len(o.members) > 1:
		return o.splice(o.members[0].start, o.members[1].start, nil)
	default:
		return o.splice(o.members[0].start, o.members[0].end, nil)
	}
}

// splice replaces a value, or cuts out a member, or adds at the end. It moves the
// members rather than parse again, as the text may be a whole prompt.
func (o jsonObject) splice(from, to int, insert []byte) jsonObject {
	changed := jsonObject{text: bytes.Join([][]byte{o.text[:from], insert, o.text[to:]}, nil)}
	shift := len(insert) - (to - from)
	for _, m := range o.members {
		switch {
		case m.end <= from:
		case m.start >= to:
			m.start, m.value, m.end = m.start+shift, m.value+shift, m.end+shift
		case m.start < from:
			m.end += shift
		default:
			continue
		}
		changed.members = append(changed.members, m)
	}
	return changed
}
