package realmodel

import (
	"cmp"
	"fmt"
	"math"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gonum.org/v1/gonum/stat"
)

const (
	// targetRatio is the least that nginx's mean latency should be, over ours.
	targetRatio = 1.15

	// referenceTokens is the length of the reply that measures the machine's speed.
	// It is short because one is needed after every block.
	referenceTokens = 2

	// These are the times that the blocks take together, unless -blocks gives their number.
	loadedTime    = 12 * time.Minute
	oneClientTime = 9 * time.Minute
)

// measureUnderLoad sends requests at random times, as many independent clients do.
func (r *rig) measureUnderLoad(t *testing.T) {
	gap := time.Duration(float64(time.Second) / (*load * r.capacity))
	r.out.printf(t, "\n## Latency at %.0f%% of capacity\n\nRequests arrive %.1f s apart on average.\n", 100**load, gap.Seconds())
	r.compareProxies(t, workload{counted: categories / 2, gap: gap}, loadedTime)
}

// measureOneClient counts an even number of requests a block, because nginx sends a
// lone client's requests to the two servers by turns.
func (r *rig) measureOneClient(t *testing.T) {
	r.out.printf(t, "\n## Latency for one client that waits for each reply\n")
	meanReply := time.Duration(2 * float64(time.Second) / r.capacity)
	r.compareProxies(t, workload{counted: 2, gap: meanReply, oneClient: true}, oneClientTime)
}

// compareProxies gives the two proxies the same traffic, in alternating blocks.
func (r *rig) compareProxies(t *testing.T, w workload, budget time.Duration) {
	start := time.Now()
	nginx, gateway := startNginx(t, r.speed.url, r.baseline.url), r.viaGateway()
	plans := w.planPairs(r.prompts, cmp.Or(*blocks/2, w.pairsWithin(budget)), *seed)
	played, before := 0, r.referenceTime(t)
	play := func(via route, arrivals []arrival) block {
		played++
		latency := r.playBlock(t, fmt.Sprint(path.Base(t.Name()), " block ", played), via, arrivals, w.oneClient)
		after := r.referenceTime(t)
		b := block{latency: latency, reference: math.Sqrt(before * after)}
		before = after
		progress("block %d of %d, %s: %.2f s", played, 2*len(plans), via.name, latency)
		return b
	}
	pairs := make([]pair, len(plans))
	for i, plan := range plans {
		if plan.nginxFirst {
			pairs[i].nginx = play(nginx, plan.arrivals)
			pairs[i].gateway = play(gateway, plan.arrivals)
		} else {
			pairs[i].gateway = play(gateway, plan.arrivals)
			pairs[i].nginx = play(nginx, plan.arrivals)
		}
	}

	r.reportPairs(t, plans, pairs)
	r.reportCounts(t, nginx, gateway)
	raw, adjusted := rawRatio(pairs), adjustedRatio(pairs)
	row := r.out.table(t, "nginx / draftgate | Ratio of mean latencies | 95% interval")
	row("Adjusted for the machine's speed | %.2f | %.2f to %.2f", adjusted.value, adjusted.low, adjusted.high)
	row("Unadjusted | %.2f | %.2f to %.2f", raw.value, raw.low, raw.high)
	row("Unadjusted, with each block's first request | %.2f | ", meanSeconds(r.sentVia(nginx))/meanSeconds(r.sentVia(gateway)))
	r.out.printf(t, "\nThere were %d blocks, in %.0f s. Latency went with the reference time to the power %.2f.\n",
		played, time.Since(start).Seconds(), speedSlope(pairs))
	r.out.verdict(t, adjusted.value >= targetRatio && adjusted.low > 1,
		fmt.Sprintf("an adjusted ratio of at least %.2f, with an interval above 1", targetRatio))
	if *experimentRounds > 0 {
		r.compareWithExperiment(t, w, adjusted)
	}
}

