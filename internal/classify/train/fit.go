package main

import (
	"math"

	"github.com/draftgate/draftgate/internal/classify"
)

const (
	learningRate = 0.7
	dropout      = 0.5 // the share of features hidden in each draw
	// writtenBoost favours the written prompts, whose phrasing varies far more
	// from row to row than a data set's does.
	writtenBoost = 3
	// initialSquares damps the first steps of a rare feature.
	initialSquares = 0.02
)

type weights = [classify.Rows][classify.NumLabels]float32

// A sampler draws each label equally often. Within a label, a source counts by
// the square root of its size, so that no large one sets the style.
type sampler struct {
	writer *writer
	labels [][][]example // by label, each source's examples, repeated by its share
}

func newSampler(examples []example, w *writer) *sampler {
	s := &sampler{writer: w}
	for label := range classify.NumLabels {
		var order []string
		bySource := map[string][]example{}
		for _, e := range examples {
			if e.fills != "" || e.label != label {
				continue
			}
			if bySource[e.source] == nil {
				order = append(order, e.source)
			}
			bySource[e.source] = append(bySource[e.source], e)
		}
		var tickets [][]example
		for _, name := range order {
			source := bySource[name]
			share := math.Sqrt(float64(len(source)))
			if source[0].template && source[0].language == "en" {
				share *= writtenBoost
			}
			for range int(math.Ceil(share)) {
				tickets = append(tickets, source)
			}
		}
		if len(tickets) > 0 {
			s.labels = append(s.labels, tickets)
		}
	}
	return s
}

func (s *sampler) draw() (text string, label int) {
	random := s.writer.random
	e := pick(random, pick(random, pick(random, s.labels)))
	return s.writer.roughen(s.writer.write(e), e), e.label
}

// fit trains a softmax regression with AdaGrad.
func fit(s *sampler, draws int) *weights {
	w, squares := new(weights), new([classify.Rows]float32)
	random := newRandom(2)
	var buffer classify.FeatureBuffer
	for step := range draws {
		text, label := s.draw()
		features := classify.Features(&buffer, []byte(text))
		kept := features[:0]
		for _, feature := range features {
			if random.Float32() >= dropout {
				feature.Value /= 1 - dropout
				kept = append(kept, feature)
			}
		}
		gradient := classify.Softmax(logits(w, kept))
		gradient[label]--
		var size float32
		for _, g := range gradient {
			size += g * g
		}
		if size < 1e-5 {
			continue
		}
		rate := learningRate * (1 - float32(step)/float32(draws))
		for _, feature := range kept {
			squares[feature.Row] += size * feature.Value * feature.Value
			scale := rate * feature.Value / float32(math.Sqrt(float64(initialSquares+squares[feature.Row])))
			row := &w[feature.Row]
			for i, g := range gradient {
				row[i] -= scale * g
			}
		}
	}
	return w
}

func logits(w *weights, features []classify.Feature) (sums [classify.NumLabels]float32) {
	for _, feature := range features {
		for label, weight := range &w[feature.Row] {
			sums[label] += feature.Value * weight
		}
	}
	return sums
}

// calibrate finds the temperature with the least log loss. It uses only the
// written English prompts and those of real users. The other sources' unseen rows
// are so like their seen ones that they would make the model too sure of itself.
func calibrate(w *weights, cases []example) float32 {
	const steps = 50
	temperature := func(step int) float32 { return 0.3 + 0.05*float32(step) }
	var losses [steps]float64
	var buffer classify.FeatureBuffer
	for _, c := range cases {
		if written := c.template && c.language == "en"; !written && c.source != "arena-hard-v2" {
			continue
		}
		raw := logits(w, classify.Features(&buffer, []byte(c.text)))
		for step := range losses {
			scaled := raw
			for label := range scaled {
				scaled[label] /= temperature(step)
			}
			losses[step] -= math.Log(float64(classify.Softmax(scaled)[c.label]))
		}
	}
	best := 0
	for step, loss := range losses {
		if loss < losses[best] {
			best = step
		}
	}
	return temperature(best)
}
