package realmodel

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"text/tabwriter"

	"github.com/draftgate/draftgate/e2e/harness"
)

type table struct{ w *tabwriter.Writer }

func newTable(columns ...string) table {
	t := table{tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)}
	t.row("%s", strings.Join(columns, "\t"))
	return t
}

func (t table) row(format string, cells ...any) { fmt.Fprintf(t.w, format+"\n", cells...) }

func (t table) print() { _ = t.w.Flush() }

func mean(values []float64) float64 {
	sum := 0.0
	for _, v := range values {
		sum += v
	}
	return sum / float64(len(values))
}

func quantile(values []float64, q float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	return slices.Sorted(slices.Values(values))[int(math.Round(q*float64(len(values)-1)))]
}

func spread(values []float64) string {
	return fmt.Sprintf("min %.2f, p10 %.2f, median %.2f, p90 %.2f, max %.2f (n=%d)", quantile(values, 0),
		quantile(values, 0.1), quantile(values, 0.5), quantile(values, 0.9), quantile(values, 1), len(values))
}

func seconds(replies []reply) (s []float64) {
	for _, r := range replies {
		s = append(s, r.latency.Seconds())
	}
	return s
}

// studentT holds the two-sided 95% points, by degrees of freedom.
var studentT = []float64{1: 12.706, 4.303, 3.182, 2.776, 2.571}

// reportLatency takes its interval across rounds, because the requests of one
// round wait for each other and share the machine's mood.
func reportLatency(played []round) {
	fmt.Print("\n## Latency, in seconds\n\n")
	table := newTable("round", "draftgate", "nginx", "nginx/draftgate")
	var ours, theirs, logs []float64
	for i, r := range played {
		g, n := seconds(r.gateway), seconds(r.nginx)
		ours, theirs, logs = append(ours, g...), append(theirs, n...), append(logs, math.Log(mean(n)/mean(g)))
		table.row("%d\t%.2f\t%.2f\t%.2f", i+1, mean(g), mean(n), mean(n)/mean(g))
	}
	table.row("mean\t%.2f\t%.2f\t%.2f", mean(ours), mean(theirs), mean(theirs)/mean(ours))
	g, n := quantile(ours, 0.95), quantile(theirs, 0.95)
	table.row("p95\t%.2f\t%.2f\t%.2f", g, n, n/g)
	table.print()

	centre, squares, freedom := mean(logs), 0.0, len(logs)-1
	for _, l := range logs {
		squares += (l - centre) * (l - centre)
	}
	margin := studentT[freedom] * math.Sqrt(squares/float64(freedom*len(logs)))
	fmt.Printf("\nGeometric mean of the rounds' ratios: %.2f (95%% interval %.2f to %.2f)\n",
		math.Exp(centre), math.Exp(centre-margin), math.Exp(centre+margin))
}

func reportPredictions(replies []reply) {
	var ratios, errors []float64
	for _, r := range replies {
		for _, c := range r.forecast.Candidates {
			if c.Pool == r.pool() && c.Measured {
				ratio := r.latency.Seconds() * 1000 / c.Millis
				ratios, errors = append(ratios, ratio), append(errors, math.Abs(1/ratio-1))
			}
		}
	}
	fmt.Print("\n## Predictions, once the backend was measured\n\n")
	fmt.Printf("actual / predicted time: %s\n", spread(ratios))
	fmt.Printf("error / actual time: %s\n", spread(errors))
}

func reportTokens(t *testing.T, replies []reply) {
	var bodies bytes.Buffer
	for _, r := range replies {
		if err := json.NewEncoder(&bodies).Encode(request(r.prompt.Prompt, *maxTokens)); err != nil {
			t.Fatal(err)
		}
	}
	cmd := exec.Command(filepath.Join(*programs, "estimate"))
	cmd.Stdin, cmd.Stderr = &bodies, os.Stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	lines := bytes.NewReader(out)
	var raw, bounds, learned []float64
	for _, r := range replies {
		var estimate, bound float64
		if _, err := fmt.Fscan(lines, &estimate, &bound); err != nil {
			t.Fatal(err)
		}
		actual := float64(r.Usage.Prompt)
		if bound > actual {
			t.Errorf("%q has %v tokens, under its lower bound of %v", r.prompt.Prompt, actual, bound)
		}
		raw, bounds = append(raw, estimate/actual), append(bounds, bound/actual)
		learned = append(learned, float64(r.forecast.PromptTokens)/actual)
	}
	fmt.Print("\n## Prompt tokens, over the true count\n\n")
	fmt.Printf("from the text alone: %s\nas the router corrected it: %s\nlower bound: %s\n",
		spread(raw), spread(learned), spread(bounds))
}

func reportRouting(replies []reply) {
	agreed, reasons, shown := 0, map[string]int{}, map[string][]string{}
	for _, r := range replies {
		if r.header.Get("X-Draftgate-Category") == r.prompt.Category {
			agreed++
		}
		reasons[r.pool()+"/"+r.header.Get("X-Draftgate-Reason")]++
		for _, p := range r.status.Pools() {
			shown[p.Name] = slices.Compact(append(shown[p.Name], inferred(p)))
		}
	}
	fmt.Printf("\n## Routing\n\ncategory as labelled: %d of %d\nrequests by pool and reason: %v\n", agreed, len(replies), reasons)
	fmt.Printf("each role and depth that was inferred, in turn: %v\n", shown)
}

func inferred(p harness.PoolStatus) string {
	if p.DraftDepth == nil {
		return "unknown"
	}
	return p.Role + ":" + strconv.Itoa(*p.DraftDepth)
}

type learnedPool struct {
	Name     string
	Backends []struct {
		Step        float64 `json:"step_ms"`
		Prefill     float64 `json:"prefill_tokens_per_second"`
		NotDrafting bool    `json:"not_drafting"`
		Looping     int     `json:"looping_replies"`
		Impossible  int     `json:"impossible_replies"`
	}
	Categories []struct {
		Category, State            string
		Samples, Drafted, Accepted int
		PerStep                    float64 `json:"tokens_per_step"`
		PerSecond                  float64 `json:"tokens_per_second"`
	}
}

func (f fleet) learned(t *testing.T) []learnedPool {
	f.gateway.AwaitIdle(t)
	var status struct {
		Models []struct{ Pools []learnedPool }
	}
	if err := f.readStatus(t.Context(), &status); err != nil {
		t.Fatal(err)
	}
	return status.Models[0].Pools
}

func (f fleet) reportStatus(t *testing.T) {
	pools := f.learned(t)
	fmt.Print("\n## What the gateway learned\n\n")
	table := newTable("pool", "step ms", "prefill tok/s", "not drafting", "looping", "impossible")
	for _, p := range pools {
		b := p.Backends[0]
		table.row("%s\t%.0f\t%.0f\t%t\t%d\t%d", p.Name, b.Step, b.Prefill, b.NotDrafting, b.Looping, b.Impossible)
	}
	table.print()
	fmt.Println()
	table = newTable("pool", "category", "state", "replies", "accepted", "tokens/step", "tok/s")
	for _, p := range pools {
		for _, c := range p.Categories {
			table.row("%s\t%s\t%s\t%d\t%d/%d\t%.2f\t%.1f", p.Name, c.Category, c.State, c.Samples, c.Accepted, c.Drafted, c.PerStep, c.PerSecond)
		}
	}
	table.print()
}
