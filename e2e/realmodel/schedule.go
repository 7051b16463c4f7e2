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

	// countedPerBlock keeps blocks short, so that the machine's speed changes little
	// within a pair of them, and so that a slow machine still plays several pairs.
	countedPerBlock = categories / 2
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

// An arrival is a request that is sent at a set time after the start of its block,
// whether or not earlier ones have been answered.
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
func pairsWithin(budget, gap time.Duration) int {
	return max(minPairs, int(budget/(2*(leadIn+countedPerBlock)*gap)))
}

// planPairs draws n pairs of blocks whose requests arrive gap apart on average.
// Each proxy goes first in half of them, so that a steady drift favours neither.
func planPairs(prompts []prompt, n int, gap time.Duration, seed uint64) []pairPlan {
	random := rand.New(rand.NewPCG(seed, 0))
	groups := slices.Collect(slices.Chunk(shuffleSets(prompts, random), countedPerBlock))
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
			times[j] = time.Duration(random.Float64() * float64(gap) * float64(len(block)))
		}
		slices.Sort(times)

		plans[i].nginxFirst = rank%2 == 0
		for j, p := range block {
			plans[i].arrivals = append(plans[i].arrivals, arrival{prompt: p, at: times[j], counted: j >= leadIn})
		}
	}
	return plans
}
