package openai

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json/jsontext"
)

// conversationOf returns a chat request of about size bytes, in messages of at
// most 2 KB that each repeat line.
func conversationOf(size int, line string) []byte {
	content := strings.Repeat(line, min(size/3, 2000)/len(quote(line)))
	messages := []string{says("system", content), says("user", content)}
	for len(messages)*len(messages[1]) < size-len(messages[1]) {
		messages = append(messages, says([]string{"assistant", "user"}[len(messages)%2], content))
	}
	return []byte(`{"model":"agents-a1","stream":true,"max_tokens":512,"temperature":0.7,` + chat(messages...)[1:])
}

// BenchmarkScanRequest sets the whole scan beside the least that one built on
// jsontext would do, which is to read the tokens and hash the strings, and
// beside encoding/json's check alone.
func BenchmarkScanRequest(b *testing.B) {
	const (
		prose = "The quick brown fox jumps over the \"lazy\" dog, and then sleeps all day in the sun.\n"
		code  = "\tif err != nil {\n\t\treturn fmt.Errorf(\"open %s: %w\", name, err)\n\t}\n"
		tool  = `{"type":"function","function":{"name":"read_file","description":"Read a file from the workspace, and return its lines with their numbers.",` +
			`"parameters":{"type":"object","properties":{"path":{"type":"string","description":"Where the file is."}},"required":["path"]}}}`
	)
	for _, input := range []struct {
		name string
		body []byte
	}{
		{"1KB", conversationOf(1150, prose)},
		{"100KB", conversationOf(102_000, prose)},
		{"100KB-code", conversationOf(102_000, code)},
		{"100KB-Chinese", conversationOf(102_000, "今天天气很好，我们一起去公园散步，然后回家吃饭。\n")},
		{"100KB-tools", []byte(`{"tools":[` + strings.Repeat(tool+",", 100_000/len(tool)) + tool + `]}`)},
		{"10MB", conversationOf(10<<20, prose)},
	} {
		run := func(name string, read func() bool) {
			b.Run(input.name+"/"+name, func(b *testing.B) {
				b.SetBytes(int64(len(input.body)))
				b.ReportAllocs()
				for b.Loop() {
					if !read() {
						b.Fatal("refused")
					}
				}
			})
		}
		run("scan", func() bool {
			_, err := ScanRequest(Chat, input.body)
			return err == nil
		})
		var d jsontext.Decoder
		run("jsontext", func() bool {
			d.Reset(bytes.NewBuffer(input.body), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
			var err error
			for err == nil {
				if d.PeekKind() != '"' {
					_, err = d.ReadToken()
					continue
				}
				var v jsontext.Value
				v, err = d.ReadValue()
				xxhash.Sum64(v)
			}
			return errors.Is(err, io.EOF)
		})
		run("json.Valid", func() bool { return json.Valid(input.body) })
	}
}

func BenchmarkTokenEvent(b *testing.B) {
	event := []byte(strings.SplitAfter(readFile(b, "testdata/replies/chat_stream.http"), "\n\n")[2])
	s := NewReplyScanner(Chat, true, 1)
	b.SetBytes(int64(len(event)))
	b.ReportAllocs()
	for b.Loop() {
		_, _ = s.Write(event)
	}
	if s.Events() != b.N {
		b.Fatalf("%d events of %d", s.Events(), b.N)
	}
}

func BenchmarkReplyBody(b *testing.B) {
	_, text, _ := strings.Cut(readFile(b, "testdata/replies/chat.http"), "\r\n\r\n")
	body := []byte(text)
	b.ReportAllocs()
	for b.Loop() {
		s := NewReplyScanner(Chat, false, 1)
		if _, _ = s.Write(body); !s.Reply().Finished {
			b.Fatal("unfinished")
		}
	}
}
