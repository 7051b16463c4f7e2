package realmodel

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/draftgate/draftgate/e2e/harness"
)

const (
	// targetReplies is the most replies that the scrambled drafter should give
	// before the gateway falls back.
	targetReplies = 10

	// historyReplies is how many healthy replies the gateway sees from the speed
	// server first. A drafter that was always bad is slow, not fallen.
	historyReplies = categories

	// maxStageRequests ends a stage whose goal doesn't come. It leaves room for a
	// gateway that probes a fallen server only now and then.
	maxStageRequests = 40
)

// measureFallback breaks the speed server's drafter, and then mends it. Requests go
// one at a time, so that each change of state follows a known reply.
func (r *rig) measureFallback(t *testing.T) {
	prompts := shuffleSets(r.prompts, rand.New(rand.NewPCG(*seed, 1)))
	r.out.printf(t, "\n## Fallback and recovery\n")
	row := r.out.table(t, "Drafter | Goal | Reached | Requests | Replies from speed | Accepted / drafted | Time | Categories in fallback")
	sent := 0
	// sendUntil returns the number of the speed server's replies.
	sendUntil := func(drafter, goal string, reached func(latest result) bool) (replies int, ok bool) {
		var results []result
		for latest := (result{}); ; sent++ {
			if ok = reached(latest); ok || len(results) == maxStageRequests {
				break
			}
			latest = r.ask(t, drafter+" drafter", r.viaGateway(), prompts[sent%len(prompts)], *maxTokens)
			stopIfFailed(t)
			r.gateway.AwaitIdle(t)
			results = append(results, latest)
		}
		sum, replies := total(results), len(servedBy(speed, results))
		row("%s | %s | %t | %d | %d | %d / %d | %.0f s | %d", drafter, goal, ok, len(results), replies,
			sum.Accepted, sum.Drafted, sum.Seconds, r.fallenCategories(t))
		return replies, ok
	}

	sendUntil("Healthy", fmt.Sprint(historyReplies, " replies from speed, earlier parts included"), func(result) bool {
		return len(servedBy(speed, r.sentVia(r.viaGateway()))) >= historyReplies
	})
	if r.fallenCategories(t) > 0 {
		t.Fatal("the speed server is in fallback while its drafter is healthy")
	}

	r.restartSpeed(t, "scrambled")
	replies, fell := sendUntil("Scrambled", "fallback", func(result) bool { return r.fallenCategories(t) > 0 })
	r.out.keepGatewayState(t, "scrambled", r.gateway)

	r.restartSpeed(t, "drafter")
	_, returned := sendUntil("Restored", "no fallback, and speed is chosen again", func(latest result) bool {
		return latest.Server == speed && latest.Reason != "probe" && r.fallenCategories(t) == 0
	})

	r.out.verdict(t, fell && replies <= targetReplies, fmt.Sprintf("fallback within %d of the speed server's replies", targetReplies))
	r.out.verdict(t, fell && returned, "a return from fallback once the drafter is restored")
}

// restartSpeed sends no warm-up request, so the gateway meets the slow first reply.
func (r *rig) restartSpeed(t *testing.T, drafter string) {
	r.speed.launch(t, r.out, drafter)
	r.gateway.AwaitState(t, r.speed.url, "down")
	r.speed.await(t)
	r.gateway.AwaitState(t, r.speed.url, "up")
}

// fallenCategories counts the categories for which the status shows the speed server
// in fallback. When the backend itself is marked, that is all of them.
func (r *rig) fallenCategories(t *testing.T) (n int) {
	body, err := harness.Get(t.Context(), r.gateway.AdminURL+"/api/status")
	if err != nil {
		t.Fatal(err)
	}
	var status struct {
		Models []struct {
			Pools []struct {
				Backends []struct {
					URL      string
					Fallback bool
				}
				Categories []struct{ State string }
			}
		}
	}
	if err := json.Unmarshal(body, &status); err != nil {
		t.Fatal(err)
	}
	// A backend that is given by its URL alone has a pool to itself.
	for _, pool := range status.Models[0].Pools {
		if pool.Backends[0].URL != r.speed.url {
			continue
		}
		if pool.Backends[0].Fallback {
			return categories
		}
		for _, c := range pool.Categories {
			if c.State == "fallback" {
				n++
			}
		}
	}
	return n
}
