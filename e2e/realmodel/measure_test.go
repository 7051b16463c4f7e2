package realmodel

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

var (
	programs  = flag.String("programs", "", "the folder that holds draftgate and estimate")
	rounds    = flag.Int("rounds", 6, "rounds of ten prompts")
	gap       = flag.Duration("gap", 2500*time.Millisecond, "mean time between arrivals")
	maxTokens = flag.Int("max-tokens", 24, "limit on each timed reply")
	long      = flag.Int("long", 10, "long replies to check for loops")
	seed      = flag.Uint64("seed", 1, "of the arrivals")
)

//go:embed prompts.jsonl
var promptLines []byte

const (
	perRound   = 10
	longTokens = 200
)

// A round is the same arrivals through each proxy.
type round struct{ gateway, nginx []reply }

func TestRealModel(t *testing.T) {
	if *programs == "" {
		t.Skip("a measurement, not a check; run e2e/realmodel/run")
	}
	var prompts []prompt
	for line := range bytes.Lines(promptLines) {
		var p prompt
		if err := json.Unmarshal(line, &p); err != nil {
			t.Fatalf("prompts.jsonl:%d: %v", len(prompts)+1, err)
		}
		prompts = append(prompts, p)
	}
	if most := len(prompts) / perRound; *rounds < 2 || *rounds > most || *long < 0 || *long > len(prompts) {
		t.Fatalf("-rounds must be from 2 to %d, and -long from 0 to %d", most, len(prompts))
	}
	if *gap <= 0 || *maxTokens < 1 {
		t.Fatal("-gap and -max-tokens must be positive")
	}

	f := startFleet(t)
	played := f.play(t, prompts[:*rounds*perRound])
	var replies []reply
	for _, r := range played {
		replies = append(replies, r.gateway...)
	}
	reportLatency(played)
	reportPredictions(replies)
	reportTokens(t, replies)
	reportRouting(replies)
	f.reportStatus(t)
	f.checkLoops(t, prompts[:*long])
	fmt.Printf("\n## The gateway's log\n\n%s", f.gateway.Log(t))
}

// play alternates which proxy goes first, so that a machine that grows busier
// favours neither.
func (f fleet) play(t *testing.T, prompts []prompt) (played []round) {
	random := rand.New(rand.NewPCG(*seed, 0))
	for batch := range slices.Chunk(prompts, perRound) {
		fmt.Fprintf(os.Stderr, "round %d of %d\n", len(played)+1, *rounds)
		// Uniform times in a window are Poisson arrivals, given their number.
		arrivals := make([]time.Duration, len(batch))
		for i := range arrivals {
			arrivals[i] = time.Duration(random.Int64N(int64(*gap * perRound)))
		}
		var r round
		if len(played)%2 == 0 {
			r.gateway = send(t, f.askGateway, batch, arrivals)
			r.nginx = send(t, f.askNginx, batch, arrivals)
		} else {
			r.nginx = send(t, f.askNginx, batch, arrivals)
			r.gateway = send(t, f.askGateway, batch, arrivals)
		}
		played = append(played, r)
	}
	return played
}

// send returns the replies in the order that they ended.
func send(t *testing.T, via func(context.Context, any) (reply, error), prompts []prompt, arrivals []time.Duration) (replies []reply) {
	var wg sync.WaitGroup
	var mu sync.Mutex
	for i, p := range prompts {
		wg.Go(func() {
			time.Sleep(arrivals[i] - slices.Min(arrivals))
			r, err := via(t.Context(), request(p.Prompt, *maxTokens))
			if err != nil {
				t.Error(err)
			}
			r.prompt = p
			mu.Lock()
			defer mu.Unlock()
			replies = append(replies, r)
		})
	}
	wg.Wait()
	if t.Failed() {
		t.FailNow()
	}
	return replies
}

// checkLoops asks for replies long enough to loop, from the pool whose drafts a
// loop flatters most. It sets each verdict beside a measure of its own.
func (f fleet) checkLoops(t *testing.T, prompts []prompt) {
	fmt.Printf("\n## Loops, in replies of up to %d tokens\n\n", longTokens)
	table := newTable("category", "tokens", "accepted", "repeated", "flagged", "role:depth", "ending")
	for _, p := range prompts {
		before := f.loops(t)
		r, err := ask(t.Context(), f.gateway.URL, request(p.Prompt, longTokens), map[string]string{"X-Draftgate-Pool": "ngram"})
		if err != nil {
			t.Fatal(err)
		}
		text := r.Choices[0].Message.Content
		table.row("%s\t%d\t%d/%d\t%.2f\t%t\t%s\t%q", p.Category, r.Usage.Output, r.Timings.Accepted, r.Timings.Drafted,
			repeated(text), f.loops(t) > before, inferred(f.gateway.Status(t).Pool("ngram")), text[max(0, len(text)-70):])
	}
	table.print()
}

func (f fleet) loops(t *testing.T) (n int) {
	for _, p := range f.learned(t) {
		n += p.Backends[0].Looping
	}
	return n
}

// repeated returns the share of a text's four-word phrases that it has used before.
func repeated(text string) float64 {
	words := strings.Fields(text)
	phrases := len(words) - 3
	if phrases < 1 {
		return 0
	}
	seen := map[[4]string]bool{}
	for i := range phrases {
		seen[[4]string(words[i:])] = true
	}
	return 1 - float64(len(seen))/float64(phrases)
}
