package estimate

// ScaleStep guesses the step time at one draft depth from that at another.
func ScaleStep(step float64, from, to int) float64 {
	// Deep drafts are mostly of the kinds whose further tokens cost next to nothing.
	cost := func(depth int) float64 { return 1 + guessDraftCost*float64(min(depth, GuessDepth+1)) }
	return step * cost(to) / cost(from)
}
