package realmodel

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	// categories is the number of prompts in a set, which has one of each category.
	categories = 10

	// leadIn is the number of requests that open a block and aren't counted. They
	// meet empty queues, and a gateway that has just watched others use its servers.
	leadIn = 1
)

//go:embed prompts.jsonl
var promptLines []byte

type prompt struct {
	Line     int    `json:"-"`
	Category string `json:"category"`
	Text     string `json:"prompt"`
}

func readPrompts() ([]prompt, error) {
	var prompts []prompt
	for line := range bytes.Lines(promptLines) {
		p := prompt{Line: len(prompts) + 1}
		if err := json.Unmarshal(line, &p); err != nil {
			return nil, fmt.Errorf("prompts.jsonl:%d: %w", p.Line, err)
		}
		prompts = append(prompts, p)
	}
	return prompts, nil
}

// shuffleSets returns the prompts with each set in a random order, so that the
// categories still come evenly.
func shuffleSets(prompts []prompt, random *rand.Rand) (shuffled []prompt) {
	for set := range slices.Chunk(prompts, categories) {
		for _, i := range random.Perm(len(set)) {
			shuffled = append(shuffled, set[i])
		}
	}
	return shuffled
}

// A workload is the traffic of one measurement.
type workload struct {
	// counted is the number of requests in a block, after its lead-in. It is small
	// so that the machine's speed changes little within a pair of blocks, and so
	// that a slow machine still plays several pairs.
	counted int
	// gap is the mean time from one request to the next.
	gap time.Duration
	// oneClient sends each request when the previous one is answered, rather than at
	// its time of arrival. The gap then only says how long a block will take.
	oneClient bool
}

// An arrival is a request, with its time after the start of its block.
type arrival struct {
	prompt  prompt
	at      time.Duration
	counted bool
}

// A pairPlan is the traffic of two neighbouring blocks, one through each proxy.
type pairPlan struct {
	arrivals   []arrival
	nginxFirst bool
}

// pairsWithin returns how many pairs of blocks take about the given time. A block
// takes a gap for each request: its last replies take up the gap after the last one.
func (w workload) pairsWithin(budget time.Duration) int {
	return max(minPairs, int(budget/w.gap)/(2*(leadIn+w.counted)))
}

// planPairs draws n pairs of blocks. Each proxy goes first in half of them, so that
// a steady drift favours neither.
func (w workload) planPairs(prompts []prompt, n int, seed uint64) []pairPlan {
	random := rand.New(rand.NewPCG(seed, 0))
	groups := slices.Collect(slices.Chunk(shuffleSets(prompts, random), w.counted))
	plans := make([]pairPlan, n)
	for i, rank := range random.Perm(n) {
		var block []prompt
		for range leadIn {
			block = append(block, prompts[random.IntN(len(prompts))])
		}
		block = append(block, groups[i%len(groups)]...)

		// Uniform times in a window are Poisson arrivals, given their number.
		// The first request opens the window.
		times := make([]time.Duration, len(block))
		for j := 1; j < len(times); j++ {
			times[j] = time.Duration(random.Float64() * float64(w.gap) * float64(len(block)))
		}
		slices.Sort(times)

		plans[i].nginxFirst = rank%2 == 0
		for j, p := range block {
			plans[i].arrivals = append(plans[i].arrivals, arrival{prompt: p, at: times[j], counted: j >= leadIn})
		}
	}
	return plans
}
