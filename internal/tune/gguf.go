package tune

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
)

// A header holds what a GGUF file's metadata says of how it can be run.
type header struct {
	hasMTP  bool
	context int // what it was trained for; zero if unknown
}

// The types of GGUF values that are not plain numbers, and the sizes of the rest.
const ggufString, ggufArray = 8, 9

var ggufSizes = map[uint64]int{0: 1, 1: 1, 2: 2, 3: 2, 4: 4, 5: 4, 6: 4, 7: 1, 10: 8, 11: 8, 12: 8}

// maxGGUFKey is the format's own limit.
const maxGGUFKey = 1<<16 - 1

var errDamaged = errors.New("its metadata is damaged")

// readHeader reads a model's metadata, and none of its weights.
func readHeader(path string) (h header, err error) {
	file, err := os.Open(path)
	if err != nil {
		return h, err
	}
	defer file.Close()
	r := &ggufReader{in: bufio.NewReaderSize(file, 1<<16)}
	if string(r.bytes(4)) != "GGUF" {
		return h, fmt.Errorf("%s: not a GGUF file; if it is a Git LFS pointer or a web page, download the model again", path)
	}
	if version := r.number(4); r.err == nil && version != 2 && version != 3 {
		return h, fmt.Errorf("%s: GGUF version %d is not supported; write a catalogue for it, and tune that", path, version)
	}
	r.number(8) // the count of tensors
	for n := r.number(8); n > 0 && r.err == nil; n-- {
		key := string(r.bytes(r.number(8)))
		value := r.value(r.number(4), 0)
		switch _, name, _ := strings.Cut(key, "."); name { // after the architecture
		case "nextn_predict_layers":
			h.hasMTP = value > 0
		case "context_length":
			h.context = int(min(value, 1<<30))
		}
	}
	if r.err != nil {
		return h, fmt.Errorf("%s: not a whole GGUF file (%w); download it again", path, r.err)
	}
	return h, nil
}

// A ggufReader keeps its first error, and returns zeros from then on.
type ggufReader struct {
	in  *bufio.Reader
	err error
}

func (r *ggufReader) bytes(n uint64) []byte {
	if r.err == nil && n > maxGGUFKey {
		r.err = errDamaged
	}
	if r.err != nil {
		return nil
	}
	data := make([]byte, n)
	_, r.err = io.ReadFull(r.in, data)
	return data
}

func (r *ggufReader) number(size int) uint64 {
	var padded [8]byte
	copy(padded[:], r.bytes(uint64(size)))
	return binary.LittleEndian.Uint64(padded[:])
}

// value returns a number's bits, and skips anything else.
func (r *ggufReader) value(kind uint64, nesting int) uint64 {
	switch size, isNumber := ggufSizes[kind]; {
	case r.err != nil:
	case isNumber:
		return r.number(size)
	case kind == ggufString:
		if n := r.number(8); r.err == nil {
			_, r.err = r.in.Discard(int(min(n, 1<<30)))
		}
	case kind == ggufArray && nesting < 8:
		element := r.number(4)
		for n := r.number(8); n > 0 && r.err == nil; n-- {
			r.value(element, nesting+1)
		}
	default:
		r.err = errDamaged
	}
	return 0
}
