package classify

import "slices"

const (
	// maxTurns bounds how far back a run of follow-ups is traced.
	maxTurns = 16
	// maxFollowUp is the size in bytes past which a vague turn is taken as it is.
	maxFollowUp = 160
	// These bound the time spent on one turn, on all the turns together, and on the
	// system prompt. Their unit is that of the work table: one plain letter.
	turnBudget    = 2000
	historyBudget = 2400
	systemBudget  = 500
	// turnWork is the fixed cost of each turn, and the least worth spending on one.
	turnWork = 100
	// negligible is the share of the odds that is not worth reading a turn for.
	negligible = 0.1
	// chatLead is the head start that chat gets when a follow-up has nothing to follow.
	chatLead = 0.1
	// vagueShare is how much of a short, unclear turn's odds counts as a follow-up.
	vagueShare = 0.75
	// sure is the probability from which one label outweighs all the others.
	sure = 0.5
	// sureOfTask is higher, because a system prompt affects every request.
	sureOfTask = 0.7
)

// Text classifies a prompt that stands alone.
func (m *Model) Text(prompt []byte) Result {
	return m.conversation([][]byte{prompt}, nil)
}

// conversation classifies user turns, newest first, under a system prompt.
func (m *Model) conversation(turns [][]byte, system []byte) Result {
	odds := m.trace(turns[:min(len(turns), maxTurns)])
	if len(system) > 0 {
		m.applySystem(&odds, system)
	}
	settleFollowUp(&odds)

	var sum float32
	best := chat
	for category, p := range odds[:numCategories] {
		sum += p
		if p > odds[best] {
			best = category
		}
	}
	// Bare material leaves the task open. Spreading its share evenly keeps the
	// confidence honest; normalising would blow up a faint lead.
	open := max(1-sum, 0) / numCategories
	result := Result{Category: labels[best]}
	for category := range result.Odds {
		result.Odds[category] = min(odds[category]+open, 1)
	}
	result.Confidence = float64(result.Odds[best])
	return result
}

// settleFollowUp shares out the odds of a follow-up that has nothing to follow.
// They go to the categories that the turn suggests, or else to chat.
func settleFollowUp(odds *[NumLabels]float32) {
	shares := [numCategories]float32(odds[:])
	shares[chat] += chatLead
	var sum float32
	for _, share := range shares {
		sum += share
	}
	for category, share := range shares {
		odds[category] += odds[followUp] * share / sum
	}
}

// trace mixes the odds of the turns, newest first. The chance that a turn is a
// follow-up is shared out by the odds of the turn before it.
func (m *Model) trace(turns [][]byte) [NumLabels]float32 {
	var odds [NumLabels]float32
	share := float32(1) // the chance that every newer turn is a follow-up
	budget := historyBudget
	for i, turn := range turns {
		turn = trim(turn)
		if len(turn) == 0 {
			continue // only an image or a tool result
		}
		p, spent := m.probabilities(turn, min(budget, turnBudget))
		budget -= spent + turnWork
		last := i == len(turns)-1 || budget < turnWork
		if !last {
			leanOnHistory(&p, len(turn))
		}
		for label := range odds {
			if label != followUp {
				odds[label] += share * p[label]
			}
		}
		share *= p[followUp]
		if last || share < negligible {
			break
		}
	}
	odds[followUp] = share
	return odds
}

// leanOnHistory adjusts the odds of a turn that has earlier turns. Bare material
// then counts as a follow-up, and so, mostly, does a short turn that is no clear
// request. The size is the turn's, in bytes.
func leanOnHistory(p *[NumLabels]float32, size int) {
	move(p, material, followUp, 1)
	if size <= maxFollowUp && slices.Max(p[:numCategories]) < sure {
		for category := range numCategories {
			move(p, category, followUp, vagueShare)
		}
	}
}

// applySystem gives a task that the system prompt sets the odds that the turns
// left open.
func (m *Model) applySystem(odds *[NumLabels]float32, system []byte) {
	p, _ := m.probabilities(system, systemBudget)
	task := chat
	for category := range numCategories {
		if p[category] >= sureOfTask {
			task = category
		}
	}
	if task == chat {
		return // a persona or house rules
	}
	move(odds, material, task, p[task])
	move(odds, followUp, task, p[task])
	if task != translate && task != summarize && task != extract && task != codeReview {
		return
	}
	// These tasks work on whatever the user sends, unless that clearly asks for
	// something else. To a translator, even a greeting or a question is material.
	for category := range numCategories {
		spoken := category == chat || category == factualQA || category == explain
		listing := category == code && task == codeReview
		if odds[category] < sureOfTask || spoken && task == translate || listing {
			move(odds, category, task, p[task])
		}
	}
}

// move shifts a fraction of one label's probability to another.
func move(p *[NumLabels]float32, from, to int, fraction float32) {
	moved := p[from] * fraction
	p[from] -= moved
	p[to] += moved
}
