package release

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/draftgate/draftgate/e2e/harness"
)

// tolerance is how far two versions' figures may differ when they rest on the
// same stored state. It leaves room for a change in how a mean is smoothed.
const tolerance = 0.03

// knowledge is what a status shows of what was learned, by names such as
// "fast code acceptance". A figure that is unknown is left out.
type knowledge map[string]any

func knowledgeOf(t *testing.T, g *harness.Gateway) knowledge {
	t.Helper()
	var status struct {
		Models []struct{ Pools []map[string]any }
	}
	body, err := harness.Get(t.Context(), g.AdminURL+"/api/status")
	if err == nil {
		err = json.Unmarshal(body, &status)
	}
	if err != nil {
		t.Fatal(err)
	}
	k := knowledge{}
	take := func(prefix string, object any, fields ...string) {
		for _, field := range fields {
			if value := object.(map[string]any)[field]; value != nil {
				k[prefix+" "+field] = value
			}
		}
	}
	for _, pool := range status.Models[0].Pools {
		name := pool["name"].(string)
		take(name, pool, "draft_depth", "step_ms", "prefill_tokens_per_second")
		for _, backend := range pool["backends"].([]any) {
			take(name+" backend", backend, "step_ms", "prefill_tokens_per_second")
		}
		for _, category := range pool["categories"].([]any) {
			take(fmt.Sprint(name, " ", category.(map[string]any)["category"]), category,
				"state", "samples", "drafted", "accepted", "acceptance", "tokens_per_step")
		}
	}
	return k
}

// compare returns an error that lists what got lacks of k, or has differently.
func (k knowledge) compare(got knowledge) error {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(k)) {
		a, isNumber := k[name].(float64)
		b, bothNumbers := got[name].(float64)
		near := isNumber && bothNumbers && math.Abs(a-b) <= tolerance*a
		if !near && k[name] != got[name] {
			errs = append(errs, fmt.Errorf("%s is %v, want %v", name, got[name], k[name]))
		}
	}
	return errors.Join(errs...)
}

// wantComplete fails unless k shows the lessons of teachHealthyPools and
// teachCollapse, since a comparison with nothing would pass.
func (k knowledge) wantComplete(t *testing.T) {
	t.Helper()
	for _, name := range []string{"fast step_ms", "steady prefill_tokens_per_second", "fast math acceptance", "steady code tokens_per_step"} {
		if k[name] == nil {
			t.Fatalf("%s was not learned: %v", name, k)
		}
	}
	if k["fast code state"] != "fallback" || k["fast math state"] != "ok" || k["steady math samples"] != float64(healthyReplies) {
		t.Fatalf("want only code fallen back, and %d samples of math: %v", healthyReplies, k)
	}
}

// inBothDirections runs a test of an upgrade, and of the way back.
func inBothDirections(t *testing.T, test func(t *testing.T, from, to version)) {
	released, current := versions(t)
	for _, pair := range [][2]version{{released, current}, {current, released}} {
		t.Run(pair[0].name+" to "+pair[1].name, func(t *testing.T) { test(t, pair[0], pair[1]) })
	}
}

func stop(t *testing.T, g *harness.Gateway) {
	t.Helper()
	g.Signal(t, syscall.SIGTERM)
	if code := g.Wait(t); code != 0 {
		t.Fatalf("the gateway exited with %d", code)
	}
}

func TestStateFile(t *testing.T) {
	t.Parallel()
	inBothDirections(t, func(t *testing.T, from, to version) {
		backends := startBackends(t)
		serve := func(v version, file string) *harness.Gateway {
			return harness.ServeWith(t, v.binary, backends.config()+fmt.Sprintf("state: {file: %q}\n", file))
		}
		file := filepath.Join(t.TempDir(), "state.json")
		writer := serve(from, file)
		teachHealthyPools(t, writer)
		backends.teachCollapse(t, writer)
		stop(t, writer)
		stored, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}

		// The measure is what the writer's own version gets out of the file.
		want := knowledgeOf(t, serve(from, writeFile(t, "copy.json", stored)))
		want.wantComplete(t)
		reader := serve(to, file)
		if err := want.compare(knowledgeOf(t, reader)); err != nil {
			t.Error(err)
		}
		wantFallback(t, reader)
	})
}

