package estimate

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
	"time"

	"github.com/draftgate/draftgate/profiles"
)

// This file decides when traffic falls back, and when it returns.
//
//  1. Each reply gives evidence of up to 1: how far its acceptance lies under a line.
//     The line is the configured threshold, or else a quarter under the usual level. A
//     reply above the line takes up to a half away. At 3.5 a Detector raises the alarm.
//  2. The evidence goes to two scopes. One is the reply's category in its pool, which
//     four bad replies alarm. The other is its backend, where a reply counts for 0.6,
//     so that it takes six. Each scope also keeps the evidence of long prompts apart.
//  3. An alarm starts a drop, unless the other scope explains the replies better. A
//     category isn't the cause if only one backend gave them, and is bad at everything.
//     A backend isn't the cause if its peers give them too. The drop covers only the
//     prompt lengths that gave bad replies, and is predicted from the replies since.
//  4. A drop is a fallback if it is under the configured threshold, or else if another
//     backend is now faster. That is logged, and shown in the status.
//  5. Replies from within a drop are evidence of its end, by the same line. Probes
//     (explore.go) make sure that there are some.
//
// The steps are evidence (1), judge (2 and 3), compareSpeed (4) and judgeRecovery (5).

// clearEvidence is that of a reply which is plainly on one side of the line. It is as
// much as a good reply can count for.
const clearEvidence = dissent

// A drop is the state of acceptance in one scope.
type drop struct {
	active bool
	from   int   // the shortest length class that it covers
	level  Tally // the replies within it
	fallen bool  // it is a fallback
	// stranded is set once its fallback has ended for want of a faster pool.
	stranded bool
	probes   probes

	// tests[k] holds the evidence for moving the drop's start past length class k:
	// down to k if the class isn't covered, and else up beyond it.
	tests        [numLengths]test
	run          Tally     // the replies behind that evidence
	seen         uint64    // has a bit for each length class that has given a reply
	since        time.Time // when the first of those replies began
	lastDiffered bool      // the latest reply spoke for a change
	cause        uint64    // the sources of the test that began it
}

// A test is a Detector that knows where its evidence came from.
type test struct {
	Detector
	// sources has a bit for each backend (in a category's test) or each category (in a
	// backend's) that has given a clearly bad reply.
	sources uint64
}

func (t *test) add(evidence, weight float64, source uint64) {
	if t.Add(evidence, weight); t.Detector == 0 {
		t.sources = 0
	} else if evidence >= 1 || evidence >= clearEvidence && t.sources == 0 {
		t.sources |= source
	}
}

func (t test) corroborated() bool { return bits.OnesCount64(t.sources) > 1 }

// lengthClass is 0 for all prompts under longPrompt.
func lengthClass(size int) int {
	if size < longPrompt {
		return 0
	}
	return min(1+halfDoublings(longPrompt, size), numLengths-1)
}

func (d *drop) covers(length int) bool { return d.active && length >= d.from }

// evidence says how clearly a reply has dropped, from -1 at the usual acceptance
// through 0 at the line to 1 as far again below it.
func (p *Pool) evidence(r *Reply, drafts Tally, dropped bool) float64 {
	hysteresis := 0.0
	if dropped {
		hysteresis = Margin
	}
	if threshold := p.threshold(); threshold > 0 && !r.Uncounted {
		// Either side of a threshold is evidence, however close.
		gap := threshold + min(hysteresis, (1-threshold)/2) - drafts.Reported()
		return math.Copysign(clearEvidence+math.Abs(gap)/noise, gap-tiny)
	}
	stats := &p.categories[r.Category]
	usual := p.acceptance(stats.usualSteps())
	// Where replies scatter widely, or the usual level is unsure, the line is lower.
	spread := math.Sqrt(stats.steps.replyVariance(yield) + stats.expected.variance)
	width := max(usual*dropShare, min(usual-p.acceptance(stats.usualSteps()+spread), usual/2), Margin)
	if r.Uncounted {
		width = max(width, usual-p.acceptance(stats.usualSteps()*math.Exp(outlier*r.stepDoubt)))
	}
	if r.BestTurn > 0 && !dropped {
		// A conversation that has always drafted badly is no news.
		usual = min(usual, r.BestTurn)
	}
	return (usual - width + hysteresis - p.acceptance(drafts.StepsPerToken())) / width
}

