package classify

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strings"
)

// A model file is the magic, the version (uint32), the scale (float32), both
// little-endian, and then Rows rows of NumLabels int8 weights.
const (
	magic = "draftgate-model\n"
	// version changes with the layout and with Features, because weights mean
	// nothing under other hashes.
	version    = 2
	headerSize = len(magic) + 8
	fileSize   = headerSize + Rows*NumLabels
)

// Model is a set of trained weights. The trainer uses it to judge a new file
// with the code that will serve it.
type Model struct {
	scale float32 // turns a sum of weights into a calibrated logit
	rows  string
}

// Load checks a model file and uses it in place.
func Load(file string) (*Model, error) {
	if len(file) < headerSize || !strings.HasPrefix(file, magic) {
		return nil, errors.New("not a classifier model")
	}
	header := []byte(file[len(magic):headerSize])
	if got := binary.LittleEndian.Uint32(header); got != version {
		return nil, fmt.Errorf("model format %d is not the supported format %d; train it again", got, version)
	}
	if len(file) != fileSize {
		return nil, fmt.Errorf("model has %d bytes, not %d", len(file), fileSize)
	}
	scale := math.Float32frombits(binary.LittleEndian.Uint32(header[4:]))
	return &Model{scale: scale, rows: file[headerSize:]}, nil
}

// Encode quantises weights into a model file. Logits are divided by temperature.
func Encode(rows *[Rows][NumLabels]float32, temperature float32) []byte {
	largest := float32(1) // keeps the step above zero for an untrained model
	for i := range rows {
		for _, weight := range rows[i] {
			largest = max(largest, weight, -weight)
		}
	}
	step := largest / math.MaxInt8
	file := append(make([]byte, 0, fileSize), magic...)
	file = binary.LittleEndian.AppendUint32(file, version)
	file = binary.LittleEndian.AppendUint32(file, math.Float32bits(step/temperature))
	for i := range rows {
		for _, weight := range rows[i] {
			file = append(file, byte(int8(math.Round(float64(weight/step)))))
		}
	}
	return file
}

// Probabilities returns the chance of each label for a text.
func (m *Model) Probabilities(text []byte) [NumLabels]float32 {
	return m.probabilities(text, headAndTail)
}

func (m *Model) probabilities(text []byte, reach reach) [NumLabels]float32 {
	// Adding up rows is most of the work, so it is done in fixed point, with two
	// labels in each 64-bit sum. Flipping the sign bits makes the weights unsigned
	// by adding 128 to each, and Softmax ignores what all labels share.
	const (
		unit  = 1 << 14 // a text's values total under 100, so no half overflows
		pair  = 0x000000ff_000000ff
		signs = 0x80808080_80808080
	)
	var buffer FeatureBuffer
	var s0, s1, s2, s3, s4, s5 uint64
	var rows [64]struct {
		first uint64
		rest  uint32
	}
	for list := features(&buffer, text, reach); len(list) > 0; {
		batch := list[:min(len(list), len(rows))]
		list = list[len(batch):]
		// Few rows are in the processor's cache. A loop that does nothing but fetch
		// them waits for many at once.
		for i, feature := range batch {
			row := []byte(m.rows[feature.Row*NumLabels:][:NumLabels]) // only read, so not copied
			rows[i].first, rows[i].rest = binary.LittleEndian.Uint64(row), binary.LittleEndian.Uint32(row[8:])
		}
		for i, feature := range batch {
			value := uint64(int32(feature.Value*unit + 0.5))
			low := rows[i].first ^ signs
			high := uint64(rows[i].rest&0xffff) | uint64(rows[i].rest>>16)<<32 ^ signs
			s0 += low & pair * value
			s1 += low >> 8 & pair * value
			s2 += low >> 16 & pair * value
			s3 += low >> 24 & pair * value
			s4 += high & pair * value
			s5 += high >> 8 & pair * value
		}
	}
	sums := [NumLabels]uint64{s0, s1, s2, s3, s0 >> 32, s1 >> 32, s2 >> 32, s3 >> 32, s4, s5, s4 >> 32, s5 >> 32}
	var logits [NumLabels]float32
	for label, sum := range sums {
		logits[label] = float32(int32(sum-s0)) * m.scale / unit
	}
	return Softmax(logits)
}

// Softmax turns logits into probabilities.
func Softmax(logits [NumLabels]float32) [NumLabels]float32 {
	top := logits[0]
	for _, logit := range logits {
		top = max(top, logit)
	}
	var sum float32
	for label, logit := range logits {
		// The floor keeps every label possible, so that any subset can be normalised.
		logits[label] = float32(math.Exp(float64(max(logit-top, -30))))
		sum += logits[label]
	}
	for label := range logits {
		logits[label] /= sum
	}
	return logits
}
