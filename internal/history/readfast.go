package history

import (
	"bytes"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// A fastDecoder reads a record just as we write it: with its fields in their order, and with
// no spaces or escapes. That is several times as fast as the JSON library, which gets every
// line that this one declines.
type fastDecoder struct {
	record Record
	fields []fastField
	names  map[string]string // so that a name isn't allocated for each record
}

type fastField struct {
	start  string      // the quoted name, and a colon
	target any         // points into the decoder's record
	fields []fastField // if it is an object
}

func newFastDecoder() *fastDecoder {
	d := &fastDecoder{names: map[string]string{}}
	d.fields = fastFields(reflect.ValueOf(&d.record).Elem())
	return d
}

func fastFields(object reflect.Value) (fields []fastField) {
	for field, value := range object.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if !field.IsExported() || name == "-" {
			continue
		}
		f := fastField{start: `"` + name + `":`, target: value.Addr().Interface()}
		if value.Kind() == reflect.Struct {
			f.fields = fastFields(value)
		}
		fields = append(fields, f)
	}
	return fields
}

// decode leaves r alone if it declines the line.
func (d *fastDecoder) decode(line []byte, r *Record) bool {
	d.record = Record{}
	rest, ok := d.object(line, d.fields)
	if ok = ok && len(rest) == 0; ok {
		*r = d.record
	}
	return ok
}

func (d *fastDecoder) object(text []byte, fields []fastField) (rest []byte, ok bool) {
	separator := byte('{')
	for i := range fields {
		f := &fields[i]
		if end := 1 + len(f.start); len(text) > end && text[0] == separator && string(text[1:end]) == f.start {
			if text, ok = d.value(text[end:], f); !ok {
				return nil, false
			}
			separator = ','
		}
	}
	if !ok || len(text) == 0 || text[0] != '}' {
		return nil, false
	}
	return text[1:], true
}

func (d *fastDecoder) value(text []byte, f *fastField) (rest []byte, ok bool) {
	var token []byte
	var err error
	switch target := f.target.(type) {
	case *string:
		if token, rest, ok = cutQuoted(text); ok {
			*target, ok = d.name(token)
		}
	case *time.Time:
		token, rest, ok = cutQuoted(text)
		err = target.UnmarshalText(token)
	case *bool:
		if rest, *target = bytes.CutPrefix(text, []byte("true")); !*target {
			return bytes.CutPrefix(text, []byte("false"))
		}
		ok = true
	case *int:
		token, rest, ok = cutNumber(text)
		*target, err = strconv.Atoi(string(token))
	case *int64:
		token, rest, ok = cutNumber(text)
		*target, err = strconv.ParseInt(string(token), 10, 64)
	case *uint64:
		token, rest, ok = cutNumber(text)
		*target, err = strconv.ParseUint(string(token), 10, 64)
	case *float64:
		token, rest, ok = cutNumber(text)
		*target, err = strconv.ParseFloat(string(token), 64)
	default:
		return d.object(text, f.fields)
	}
	return rest, ok && err == nil
}

// name declines what JSON would have to unescape, or forbids.
func (d *fastDecoder) name(text []byte) (name string, ok bool) {
	const maxNames = 1024
	if name, ok = d.names[string(text)]; ok {
		return name, true
	}
	if len(text) > maxName || !utf8.Valid(text) || bytes.ContainsFunc(text, func(r rune) bool { return r < ' ' || r == '\\' }) {
		return "", false
	}
	if len(d.names) == maxNames {
		clear(d.names)
	}
	name = string(text)
	d.names[name] = name
	return name, true
}

func cutQuoted(text []byte) (inside, rest []byte, ok bool) {
	end := 1 + bytes.IndexByte(text[1:], '"')
	if text[0] != '"' || end == 0 {
		return nil, nil, false
	}
	return text[1:end], text[end+1:], true
}

// cutNumber takes a JSON number that has no exponent.
func cutNumber(text []byte) (number, rest []byte, ok bool) {
	start := 0
	if text[0] == '-' {
		start++
	}
	end := endOfDigits(text, start)
	ok = end == start+1 || end > start && text[start] != '0'
	if end < len(text) && text[end] == '.' {
		point := end
		end = endOfDigits(text, point+1)
		ok = ok && end > point+1
	}
	return text[:end], text[end:], ok
}

func endOfDigits(text []byte, i int) int {
	for i < len(text) && '0' <= text[i] && text[i] <= '9' {
		i++
	}
	return i
}