// usualSteps is the long-run level, which a slow decline doesn't drag along.
func (s *categoryStats) usualSteps() float64 {
	return s.expected.value + min(s.steps.Usual-s.steps.Value, 0)*s.expected.value/max(s.steps.Value, tiny)
}

// threshold returns the reported acceptance that the pool is held to, or zero if it
// is judged against its own past.
func (p *Pool) threshold() float64 {
	if p.Role == profiles.Speed {
		return p.Model.Threshold
	}
	return 0
}

// judge gives a reply to the drop that it belongs to, or else looks for a new one.
func (b *Backend) judge(r *Reply, drafts Tally) {
	p, length := b.Pool, lengthClass(r.Size)
	stats := &p.categories[r.Category]
	if stats.drop.covers(length) || b.drop.covers(length) {
		b.judgeRecovery(r, drafts)
		return
	}
	p.refine(r, drafts)
	if drafts.Drafted == 0 {
		p.absorb(r.Category, drafts)
		return
	}
	evidence := p.evidence(r, drafts, false)
	category, backend := &stats.drop, &b.drop
	me, hasPeer, weight := b.bit(), b.hasHealthyPeer(), drafts.Weight

	// A reply without counts is no evidence against its backend, which may just be slow.
	// Nor is one while other backends give such replies too.
	if r.Uncounted && evidence > 0 {
		weight *= weakEvidence
	} else if evidence <= 0 || category.tests[length].sources&^me == 0 {
		b.weighAgainst(r, evidence, drafts)
	}
	// The first replies of a category show what is usual for it.
	if !stats.specific && p.threshold() == 0 {
		evidence = min(evidence, 0)
	}
	if evidence <= 0 {
		p.absorb(r.Category, drafts)
	}
	// Bad replies stay out of the estimate until it is clear that they were no drop, so
	// that the traffic moves all at once or not at all.
	p.absorb(r.Category, category.suspect(r, evidence, weight, drafts, me))

	// A backend isn't the cause while a peer is suspect too. With no peer, it takes several categories.
	backendIsCause := func(t test) bool {
		if !hasPeer {
			return p.threshold() == 0 && t.corroborated()
		}
		return !slices.ContainsFunc(p.Backends, func(peer *Backend) bool { return peer != b && peer.drop.tests[length].Detector > 1 })
	}
	// One backend can't show that a category has dropped while it is suspect itself.
	categoryIsCause := func(t test) bool {
		return t.corroborated() || !hasPeer || !r.Uncounted && backend.tests[length].Detector < alarm/2
	}
	switch {
	case evidence <= 0:
	case category.start(length, drafts, categoryIsCause):
		p.categoryChanged(r.Category)
	case backend.start(length, drafts, backendIsCause):
		p.Model.epoch++
		for c := range p.categories {
			// The backend explains the categories' bad replies, so each needs two new ones.
			d := &p.categories[c].drop
			if d.run = (Tally{}); !d.active {
				for k := range d.tests {
					d.tests[k].Detector = min(d.tests[k].Detector, alarm/2)
				}
			}
		}
	}
}

