package estimate

// A Variant is a request's context length, sampling and thinking, each of which
// moves acceptance within a category. Replicas send it as a number.
type Variant uint8

const (
	greedy Variant = 1 << iota
	thinking
	long
	veryLong
)

func variantOf(size int, isGreedy, isThinking bool) Variant {
	var v Variant
	switch {
	case size >= veryLongContext:
		v = veryLong
	case size >= longContext:
		v = long
	}
	if isGreedy {
		v |= greedy
	}
	if isThinking {
		v |= thinking
	}
	return v
}

// variants holds each variant's steps per token, over what its category predicted.
// They all fade together, so that their average is the error of the category's own
// figure, which is no variant's doing.
type variants struct {
	Each [NumVariants]Average `json:"each"`
	All  Average              `json:"all"`
}

func (v *variants) add(which Variant, ratio, weight float64) {
	keep := fade(weight, LongWindow)
	for i := range v.Each {
		v.Each[i].Sum *= keep
		v.Each[i].Weight *= keep
	}
	v.Each[which].Add(ratio, weight, largestFigure)
	v.All.Add(ratio, weight, LongWindow)
}

// factor returns how a variant differs from the average. With few replies it stays
// close to the prior.
func (v *variants) factor(which Variant, prior float64) float64 {
	all := v.All.Or(1)
	return v.Each[which].Toward(prior*all, ShortWindow/2) / all
}

// refine learns how a reply's variant differs from its category.
func (p *Pool) refine(r *Reply, drafts Tally) {
	stats := &p.categories[r.Category]
	if stats.steps.Weight < Confirmations {
		return
	}
	ratio := clamp(drafts.StepsPerToken()/stats.expected.value, 1.0/2, 2)
	stats.variants.add(r.Variant, ratio, drafts.Weight)
	p.variants.add(r.Variant, ratio, drafts.Weight)
}
