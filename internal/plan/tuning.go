package plan

// The model of a fleet's latency.
const (
	// queueing scales the wait of a queue with exponential service times. Replies
	// vary less than that, and the router takes short ones first.
	queueing = 0.5
	// maxLoad is the highest load that the model takes at its word. Nearer to full
	// load, a queue's formula turns small errors into large ones.
	maxLoad = 0.9
	// choiceGrowth is how fast a full fleet's choice of profiles grows with its slots.
	// In the simulator, 16 slots get about half of what sorting the requests could gain.
	choiceGrowth = 0.25
	// worthwhile is the least gain to advise. The model is no more exact than this.
	worthwhile = 0.015
	// guessSlots stands in for a backend that the router doesn't cap. Engines that
	// batch freely gain little throughput past it.
	guessSlots = 32
)

// When to switch.
const (
	// minReplies are the fewest that say anything of the traffic, or of a pool's speed.
	minReplies = 8
	// horizon is the dwells for which traffic is expected to stay as it is: two hours
	// by default. A switch must repay its cost in that time, and waits double up to it.
	horizon = 12
	// leeway is the least that a step or a prefill may turn out to be, as a share of what
	// was expected of it. Steps that were guessed from another depth have been this far off.
	leeway = 0.7
	// guessLoadTime is the share of a dwell that a load takes, until one is timed:
	// 30 seconds by default. Nobody sets a dwell near the time that a load takes.
	guessLoadTime = 0.05
	// conversationPause is the seconds within which most next turns come. Conversations
	// that have been silent for longer lose nothing when a switch empties the cache.
	conversationPause = 60
)
