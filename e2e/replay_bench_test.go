//go:build unix

package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/draftgate/draftgate/e2e/harness"
)

var replayDir = flag.String("replay-dir", "", "keep BenchmarkReplay's histories in this `folder`")

// BenchmarkReplay has one real llama-server serve chats at about 70% load, and replays that
// history. Two servers then serve the same chats, to show how true the replay's prediction was.
// Each server needs a core of its own.
func BenchmarkReplay(b *testing.B) {
	for _, slots := range []int{1, 4} {
		b.Run(fmt.Sprint("slots-", slots), func(b *testing.B) {
			flags := harness.MTP(b, 2, slots, harness.Clean)
			flags[1] = filepath.Join(harness.TinyModels(b, "--layers", "4"), "mtp.gguf")
			first := harness.StartLlama(b, flags...)
			const samples, load = 8, 0.7
			began := time.Now()
			for i := range uint64(samples) {
				holdChat(b, first.URL, 1000+i, 0)
			}
			gap := time.Duration(float64(time.Since(began)) / samples / load)

			one := recordChats(b, gap, first.URL)
			first.Restart(b, flags...) // empties its cache
			two := recordChats(b, gap, first.URL, harness.StartLlama(b, flags...).URL)

			b.ReportMetric(0, "ns/op")
			b.ReportMetric(one.Recorded.Mean, "one-measured-s")
			b.ReportMetric(one.Simulated[0].Mean, "one-replayed-s")
			b.ReportMetric(one.Simulated[1].Mean, "two-predicted-s")
			b.ReportMetric(two.Recorded.Mean, "two-measured-s")
			b.ReportMetric(two.Simulated[0].Mean, "two-replayed-s")
		})
	}
}

type replayedLatency struct {
	Mean float64 `json:"mean_s"`
}

type replayed struct {
	Recorded  replayedLatency
	Simulated []replayedLatency // today's fleet, then with one more backend
}

// recordChats begins a chat every gap, on average, and returns the replay of the gateway's history.
func recordChats(b *testing.B, gap time.Duration, backends ...string) (r replayed) {
	const chats = 70
	dir := b.TempDir()
	if *replayDir != "" {
		dir = filepath.Join(*replayDir, b.Name(), strconv.Itoa(len(backends)))
		if _, err := os.Stat(dir); err == nil {
			b.Fatalf("%s is there already; remove it, or name another folder", dir)
		}
	}
	g := harness.Serve(b, fmt.Sprintf("models: [{name: chat, pools: [{name: fast, backends: [%s]}]}]\nhistory: {dir: %q}\n", strings.Join(backends, ", "), dir))
	for _, url := range backends {
		g.AwaitState(b, url, "up")
	}
	random := rand.New(rand.NewPCG(1, 0))
	var users sync.WaitGroup
	for i := range uint64(chats) {
		time.Sleep(time.Duration(random.ExpFloat64() * float64(gap)))
		users.Go(func() { holdChat(b, g.URL, i, gap) })
	}
	users.Wait()
	g.Signal(b, syscall.SIGTERM)
	g.Wait(b)
	out, _ := harness.Run(b, harness.Binary(b), "simulate", "--trace", dir, "--json")
	if err := json.Unmarshal([]byte(out), &r); err != nil {
		b.Fatalf("decoding %q: %v", out, err)
	}
	return r
}

// holdChat sends three turns of random sizes, with a pause of up to so long after each.
func holdChat(b *testing.B, url string, seed uint64, pause time.Duration) {
	random := rand.New(rand.NewPCG(seed, 1))
	var messages []map[string]string
	for range 3 {
		text := fmt.Sprint(seed, strings.Repeat(" some words", 2+random.IntN(10)))
		messages = append(messages, map[string]string{"role": "user", "content": text})
		body := map[string]any{"model": "chat", "messages": messages, "max_tokens": 20 + random.IntN(100), "temperature": 0, "stream": seed%2 == 0}
		resp, err := harness.Post(b.Context(), url+"/v1/chat/completions", body, nil)
		if err != nil {
			b.Error(err)
			return
		}
		reply, err := harness.ReadReply(resp)
		resp.Body.Close()
		if err != nil {
			b.Error(err)
			return
		}
		messages = append(messages, map[string]string{"role": "assistant", "content": reply.Text})
		time.Sleep(time.Duration(random.Float64() * float64(pause)))
	}
}