// measureCapacity sends each server one prompt of every category, back to back, and
// returns the requests a second that the two can serve together. The baseline, whose
// speed doesn't depend on the text, stops early when the speed server has finished.
func (r *rig) measureCapacity(t *testing.T) (capacity float64) {
	progress("measuring the servers' capacity")
	var oneFinished atomic.Bool
	r.onBothServers(t, func(s *vllmServer) {
		defer oneFinished.Store(true)
		for _, p := range r.prompts[:categories] {
			r.ask(t, "capacity", s.route, p, *maxTokens)
			if s == r.baseline && oneFinished.Load() {
				return
			}
		}
	})
	row := r.out.table(t, "Server, with no queue | Mean reply | Of that, prefill | Decoding tok/s | Accepted / drafted")
	for _, server := range []string{speed, baseline} {
		results := r.out.recorded(func(r result) bool { return r.Stage == "capacity" && r.Route == server })
		sum, n := total(results), len(results)
		// The first token of each reply comes from the prefill.
		row("%s | %.2f s | %.2f s | %.1f | %d / %d", server, meanSeconds(results), sum.PrefillMillis/1000/float64(n),
			1000*float64(sum.OutputTokens-n)/sum.DecodeMillis, sum.Accepted, sum.Drafted)
		capacity += 1 / meanSeconds(results)
	}
	r.out.printf(t, "\nTogether they can serve %.1f requests a minute.\n", 60*capacity)
	return capacity
}

// referenceTime returns the geometric mean of the times that the two idle servers
// take over a fixed request. The times of a block's own replies wouldn't do, as a
// policy that keeps both servers busy slows them.
func (r *rig) referenceTime(t *testing.T) float64 {
	var seconds [2]float64
	r.onBothServers(t, func(s *vllmServer) {
		seconds[s.core] = r.ask(t, "reference", s.route, r.prompts[0], referenceTokens).Seconds
	})
	return math.Sqrt(seconds[0] * seconds[1])
}

// playBlock waits for every reply, and returns the mean latency of the counted ones.
func (r *rig) playBlock(t *testing.T, stage string, via route, arrivals []arrival, oneClient bool) float64 {
	results := make([]result, len(arrivals))
	var wg sync.WaitGroup
	for i, a := range arrivals {
		request := func() {
			sent := send(t.Context(), via, a.prompt, chatRequest(a.prompt, *maxTokens))
			sent.Counted = a.counted
			results[i] = r.out.record(t, stage, sent)
		}
		if oneClient {
			request()
			continue
		}
		wg.Go(func() {
			time.Sleep(a.at)
			request()
		})
	}
	wg.Wait()
	stopIfFailed(t)
	return meanSeconds(filter(results, func(r result) bool { return r.Counted }))
}

func (r *rig) reportPairs(t *testing.T, plans []pairPlan, pairs []pair) {
	row := r.out.table(t, "Pair | First | Mean, nginx | Mean, draftgate | Ratio | Reference, nginx | Reference, draftgate")
	for i, p := range pairs {
		first := "draftgate"
		if plans[i].nginxFirst {
			first = "nginx"
		}
		row("%d | %s | %.2f s | %.2f s | %.2f | %.2f s | %.2f s", i+1, first, p.nginx.latency, p.gateway.latency,
			p.nginx.latency/p.gateway.latency, p.nginx.reference, p.gateway.reference)
	}
}

func (r *rig) reportCounts(t *testing.T, proxies ...route) {
	row := r.out.table(t, "Counted requests | Mean | p95 | To speed | To baseline | Prompt tokens | Of those, cached | Output tokens | Accepted / drafted")
	for _, via := range proxies {
		results := filter(r.sentVia(via), func(r result) bool { return r.Counted })
		var seconds []float64
		for _, r := range results {
			seconds = append(seconds, r.Seconds)
		}
		slices.Sort(seconds)
		sum := total(results)
		row("%s | %.2f s | %.2f s | %d | %d | %d | %d | %d | %d / %d", via.name,
			mean(seconds), stat.Quantile(0.95, stat.Empirical, seconds, nil),
			len(servedBy(speed, results)), len(servedBy(baseline, results)),
			sum.PromptTokens, sum.CachedTokens, sum.OutputTokens, sum.Accepted, sum.Drafted)
	}
}
