package estimate

import (
	"math"
	"time"

	"github.com/draftgate/draftgate/profiles"
)

// A Reply is all that one whole reply teaches. Its figures are those of router.Outcome.
type Reply struct {
	Setting
	PromptTokens, CachedTokens, OutputTokens int
	Prefill, Decode, Elapsed                 float64
	Drafted, Accepted, Steps, Depth          int

	Looping, Uncounted, CacheUnknown, VaryingDepth, Loaded, OwnDrafts bool

	began     time.Time
	stepDoubt float64 // of the step time, as a share, where that gave the steps
	hidden    int     // see HiddenSteps
}

// A Setting is what the router knows of a reply. Replicas send it to each other.
type Setting struct {
	Category    profiles.Category `json:"category"`
	Variant     Variant           `json:"variant,omitempty"`
	Traits      Traits            `json:"traits,omitempty"`
	Size        int               `json:"estimate,omitempty"`  // the gateway's own estimate of the prompt's tokens
	Continued   bool              `json:"continued,omitempty"` // it is a conversation's later turn
	BestTurn    float64           `json:"habit,omitempty"`     // Turn.Best of the earlier ones
	Concurrency float64           `json:"concurrency"`         // on the device, on average, itself included
	Shared      float64           `json:"shared,omitempty"`    // see Sample
	// Wall is the time from sending the request to the reply's end, less any wait for the client.
	Wall   time.Duration `json:"wall_ns,omitempty"`
	Queued bool          `json:"queued,omitempty"` // it waited in the engine behind our own requests
	// AssumedCached is the tokens that should have been cached, where the engine doesn't say.
	AssumedCached int `json:"assumed_cached,omitempty"`
	// AskedDepth is the draft depth in the request, if the pool has DepthInRequest.
	AskedDepth int `json:"asked_depth,omitempty"`
}

// counts returns the tokens that came from steps, and those steps. The first token
// comes from the prefill.
func (r *Reply) counts() (tokens, steps int) {
	if r.Steps > 0 {
		return r.Steps + r.Accepted, r.Steps
	}
	return r.OutputTokens - 1, r.OutputTokens - 1 - r.Accepted + r.hidden
}

// work returns the time that the engine is known to have spent on the reply.
func (r *Reply) work() float64 {
	return max(max(r.Prefill, 0)+max(r.Decode, 0), r.Elapsed)
}

func (r *Reply) uncached() float64 {
	if r.PromptTokens+r.CachedTokens <= 0 {
		return float64(max(r.Size, 1))
	}
	return float64(max(r.PromptTokens-r.AssumedCached, 1))
}

