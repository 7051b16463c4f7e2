package estimate

// A Variant is a request's context length, sampling and thinking, each of which
// moves acceptance within a category. Replicas send it as a number.
type Variant uint8

func variantOf(size int, isGreedy, isThinking bool) (v Variant) {
	for bit, has := range [...]bool{isGreedy, isThinking, size >= longContext && size < veryLongContext, size >= veryLongContext} {
		if has {
			v |= 1 << bit
		}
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

// factor returns how a variant differs from the average, once it has had some replies.
func (v *variants) factor(which Variant) float64 {
	all := max(v.All.Or(1), tiny)
	return v.Each[which].Toward(all, Confirmations) / all
}

// refine learns how a reply's variant and traits make it differ from its category. Each
// learns from what the other leaves unexplained.
func (p *Pool) refine(r *Reply, drafts Tally) {
	stats := &p.categories[r.Category]
	if stats.steps.Weight >= Confirmations {
		ratio := clamp(drafts.StepsPerToken()/stats.expected.value, 1/outlier, outlier)
		offsets, byVariant := stats.mix.offsets(r.Traits), p.variants.factor(r.Variant)
		p.variants.add(r.Variant, ratio/p.traits.factor(offsets), drafts.Weight)
		p.traits.add(offsets, ratio/max(byVariant, tiny), drafts.Weight)
	}
	stats.mix.add(r.Traits, drafts.Weight)
}