func sharedThrough(redis *harness.Redis) string {
	return fmt.Sprintf("state: {redis: 'redis://%s'}\n", redis.Addr)
}

// startReplicas starts a gateway of each version, and waits until they hear each other.
func startReplicas(t *testing.T, first, second version, config string) (a, b *harness.Gateway) {
	t.Helper()
	a, b = harness.ServeWith(t, first.binary, config), harness.ServeWith(t, second.binary, config)
	a.AwaitSharing(t, true, 2)
	b.AwaitSharing(t, true, 2)
	return a, b
}

func TestReplicasShareLoadDrainsAndLimits(t *testing.T) {
	t.Parallel()
	inBothDirections(t, func(t *testing.T, from, to version) {
		released, _ := versions(t)
		backends := startBackends(t)
		backends.fast = harness.StartSimWith(t, released.binary, "--depth", "2", "--speed", "0.1")
		sender, listener := startReplicas(t, from, to, backends.config()+sharedThrough(harness.StartRedis(t)))

		endless := chat("code", fastPool, 0)
		endless.Prompt, endless.MaxTokens = "Count.", 20000
		endless.Headers["Authorization"] = "Bearer " + scarceKey
		resp, err := endless.Open(t.Context(), sender.URL)
		if err != nil {
			t.Fatal(err)
		}
		listener.AwaitInFlight(t, backends.fast.URL, 1)
		resp.Body.Close()
		listener.AwaitIdle(t)

		// Messages arrive in order, so the drain also shows that the key's use has arrived.
		post(t, sender.AdminURL+"/api/drain?backend="+url.QueryEscape(backends.fast.URL))
		listener.AwaitState(t, backends.fast.URL, "draining")
		second := chat("code", steadyPool, 1)
		second.Headers["Authorization"] = "Bearer " + scarceKey
		if _, err := second.Send(t.Context(), listener.URL); err == nil || !strings.Contains(err.Error(), "rate_limit_exceeded") {
			t.Errorf("a key that was spent on the other replica got %v, want a 429", err)
		}
	})
}

func TestReplicasShareWhatTheyLearn(t *testing.T) {
	t.Parallel()
	inBothDirections(t, func(t *testing.T, from, to version) {
		backends, redis := startBackends(t), harness.StartRedis(t)
		config := backends.config() + sharedThrough(redis)
		teacher, learner := startReplicas(t, from, to, config)

		// Each version weighs replies in its own way, so only the counts must agree.
		teachHealthyPools(t, teacher)
		backends.teachCollapse(t, teacher)
		counts := knowledgeOf(t, teacher)
		counts.wantComplete(t)
		maps.DeleteFunc(counts, func(name string, _ any) bool {
			return !slices.Contains([]string{"state", "samples", "drafted", "accepted"}, name[strings.LastIndex(name, " ")+1:])
		})
		harness.Eventually(t, "the replies and the fallback to reach the other replica", func() error {
			return counts.compare(knowledgeOf(t, learner))
		})
		knowledgeOf(t, learner).wantComplete(t)
		wantFallback(t, learner)
		learner.AwaitIdle(t)
		stop(t, learner)

		// With Redis emptied, a latecomer is caught up by the teacher's messages.
		redis.Do(t, "flushall")
		late := harness.ServeWith(t, to.binary, config)
		harness.Eventually(t, "a latecomer to be caught up", func() error {
			return knowledgeOf(t, teacher).compare(knowledgeOf(t, late))
		})
		stop(t, late)

		// With no replica left, a fresh one starts from the record that the teacher stored.
		redis.Do(t, "flushall")
		want := knowledgeOf(t, teacher)
		stop(t, teacher)
		fresh := harness.ServeWith(t, to.binary, config)
		harness.Eventually(t, "a fresh replica to read the record", func() error { return want.compare(knowledgeOf(t, fresh)) })
		wantFallback(t, fresh)
	})
}
