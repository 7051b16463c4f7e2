package search

// How the budget is spent.
const (
	// confirmingShare of the budget is kept for the confirmation. It gets more, up to
	// mostConfirmingShare, where that is needed for wantedRounds.
	confirmingShare     = 0.35
	mostConfirmingShare = 0.55
	wantedRounds        = 4
	// plannedVisits is how many visits a budget should pay for. Fewer and longer ones would
	// leave settings untried, and give the confirmation too few rounds.
	plannedVisits = 36
	// A block needs smallestBlock prompts to resemble the workload. Past largestBlock, the
	// noise between processes outweighs that between prompts.
	smallestBlock, largestBlock = 4, 12
	// shortestReply still leaves room for an n-gram draft, which starts only once a reply has
	// repeated 24 tokens.
	shortestReply = 80
	// slack is how much longer than expected a last round may take, and still fit.
	slack = 1.15
	// survivors are the best candidates of a round, which go on to the next.
	survivors = 3
)

// What counts as a difference.
const (
	// A visit ends early if it would be tooSlow beside the round's fastest even if it were
	// catchUp times as fast as that on the remaining prompts.
	tooSlow, catchUp = 1.2, 1.2
	// settingWorth is the speedup that a setting must show to be preferred to its usual value.
	settingWorth = 1.025
	// leastGain must be under the whole interval of a gain that is claimed.
	leastGain = 1.02
	// fewestRounds are needed to measure the noise between rounds.
	fewestRounds = 3
	// usualRoundNoise stands in for that noise until then, as the half-width of one round's
	// interval. Two processes with the same settings have differed by 24% on a busy machine.
	usualRoundNoise = 0.22
)