// weighAgainst takes a reply's evidence for a drop in the whole backend.
func (b *Backend) weighAgainst(r *Reply, evidence float64, drafts Tally) {
	length, source := lengthClass(r.Size), uint64(1)<<r.Category
	if clearlyGood := evidence <= -clearEvidence; !clearlyGood {
		b.drop.suspect(r, evidence, drafts.Weight*weakEvidence, drafts, source)
		return
	}
	// A backend that has dropped gives no good replies, so two of them clear it.
	b.drop.suspect(r, evidence, drafts.Weight*(alarm/2)/dissent, drafts, source)
	// If a peer has just done badly in this category, the category wasn't the cause. So
	// that reply now counts against the peer in full.
	for _, peer := range b.Pool.Backends {
		if d := &peer.drop; d.lastDiffered && !d.covers(length) && d.tests[length].sources&source != 0 {
			d.suspect(r, 1, drafts.Weight*(1-weakEvidence), Tally{}, source)
			d.lastDiffered = false
		}
	}
}

func (b *Backend) bit() uint64 { return 1 << (slices.Index(b.Pool.Backends, b) % bits.UintSize) }

func (b *Backend) hasHealthyPeer() bool {
	return slices.ContainsFunc(b.Pool.Backends, func(peer *Backend) bool {
		return peer != b && peer.Server.Usable() && !peer.drop.active && !peer.drafts.off()
	})
}

// suspect takes evidence from outside the drop. A reply speaks for its own length and
// all shorter ones. It returns the bad replies that have turned out to be no drop.
func (d *drop) suspect(r *Reply, evidence, weight float64, drafts Tally, source uint64) (cleared Tally) {
	length := lengthClass(r.Size)
	d.seen |= 1 << length
	d.lastDiffered = evidence > 0
	switch {
	case d.tests[length].Detector == 0:
		d.since = r.began
	case r.began.Before(d.since) && evidence < 1:
		weight = 0 // It may be from before the drop.
	}
	for k := range d.tests[:length+1] {
		d.tests[k].add(evidence, weight, source)
	}
	if evidence > 0 {
		d.run.add(drafts, ShortWindow)
	} else if d.tests[0].Detector == 0 {
		cleared, d.run = d.run, Tally{}
	}
	return cleared
}

// start begins or widens the drop if there is an alarm, for the fewest lengths that
// explain it. Shorter prompts keep their evidence, so one more bad reply takes them in.
func (d *drop) start(length int, last Tally, isCause func(test) bool) bool {
	for k := length; k >= 0; k-- {
		t := d.tests[k]
		if !t.Alarmed() || !isCause(t) {
			continue
		}
		if shortest := bits.TrailingZeros64(d.seen); shortest >= max(k-1, 1) {
			k = 0 // No much shorter prompt has been seen, so nothing speaks for sparing them.
		}
		if !d.active {
			d.level, d.probes = Tally{}, probes{}
		}
		d.active, d.from, d.cause = true, k, t.sources
		d.level.add(cmp.Or(d.run, last), ShortWindow)
		d.run, d.lastDiffered = Tally{}, false
		clear(d.tests[k:])
		return true
	}
	return false
}

func (d *drop) settle() { d.tests, d.run, d.lastDiffered = [numLengths]test{}, Tally{}, false }

// judgeRecovery takes a reply from within a drop. Where both its category and its
// backend have dropped, either may have caused a bad reply, and a good one speaks for both.
func (b *Backend) judgeRecovery(r *Reply, drafts Tally) {
	p, length := b.Pool, lengthClass(r.Size)
	stats := &p.categories[r.Category]
	evidence := -p.evidence(r, drafts, true)
	inCategory, inBackend := stats.drop.covers(length), b.drop.covers(length)
	if inBackend && (evidence > 0 || !inCategory) && b.drop.recover(length, evidence, drafts) {
		p.Model.epoch++
	}
	// The backend may have been blamed for the start of a wider drop, so its bad replies
	// still count against the category. While a peer is healthy, that must add two more.
	if !inCategory && evidence < 0 && len(p.Backends) > 1 && (stats.drop.tests[length].Detector < alarm/2 || !b.hasHealthyPeer()) {
		stats.drop.suspect(r, -evidence, drafts.Weight*weakEvidence, Tally{}, b.bit())
		if stats.drop.start(length, drafts, test.corroborated) {
			p.categoryChanged(r.Category)
		}
	}
	if !inCategory || evidence <= 0 && inBackend && b.hasHealthyPeer() {
		return
	}
	if stats.drop.recover(length, evidence, drafts) {
		p.categoryChanged(r.Category)
	} else if d := &stats.drop; !d.fallen && d.from == 0 && d.probes.misses >= LongWindow {
		// A drop that has lasted, and moves no traffic, is the new usual.
		stats.steps, d.active, d.stranded = Mean{}, false, false
		p.absorb(r.Category, d.level)
		for twin := range p.twins() {
			twin.categories[r.Category].steps = Mean{}
			twin.absorb(r.Category, twin.translate(p, d.level))
		}
	}
}

