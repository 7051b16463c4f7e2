// Package gguftest writes GGUF files for tests. They have metadata and the names
// of tensors, but no real weights.
package gguftest

import (
	"bytes"
	"encoding/binary"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// Keys are a model's metadata. A value is an int, a string or an []int. A key
// that begins with a dot is put after the name of the architecture.
type Keys map[string]any

// A File is the content of a GGUF file.
type File struct {
	Architecture string
	Keys         Keys
	Tensors      []string
}

// tensorBytes is the size of every tensor.
const tensorBytes = 32

// Chat returns a chat model of width 128 with a context of 4096 tokens.
func Chat() File {
	return File{"qwen35", Keys{".context_length": 4096, ".embedding_length": 128}, []string{"token_embd.weight", "blk.0.attn_q.weight"}}
}

// MTP returns a chat model with an MTP head inside.
func MTP() File { return Chat().With(Keys{".nextn_predict_layers": 1}, "blk.1.nextn.eh_proj.weight") }

// Head returns an MTP head for [Chat].
func Head() File {
	f := MTP()
	f.Tensors = slices.DeleteFunc(f.Tensors, func(name string) bool { return name == "blk.0.attn_q.weight" })
	return f
}

// Projector returns a vision projector for a model of that width.
func Projector(width int) File {
	return File{"clip", Keys{"clip.has_vision_encoder": 1, "clip.vision.projection_dim": width}, []string{"v.blk.0.attn_q.weight"}}
}

// Encoder returns a BERT model with a context of 512 tokens that states no pooling.
func Encoder() File {
	return File{"bert", Keys{".context_length": 512, ".attention.causal": 0}, []string{"blk.0.attn_q.weight"}}
}

// With returns a copy with more keys and tensors.
func (f File) With(keys Keys, tensors ...string) File {
	all := Keys{}
	maps.Copy(all, f.Keys)
	maps.Copy(all, keys)
	return File{f.Architecture, all, slices.Concat(f.Tensors, tensors)}
}

// Bytes returns the file in version 3 of the format.
func (f File) Bytes() []byte {
	const typeUint32, typeString, typeArray = uint32(4), uint32(8), uint32(9)
	out := bytes.NewBufferString("GGUF")
	put := func(fields ...any) {
		for _, field := range fields {
			if text, ok := field.(string); ok {
				field = append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...)
			}
			_ = binary.Write(out, binary.LittleEndian, field) // A buffer takes every write.
		}
	}
	put(uint32(3), uint64(len(f.Tensors)), uint64(len(f.Keys)+2))
	put("general.architecture", typeString, f.Architecture)
	put("tokenizer.ggml.tokens", typeArray, typeString, uint64(2), "a", "b")
	for _, key := range slices.Sorted(maps.Keys(f.Keys)) {
		if key[0] == '.' {
			put(f.Architecture + key)
		} else {
			put(key)
		}
		switch value := f.Keys[key].(type) {
		case int:
			put(typeUint32, uint32(value))
		case string:
			put(typeString, value)
		case []int:
			put(typeArray, typeUint32, uint64(len(value)))
			for _, element := range value {
				put(uint32(element))
			}
		}
	}
	for i, name := range f.Tensors {
		put(name, uint32(1), uint64(tensorBytes/4), uint32(0), uint64(i*tensorBytes))
	}
	put(make([]byte, len(f.Tensors)*tensorBytes))
	return out.Bytes()
}

// Write writes the file under dir, making any folders in its name, and returns its path.
func (f File) Write(t testing.TB, dir, name string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, f.Bytes(), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
