package router

import "github.com/draftgate/draftgate/profiles"

// A draftHistory is how deep a member's latest replies drafted.
type draftHistory struct {
	depths [16]uint8
	next   uint8
	bare   int // long replies in a row without draft counts
	warned bool
	// sparse is set once it has skipped steps. Its counts then give no depth, and
	// a reply without any is no sign that it has stopped.
	sparse bool
}

// skipsSteps reports whether a reply had many steps with no draft, as n-grams
// and a p_min cause. A fixed depth skips only the last step or two.
func skipsSteps(drafted, steps int) bool { return drafted > 0 && drafted < steps*3/4-2 }

// bareStreak is the number of replies without draft counts after which a member
// that has drafted is taken to have stopped.
const bareStreak = 3

func (d *draftHistory) deepest() int {
	var deepest uint8
	for _, depth := range d.depths {
		deepest = max(deepest, depth)
	}
	return int(deepest)
}

func (d *draftHistory) off() bool {
	return d.bare >= bareStreak || d.bare > 0 && d.depths == [16]uint8{}
}

// depth infers the member's draft depth. Its history holds only the replies that
// their engine counted, so a zero there is the engine's word.
func (m *member) depth() int {
	d := &m.drafts
	switch {
	case d.off():
		return 0
	case d.deepest() == 0 && m.pool.Role == "" && m.host.report.Engine == "ollama":
		return 0 // It never tells, so a guess that it drafts would never be corrected.
	case d.sparse || d.deepest() == 0:
		return profiles.UnknownDepth
	}
	return d.deepest()
}

func (d *draftHistory) add(drafted, steps int) {
	if drafted == 0 {
		d.bare++
		return
	}
	d.bare, d.warned = 0, false
	// Drafts are cut short near the token limit, and a stop string can leave one
	// counted whose step is not.
	d.depths[d.next] = uint8(clamp(float64(drafted)/float64(steps)+0.6, 1, 255))
	d.next = (d.next + 1) % uint8(len(d.depths))
}