// Learn takes a reply from the backend. It returns how the reply drafted, for the
// conversation's next turn.
func (b *Backend) Learn(r *Reply) Turn {
	p, m := b.Pool, b.Pool.Model
	m.Lengths.Add(r)
	if r.Loaded {
		r.Elapsed = 0 // Most of it may have been the load.
	}
	if work := r.work(); work > 0 {
		m.service.Add(work, 1, LongWindow)
	}
	if m.Frozen {
		return Turn{}
	}
	r.began = m.now.Add(-r.Wall)
	if r.CacheUnknown {
		clear(b.Cache.within[:]) // Earlier misses may have been as unknown as this one.
	}
	if r.VaryingDepth {
		r.Drafted = max(r.Drafted, r.Accepted)
	}
	r.Uncounted = r.Uncounted && r.Drafted == 0
	if r.OwnDrafts && r.Decode <= 0 {
		return Turn{} // Its prefill can't be told from steps of an unknown kind.
	}
	sureness := b.splitElapsed(r)
	b.learnOverhead(r)
	if r.Prefill > 0 && !r.Queued {
		tokens, guess := r.uncached(), b.prefillLine()
		// Where it was hardly any of the reply's time, it is mostly jitter.
		share := r.Prefill / (r.Prefill + max(r.Decode, 0))
		sample := Sample{Value: r.Prefill / tokens, Weight: min(share/noise, 1), Shared: r.Shared}
		b.speed.prefill.add(m.rounds, shortness(tokens), sample, guess)
		p.speed.prefill.add(m.rounds, shortness(tokens), sample, guess)
	}
	if r.Looping || r.OwnDrafts || r.OutputTokens < minOutput {
		return Turn{}
	}
	_, steps := r.counts()
	hidden := HiddenSteps(r.Drafted, steps, p.FixedDepth())
	if r.Accepted < 0 || r.Accepted > r.Drafted || steps+hidden <= 0 {
		b.Impossible++
		return Turn{}
	}
	// The hidden steps follow from the depth, so the depth is checked without them.
	if steps <= 0 || !b.checkDepth(r) {
		return Turn{}
	}
	r.hidden = hidden

	weight := min(float64(r.OutputTokens)/fullReply, 1)
	drafts, ok := b.countDrafts(r, weight, sureness)
	if !ok {
		return Turn{}
	}
	p.categories[r.Category].totals.add(r)
	p.categories[r.Category].served = p.Model.rounds
	if !b.drafts.off() && drafts.Weight > 0 {
		b.judge(r, drafts)
		p.shareDrop(r.Category)
		m.refreshYields(p, r.Category)
	}
	b.learnStep(r, weight*sureness)
	m.compareSpeeds(r.Category)
	if drafts.Drafted == 0 {
		return Turn{}
	}
	acceptance := p.acceptance(drafts.StepsPerToken())
	return Turn{p, acceptance, drafts.Weight, m.epoch, max(acceptance, r.BestTurn)}
}

func (t *Totals) add(r *Reply) {
	tokens, steps := r.counts()
	t.Replies++
	t.Tokens.PromptTokens += int64(max(r.PromptTokens, 0))
	t.Tokens.CachedTokens += int64(max(r.CachedTokens, 0))
	t.Tokens.OutputTokens += int64(tokens + 1)
	t.Tokens.Steps += int64(steps)
	if !r.Uncounted {
		t.Drafted += int64(r.Drafted)
		t.Accepted += int64(r.Accepted)
	}
}

// expectedSteps returns the steps per token that a reply should have taken.
func (b *Backend) expectedSteps(r *Reply) float64 {
	length := lengthClass(r.Size)
	return b.stepsIn(length, b.Pool.categories[r.Category].stepsIn(length))
}

// splitElapsed is for a reply that was timed only as a whole. The time goes to the
// part that should have taken the longer, less the other's. It returns how far the
// decoding time can then be trusted, from 0 to 1.
func (b *Backend) splitElapsed(r *Reply) (sureness float64) {
	if r.Decode > 0 || r.Elapsed <= 0 {
		return 1
	}
	step, _ := b.Step()
	prefill := b.Prefill(r.uncached())
	decode := float64(max(r.OutputTokens-1, 0)) * b.expectedSteps(r) * step.At(r.Concurrency-1)
	// Only an overhead that other replies have shown can be told from the engine's time.
	overhead := clamp(r.Elapsed-prefill-decode, 0, b.Overhead())
	r.Wall, r.Elapsed = time.Duration(r.Elapsed*float64(time.Second)), r.Elapsed-overhead
	scale := min(r.Elapsed/(prefill+decode), 1)
	if prefill >= decode {
		r.Prefill = r.Elapsed - decode*scale
		return 1
	}
	r.Decode = r.Elapsed - prefill*scale
	return 1 - prefill/decode
}

// learnOverhead takes the time that the engine didn't account for.
func (b *Backend) learnOverhead(r *Reply) {
	m := b.Pool.Model
	switch rest := max(r.Wall.Seconds()-r.work(), 0); {
	case r.Wall <= 0 || r.Queued:
	case r.Loaded:
		b.AddLoadTime(rest)
	case r.Elapsed > 0 || r.Prefill > 0 && (r.Decode > 0 || r.OutputTokens <= 1):
		b.overhead.Add(m.waiting(), m.rounds, Sample{Value: rest, Weight: 1, Shared: r.Shared})
		b.overhead.Value, b.overhead.Usual = max(b.overhead.Value, 0), 0 // Any overhead may end.
	}
}

