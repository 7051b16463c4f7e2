package classify

import (
	"bytes"
	"math"
	"math/bits"
	"unicode/utf8"
)

const (
	rowBits = 17
	// Rows is the number of buckets that features are hashed into.
	Rows = 1 << rowBits

	edgeSize = 192 // the most bytes in the opening, and in the closing
	headSize = 192 // bytes of the body read after the opening
	tailSize = 64  // and before the closing
	maxBlank = 256 // white space skipped at each end

	maxZoneFeatures = 208
)

// Feature is one row of the model and how strongly a text calls on it.
type Feature struct {
	Row   uint32
	Value float32
}

// FeatureBuffer has room for the features of any text.
type FeatureBuffer [4*maxZoneFeatures + 2 + shapeFeatures]Feature

// A zone is a part of a prompt. People put the instruction before or after the
// material, so the edges are read closely and the body only skimmed.
type zone struct {
	salt   uint32  // lets a word mean something else here than elsewhere
	weight float32 // the length of the zone's feature vector
	close  bool    // whether the salt and the parts of words count too
}

var (
	whole   = zone{salt: 1, weight: 1, close: true}
	opening = zone{salt: 2, weight: 1, close: true}
	closing = zone{salt: 3, weight: 0.8, close: true}
	body    = zone{weight: 0.45}
)

// Salts that keep the kinds of feature apart.
const (
	saltBias = iota + 16
	saltSize
	saltStart
	saltPart
	saltStem
	saltNumbers
	saltMarks
	saltShape
)

// Features lists a text's features, using buffer for storage.
func Features(buffer *FeatureBuffer, text []byte) []Feature {
	return features(buffer, text, headAndTail)
}

// A reach is how much of a long text is read.
type reach int

const (
	headAndTail reach = iota // the opening, the closing and a little of the body
	edgesOnly                // only where an instruction would be
)

func features(buffer *FeatureBuffer, text []byte, reach reach) []Feature {
	text = trim(text)
	size := uint32(min(bits.Len(uint(len(text))), 9))
	list := buffer[:0]
	list = append(list, Feature{row(mix(saltBias, 0)), 0.2}, Feature{row(mix(saltSize, size)), 0.2})

	var seen shape
	start := openingEnd(text)
	if start == len(text) {
		return seen.features(whole.read(list, &seen, text))
	}
	list = opening.read(list, &seen, text[:start])
	rest := text[start:]
	end := closingStart(rest)
	list = closing.read(list, &seen, rest[end:])
	if reach == edgesOnly {
		return seen.features(list)
	}
	rest = rest[:end]
	head := runeStart(rest, headSize)
	list = body.read(list, &seen, rest[:head])
	list = body.read(list, &seen, rest[max(head, runeStart(rest, len(rest)-tailSize)):])
	return seen.features(list)
}

// trim drops white space from the ends, but only so much, to bound the work.
func trim(text []byte) []byte {
	head := text[:min(len(text), maxBlank)]
	text = text[len(head)-len(bytes.TrimLeft(head, " \t\r\n")):]
	from := max(len(text)-maxBlank, 0)
	return text[:from+len(bytes.TrimRight(text[from:], " \t\r\n"))]
}

// openingEnd finds where the first line or lead-in ("Translate this:") ends.
func openingEnd(text []byte) int {
	edge := text[:runeStart(text, edgeSize)]
	for _, mark := range [...]string{"\n", ": ", "："} {
		if i := bytes.Index(edge, []byte(mark)); i >= 0 {
			edge = edge[:i+len(mark)]
		}
	}
	return len(edge)
}

// closingStart finds where the last line, or else the last sentence, starts.
func closingStart(text []byte) int {
	const shortest = 6 // so that a closing fence or quote doesn't stand alone
	from := runeStart(text, len(text)-edgeSize)
	edge := text[from:max(from, len(text)-shortest)]
	for _, mark := range [...]string{"\n", ". ", "。"} {
		if i := bytes.LastIndex(edge, []byte(mark)); i >= 0 {
			return from + i + len(mark)
		}
	}
	return from
}

// runeStart clamps i to the text and moves it back to the start of a character.
func runeStart(text []byte, i int) int {
	if i >= len(text) {
		return len(text)
	}
	for range utf8.UTFMax - 1 {
		if i > 0 && !utf8.RuneStart(text[i]) {
			i--
		}
	}
	return max(i, 0)
}

// read appends the features of the text in a zone, and adds to its shape.
func (z zone) read(list []Feature, seen *shape, text []byte) []Feature {
	const (
		part = 0.4 // a word has many parts, which shouldn't drown it
		stem = 0.8
		// perToken is the most features that one token can add.
		perToken = 4 + maxWord
	)
	first := len(list)
	var token token
	var initial rune
	var previous, before uint32 = saltStart, 0
	for len(list)-first <= maxZoneFeatures-perToken {
		if text = token.scan(text); token.size == 0 {
			break
		}
		seen.count(token.runes[0], initial)
		initial = token.runes[0]
		pair := mix(previous, token.hash)
		list = append(list, Feature{row(token.hash), 1}, Feature{row(pair), 1})
		if z.close {
			list = append(list, Feature{row(mix(z.salt, token.hash)), 0.7})
		}
		switch {
		case !z.close:
		case token.unspaced:
			list = append(list, Feature{row(mix(before, pair)), 0.7})
		case token.size >= 4:
			// Parts of words carry over inflections, typing slips and cognates.
			window := uint64(' ')
			for i, r := range token.runes[:token.size] {
				window = window<<16 | uint64(uint16(r))
				if i < 2 {
					continue
				}
				hash := mix(mix(saltPart, uint32(window>>32)), uint32(window))
				list = append(list, Feature{row(hash), part})
				if i == 3 {
					list = append(list, Feature{row(mix(saltStem, hash)), stem})
				}
			}
		}
		before, previous = previous, token.hash
	}

	// The constant keeps a zone of a word or two from shouting.
	squares := float32(4)
	for _, feature := range list[first:] {
		squares += feature.Value * feature.Value
	}
	scale := z.weight / float32(math.Sqrt(float64(squares)))
	for i := first; i < len(list); i++ {
		list[i].Value *= scale
	}
	return list
}

// mix hashes a value into a running hash. The order matters.
func mix(hash, value uint32) uint32 {
	hash = (bits.RotateLeft32(hash*0x9e3779b1, 13) ^ value) * 0x85ebca6b
	return hash ^ hash>>15
}

func row(hash uint32) uint32 { return hash * 0x9e3779b1 >> (32 - rowBits) }
