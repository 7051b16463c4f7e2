//go:build unix

package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/draftgate/draftgate/e2e/harness"
)

// BenchmarkReplicas sends the same arrivals, at the same moments, to three like
// fleets of simulated one-slot backends: behind one gateway, behind two that
// share through Redis, and behind two that don't.
func BenchmarkReplicas(b *testing.B) {
	const backends, requests, load = 3, 800, 0.75
	// The race detector would slow the gateways, and so the news between them.
	binary := harness.ReleaseBinary(b)
	start := func(ready string, args ...string) {
		harness.Start(b, args[0], exec.Command(binary, args...)).AwaitHTTP(b, ready)
	}
	fleet := func(replicas int, state string) (urls []string) {
		list := ""
		for range backends {
			addr := harness.FreeAddr(b)
			start("http://"+addr+"/health", "sim-backend", "--listen", addr, "--slots", "1", "--speed", "2")
			list += fmt.Sprintf("'http://%s', ", addr)
		}
		for range replicas {
			addr, file := harness.FreeAddr(b), filepath.Join(b.TempDir(), "draftgate.yaml")
			config := fmt.Sprintf("listen: %s\nadmin: {listen: '127.0.0.1:0'}\nmodels: [{name: tiny, pools: [{name: fast, backends: [%s]}]}]%s", addr, list, state)
			if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
				b.Fatal(err)
			}
			start("http://"+addr+"/readyz", "serve", "--config", file)
			urls = append(urls, "http://"+addr)
		}
		return urls
	}
	fleets := [...][]string{fleet(1, ""), fleet(2, sharedThrough(harness.StartRedis(b))), fleet(2, "")}

	send := func(url string, n, tokens int) time.Duration {
		chat := codeChat(n)
		chat.MaxTokens = tokens
		began := time.Now()
		if _, err := chat.Send(b.Context(), url); err != nil {
			b.Error(err)
		}
		return time.Since(began)
	}
	// Lone requests warm the gateways up, and measure what one costs.
	const warmUps, shortest, longest = 20, 32, 128
	var took [len(fleets)]time.Duration
	var clients sync.WaitGroup
	for i, urls := range fleets {
		clients.Go(func() {
			for n := range warmUps {
				took[i] += send(urls[n%len(urls)], requests+n, (shortest+longest)/2)
			}
		})
	}
	clients.Wait()
	service := took[0] / warmUps
	clear(took[:])

	random, sent := rand.New(rand.NewPCG(1, 0)), 0
	var mu sync.Mutex
	for b.Loop() {
		next := time.Now()
		for range requests {
			next = next.Add(time.Duration(random.ExpFloat64() * float64(service) / (backends * load)))
			time.Sleep(time.Until(next))
			sent++
			n, tokens, side := requests+warmUps+sent, shortest+random.IntN(longest-shortest+1), random.IntN(2)
			for k := range fleets {
				i := (n + k) % len(fleets) // No fleet is always first.
				clients.Go(func() {
					latency := send(fleets[i][side%len(fleets[i])], n, tokens)
					mu.Lock()
					defer mu.Unlock()
					took[i] += latency
				})
			}
		}
		clients.Wait()
	}
	b.ReportMetric(service.Seconds()*1e3, "lone-ms")
	b.ReportMetric(took[0].Seconds()*1e3/float64(sent), "single-ms")
	b.ReportMetric(float64(took[1])/float64(took[0]), "shared/single")
	b.ReportMetric(float64(took[2])/float64(took[0]), "unshared/single")
}
