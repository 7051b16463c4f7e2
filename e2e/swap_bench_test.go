//go:build unix

package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/draftgate/draftgate/e2e/harness"
)

var swapPeriod = flag.Duration("swap-period", time.Minute, "how long BenchmarkSwaps sends requests in each pattern")

const (
	swapClients = 4
	// swapLoadDelay is added to each start of llama-server, as a tiny model loads at once.
	swapLoadDelay = 3 * time.Second
)

var swapModels = [2]string{"coder", "chat"}

// A swapPattern is one way to ask for two models by turns. Its function counts the turns,
// from a client's number, how many requests it has sent, and how many all have sent.
type swapPattern struct {
	name string
	turn func(client, own, all int) int
}

var swapPatterns = []swapPattern{
	{"requests-alternate", func(_, _, all int) int { return all }},
	{"clients-alternate", func(client, own, _ int) int { return client + own }},
	{"clients-stay", func(client, _, _ int) int { return client }},
	{"in-step", func(_, own, _ int) int { return own }},
}

// BenchmarkSwaps has four clients ask for two models that don't fit together. Three
// contenders get the same clients at the same time, each with its own llama-server
// children: first-come swapping, and `draftgate run` with the default and a tight bound.
func BenchmarkSwaps(b *testing.B) {
	coder, chat, _ := harness.ThreeModels(b)
	files := map[string]string{"coder": coder, "chat": chat}
	command := func(model, port string) []string {
		return []string{
			"sh", "-c", fmt.Sprintf(`sleep %g && exec "$@"`, swapLoadDelay.Seconds()), "sh",
			harness.Tool(b, "llama-server"), "--host", "127.0.0.1", "--port", port, "--model", files[model],
			"--threads", "1", "--parallel", fmt.Sprint(swapClients), "--ctx-size", "4096",
		}
	}
	for _, pattern := range swapPatterns {
		b.Run(pattern.name, func(b *testing.B) {
			contenders := []*swapContender{
				firstComeContender(b, command),
				gatewayContender(b, command, "default", 2*time.Minute),
				gatewayContender(b, command, "tight", 15*time.Second),
			}
			var runs sync.WaitGroup
			for _, c := range contenders {
				runs.Go(func() { c.serve(b, pattern) })
			}
			if runs.Wait(); b.Failed() {
				return
			}
			b.ReportMetric(0, "ns/op")
			for i, c := range contenders {
				loads, each := c.loads()
				longest := slices.Max(c.latencies)
				b.Logf("%-10s %4d requests, mean %5.2f s, longest %5.2f s, %2d loads of %.2f s", c.name, len(c.latencies), c.mean(), longest.Seconds(), loads, each)
				if i > 0 {
					b.ReportMetric(c.mean()/contenders[0].mean(), c.name+"/first-come")
					// A latency holds the wait and the reply, so this overstates the wait.
					b.ReportMetric(longest.Seconds()/c.bound.Seconds(), c.name+"-longest/bound")
				}
			}
		})
	}
}

// A swapContender is one way to share a device, and what its clients saw.
type swapContender struct {
	name  string
	bound time.Duration
	send  func(harness.Chat) (harness.Reply, error)
	loads func() (count int, seconds float64) // so far, and the time that one takes

	mu        sync.Mutex
	latencies []time.Duration
}

// serve has each client send one request after another until the period is over. The
// requests that still wait then are served, and count.
func (c *swapContender) serve(b *testing.B, pattern swapPattern) {
	ask := func(model string, n int) bool {
		chat := codeChat(n)
		chat.Model, chat.Stream = model, true
		reply, err := c.send(chat)
		if err != nil || reply.Timings.Tokens != chat.MaxTokens {
			b.Errorf("%s: a reply ended after %d tokens: %v", c.name, reply.Timings.Tokens, err)
		}
		return !b.Failed()
	}
	ask(swapModels[0], 0) // Every contender begins with this one loaded.
	var sent atomic.Int64
	var clients sync.WaitGroup
	end := time.Now().Add(*swapPeriod)
	for client := range swapClients {
		clients.Go(func() {
			for own := 0; time.Now().Before(end); own++ {
				all, began := int(sent.Add(1))-1, time.Now()
				if !ask(swapModels[pattern.turn(client, own, all)%2], 1+all) {
					return
				}
				c.mu.Lock()
				c.latencies = append(c.latencies, time.Since(began))
				c.mu.Unlock()
			}
		})
		time.Sleep(5 * time.Millisecond) // So the first requests arrive in the clients' order.
	}
	clients.Wait()
}

func (c *swapContender) mean() float64 {
	var sum time.Duration
	for _, latency := range c.latencies {
		sum += latency
	}
	return sum.Seconds() / float64(len(c.latencies))
}

func gatewayContender(b *testing.B, command func(model, port string) []string, name string, bound time.Duration) *swapContender {
	config := fmt.Sprintf("devices: [{name: gpu, max_loaded: 1, max_wait: %s}]\nmodels:\n", bound)
	for _, model := range swapModels {
		args, _ := json.Marshal(command(model, "{port}")) // It holds only strings.
		config += fmt.Sprintf("  - {name: %s, pools: [{name: plain, device: gpu, command: %s}]}\n", model, args)
	}
	g := harness.ConfigureOnDemand(b, harness.ReleaseBinary(b), "run", config)
	return &swapContender{
		name: name, bound: bound,
		send: func(chat harness.Chat) (harness.Reply, error) { return chat.Send(b.Context(), g.URL) },
		loads: func() (int, float64) {
			one, other := g.OnDevice(b, swapModels[0]), g.OnDevice(b, swapModels[1])
			return one.Loads + other.Loads, (one.LoadSeconds + other.LoadSeconds) / 2
		},
	}
}

// firstCome serves requests in the order in which they arrive. Those that follow each other
// and are for one model run together. The next for another model waits for them to end, and
// then for its own server to start. Clients talk to llama-server with no proxy between.
type firstCome struct {
	start   func(model string) (url string, stop func())
	running sync.WaitGroup

	mu   sync.Mutex
	last chan struct{} // closed once the latest arrival has been let through

	// These belong to the request at the head of the line.
	model, url string
	stop       func()
	loads      int
	loading    time.Duration
}

func firstComeContender(b *testing.B, command func(model, port string) []string) *swapContender {
	f := &firstCome{last: make(chan struct{}), stop: func() {}}
	close(f.last)
	f.start = func(model string) (string, func()) {
		addr := harness.FreeAddr(b)
		args := command(model, harness.Port(addr))
		server := harness.Start(b, model, exec.Command(args[0], args[1:]...))
		server.AwaitHTTP(b, "http://"+addr+"/health")
		return "http://" + addr, server.Kill
	}
	return &swapContender{
		name: "first-come",
		send: func(chat harness.Chat) (harness.Reply, error) {
			url := f.admit(chat.Model)
			defer f.running.Done()
			return chat.Send(b.Context(), url)
		},
		loads: func() (int, float64) { return f.loads, f.loading.Seconds() / float64(f.loads) },
	}
}

// admit waits for a request's turn, counts it as running, and returns its server.
func (f *firstCome) admit(model string) (url string) {
	admitted := make(chan struct{})
	defer close(admitted)
	f.mu.Lock()
	ahead := f.last
	f.last = admitted
	f.mu.Unlock()

	if <-ahead; model != f.model {
		f.running.Wait()
		began := time.Now()
		f.stop()
		f.url, f.stop = f.start(model)
		f.model, f.loads, f.loading = model, f.loads+1, f.loading+time.Since(began)
	}
	f.running.Add(1)
	return f.url
}
