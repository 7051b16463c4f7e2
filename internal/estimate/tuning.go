package estimate

import "time"

// How estimates move.
const (
	// noise is how far one reply is taken to lie from its estimate, until replies
	// have shown how far they do: 15% of a time, or 0.15 steps per token.
	noise = 0.15
	// outlier is the most standard deviations for which one reply counts. Cold
	// starts and stalls make single replies 10 to 100 times too slow.
	outlier = 2.5
	// alarm is the evidence at which a run of replies is a change. A reply gives at
	// most 1, so it takes four; three odd prompts in a row are common enough.
	alarm = 3.5
	// dissent is the most that one reply counts against a change. A change seldom
	// shows in every reply, if only because some are filed under the wrong category.
	dissent = 0.5
	// Confirmations is how many replies must agree before they are believed. One
	// may be a fluke, and two may share its cause.
	Confirmations = 3

	// timeDrift is how far a time may have moved once it is long out of date, and
	// timeMemory is the rounds in which half of that doubt builds up. Together they
	// make a time follow about its last ten replies.
	timeDrift  = 0.3
	timeMemory = 200
	// yieldDrift and yieldMemory are the same for steps per token. Categories lie
	// about this far apart, and each changes far more slowly than a machine's speed.
	yieldDrift  = 0.15
	yieldMemory = 20_000
	// slopeDoubt is the standard deviation of the logarithm of a Curve's slope before
	// any reply. A further request adds 1% to a step on a GPU, and 100% on a CPU.
	slopeDoubt = 1.5
	// roundLength ages estimates while traffic is sparse. Machines have been seen
	// to halve their speed within minutes.
	roundLength = 30 * time.Second

	// LongWindow is the replies behind an average that should be steady, and
	// ShortWindow those behind one that should follow the present.
	LongWindow  = 200
	ShortWindow = 20
	// limitHold is how long a learned limit on a backend's slots stands before it is
	// tested again, which costs a few requests.
	limitHold = 10 * time.Minute
	// Margin is the least difference to act on, as a share. No estimate is more
	// exact, and acting on less would make decisions flap.
	Margin = 0.03
)

// What a reply is worth.
const (
	// minOutput is the shortest reply whose steps mean anything. llama-server
	// drafts nothing for one or two tokens.
	minOutput = 4
	// fullReply is the tokens from which a reply counts in full. A longer one
	// measures its own text better, but is still only one text.
	fullReply = 24
	// shortPrompt is the size, in tokens, under which a prompt's fixed costs (the
	// chat template, and starting a batch) are a large part of it.
	shortPrompt = 100
	// sparseDrafts is the share of steps that must draft for a depth to be fixed.
	// N-gram drafts, and drafts that stop early, skip many more.
	sparseDrafts = 0.75
	// lastTurnTrust is how far a conversation's last turn overrides its category.
	lastTurnTrust = 0.7
)

// Fallback and exploration.
const (
	// dropShare is the share of its usual acceptance that a reply must lose to
	// speak for a drop. Prompts filed under the wrong category lose about as much.
	dropShare = 0.25
	// weakEvidence scales a reply that may well have another cause, so that it takes six:
	// one set against a whole backend, or one whose steps are only inferred.
	weakEvidence = 0.6
	// longPrompt is the shortest prompt, in tokens, whose length may explain a drop.
	longPrompt = 2048
	// probeSpacing is the requests between probes of a pool in fallback, which so
	// take 5% of its traffic.
	probeSpacing = 20
	// routineCost is the share of latency spent on checking backends that are known
	// to be slower, in case they have changed more than any doubt allows for.
	routineCost = 0.002
)

// Guesses, for what nothing has measured. They decide only the first requests.
const (
	guessStep      = 0.02 // seconds for a step with no draft: a mid-sized model on a GPU
	guessDraftCost = 0.25 // of such a step, for each drafted token
	guessCrowding  = 0.1  // of a lone step, for each further request
	guessPrefill   = 20   // prompt tokens read in the time of such a step
	guessOutput    = 200  // tokens: the mean reply in public traces
	// GuessAcceptance is per token, and lies amid the published figures.
	GuessAcceptance = 0.8
	// GuessDepth is llama-server's default.
	GuessDepth = 3
)