// recover takes evidence that the drop has ended. A reply speaks for its own length
// and all longer ones. It reports whether the drop ended or narrowed.
func (d *drop) recover(length int, evidence float64, drafts Tally) bool {
	d.probes.note(evidence > 0)
	d.lastDiffered = evidence > 0
	for k := length; k < numLengths; k++ {
		d.tests[k].Add(evidence, drafts.Weight)
	}
	if evidence > 0 {
		d.run.add(drafts, ShortWindow)
	} else {
		d.level.add(drafts, ShortWindow)
	}
	for k := numLengths - 1; k >= length; k-- {
		if !d.tests[k].Alarmed() {
			continue
		}
		if d.active, d.from = k < numLengths-1, k+1; !d.active {
			d.from, d.level = 0, d.run // for the log
		}
		d.settle()
		return true
	}
	if d.tests[numLengths-1].Detector == 0 {
		d.level.add(d.run, ShortWindow)
		d.run = Tally{}
	}
	return false
}

// categoryChanged follows a drop or a recovery of a category.
func (p *Pool) categoryChanged(c profiles.Category) {
	m, d := p.Model, &p.categories[c].drop
	m.epoch++
	if !d.active || d.from == 0 {
		m.Changes = append(m.Changes, Change{Kind: Verdict, Pool: p, Category: c, Dropped: d.active, Replies: d.level})
	}
	for _, b := range p.Backends {
		if d.active && (b.drop.active && b.drop.cause == 1<<c || !b.drop.active && b.drop.tests[d.from].sources&(1<<c) != 0) {
			b.drop.active, b.drop.from = false, 0 // The category explains its bad replies.
			b.drop.settle()
		}
	}
	// The same text is likely to do the same in the drafter's other pools.
	for _, other := range m.Pools {
		if theirs := &other.categories[c].drop; p.sharesDrafter(other) && theirs.active != d.active {
			theirs.probes.followUp = true
			for k := range theirs.tests {
				if k >= d.from || !d.active {
					theirs.tests[k].Expect()
					theirs.tests[k].sources = math.MaxUint64 // It needs no second backend.
				}
			}
		}
	}
}

// compareSpeeds turns a category's drops, and the backends', into fallbacks where
// another backend has become faster, and ends those where none is.
func (m *Model) compareSpeeds(c profiles.Category) {
	for _, p := range m.Pools {
		p.compareSpeed(&p.categories[c].drop, nil, c)
		for _, b := range p.Backends {
			p.compareSpeed(&b.drop, b, c)
		}
	}
}

func (p *Pool) compareSpeed(d *drop, b *Backend, c profiles.Category) {
	fallen := d.active && d.fallen
	if d.active && (p.threshold() > 0 || p.Model.Threshold > 0 && b == nil) {
		fallen = p.threshold() > 0
	} else if d.active {
		own, _, other := p.speeds(b, c, d.from)
		switch {
		case own == 0 || other == 0:
		case own*(1+Margin) < other:
			fallen = true
		case own > other*(1+noise) && b == nil:
			fallen = false
		}
	}
	stranded := d.active && !fallen && (d.fallen || d.stranded)
	if fallen != d.fallen || stranded != d.stranded {
		d.fallen, d.stranded = fallen, stranded
		p.announce(d, b, c)
	}
}