// countDrafts settles how many steps a reply took, if that can be known.
func (b *Backend) countDrafts(r *Reply, weight, sureness float64) (drafts Tally, ok bool) {
	p := b.Pool
	tokens, steps := r.counts()
	perToken := float64(steps) / float64(tokens)
	switch {
	case !r.Uncounted:
		b.noteDrafts(r, steps)
		// Without counts it may have drafted and lost them, so its steps are unknown.
		if r.Drafted == 0 && !b.drafts.off() && !p.irregular {
			return Tally{}, false
		}
	case r.Decode <= 0:
		return Tally{}, false
	case p.Depth == profiles.UnknownDepth && b.depth() == 0:
		p.Model.Refresh()
	case !b.drafts.off() && p.workingDepth() > 0:
		perToken, weight = b.inferSteps(r, weight*sureness)
		drafts.Inferred = float64(r.Drafted)
	}
	drafts.Weight, drafts.Steps = weight, weight*perToken
	drafts.A = weight * profiles.TokenAcceptance(1/perToken, p.workingDepth())
	drafts.Drafted, drafts.Accepted = float64(r.Drafted), float64(r.Accepted)
	return drafts, true
}

// inferSteps fills in the draft counts of a reply that has none. Step time doesn't
// depend on the text, so the reply's speed gives its steps per token, as surely as
// the step time is known at that load.
func (b *Backend) inferSteps(r *Reply, weight float64) (perToken, sureWeight float64) {
	p, curve := b.Pool, &b.speed.step
	tokens := float64(r.OutputTokens - 1)
	perToken = b.expectedSteps(r)
	beside, now := r.Concurrency-1, p.Model.rounds
	if usual := curve.typical.Or(0); beside < usual && curve.variance(now, beside) > square(noise) {
		beside = usual // All that is known of a lighter load is that it is no slower.
	}
	// What is slower than no acceptance at all is the machine's doing.
	if step := curve.line.At(beside) * b.stepFactorAt(r.Concurrency); curve.measured() && r.Decode/tokens < step*(1+outlier*noise) {
		perToken, sureWeight = clamp(r.Decode/tokens/step, 1/float64(p.workingDepth()+1), 1), weight
		r.stepDoubt = math.Sqrt(curve.variance(now, beside) + square(noise))
	}
	r.Steps = max(int(math.Round(tokens*perToken)), 1)
	r.Drafted = r.Steps * p.workingDepth()
	r.Accepted = min(int(tokens)-r.Steps, r.Drafted)
	return perToken, sureWeight
}

func (b *Backend) learnStep(r *Reply, weight float64) {
	p := b.Pool
	// A reply without counts that surprised its category may be the text's doing. It is
	// the machine's once the next surprises another category too.
	before := b.surprised
	b.surprised = nil
	if stats := &p.categories[r.Category]; r.Uncounted && stats.drop.lastDiffered {
		if b.surprised = stats; before == nil || before == stats {
			return
		}
	}
	if r.Decode <= 0 || weight <= 0 {
		return
	}
	_, counted := r.counts()
	steps := float64(counted)
	if r.Uncounted {
		// Inferred steps would only repeat the estimate. What is slow in every category
		// is the machine, and shows against the steps that each category should take.
		steps = float64(r.OutputTokens-1) * b.expectedSteps(r)
	}
	guess, _ := b.Step()
	sample := Sample{Value: r.Decode / steps, Weight: weight, Shared: r.Shared}
	b.addStep(r.Concurrency, sample, guess)
	if !b.drafts.off() || p.workingDepth() == 0 {
		sample.Value *= b.stepFactor() / b.stepFactorAt(r.Concurrency)
		p.speed.step.add(p.Model.rounds, r.Concurrency-1, sample, guess)
	}
}
