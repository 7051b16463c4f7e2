package realmodel

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/draftgate/draftgate/e2e/harness"
)

// requestsPerBlock sets the length of an experiment's blocks. The gateway's own choice would
// be several times as long, and on a CPU the run would then take most of a day.
const requestsPerBlock = 6

// A reportedExperiment is what `draftgate report --json` says of one.
type reportedExperiment struct {
	Summary            string
	Notes              []string
	Rounds             int
	Ratio              *reportedRatio
	Unadjusted         *reportedRatio `json:"unadjusted_ratio"`
	Draftgate, Control struct {
		Answered int
		Seconds  float64 `json:"seconds_per_answer"`
	}
}

type reportedRatio struct{ Value, Low, High float64 }

// compareWithExperiment has a cold gateway measure its own gain over least-connections, on
// the kind of traffic that gave sideBySide beside the real nginx.
func (r *rig) compareWithExperiment(t *testing.T, w workload, sideBySide ratio) {
	part := path.Base(t.Name()) + "-experiment"
	block := max((requestsPerBlock * w.gap).Round(time.Second), time.Second)
	history, err := filepath.Abs(filepath.Join(r.out.folder, part))
	if err != nil {
		t.Fatal(err)
	}
	gateway := harness.ServeWith(t, *binary, fmt.Sprintf(`
models: [{name: %s, pools: [{name: first, backends: [%q]}, {name: second, backends: [%q]}]}]
history: {dir: %q}
experiment: {against: least-connections, share: 0.5, block: %s}
`, modelName, r.speed.url, r.baseline.url, history, block))
	r.out.keepLog(t, part+"-gateway.log", gateway.Process)

	progress("an experiment of %d rounds, in blocks of %s", *experimentRounds, block)
	r.playFor(t, part, route{"experiment", gateway.URL}, w, 2*time.Duration(*experimentRounds)*block)
	gateway.Signal(t, os.Interrupt)
	gateway.Wait(t)
	e := readExperiment(t, history)

	r.out.printf(t, "\n### The gateway's own experiment\n\n%d rounds, in blocks of %s, counted %d answers of %.2f s under the control and %d of %.2f s under draftgate.\n\n> %s\n",
		e.Rounds, block, e.Control.Answered, e.Control.Seconds, e.Draftgate.Answered, e.Draftgate.Seconds, e.Summary)
	for _, note := range e.Notes {
		r.out.printf(t, ">\n> %s\n", note)
	}
	if e.Ratio == nil {
		t.Fatal("the experiment has no interval; give -experiment more rounds")
	}
	row := r.out.table(t, "Measured by | Ratio of mean latencies | 95% interval")
	row("Real nginx, side by side | %.2f | %.2f to %.2f", sideBySide.value, sideBySide.low, sideBySide.high)
	row("The experiment | %.2f | %.2f to %.2f", e.Ratio.Value, e.Ratio.Low, e.Ratio.High)
	row("The experiment, unadjusted | %.2f | %.2f to %.2f", e.Unadjusted.Value, e.Unadjusted.Low, e.Unadjusted.High)
	r.out.verdict(t, e.Ratio.Low <= sideBySide.high && sideBySide.low <= e.Ratio.High, "an experiment whose interval overlaps the one beside nginx")
}

// playFor sends requests without a break and without knowing of blocks, as users would.
func (r *rig) playFor(t *testing.T, stage string, via route, w workload, length time.Duration) {
	random := rand.New(rand.NewPCG(*seed, 1))
	prompts := shuffleSets(r.prompts, random)
	var wg sync.WaitGroup
	for i, end := 0, time.Now().Add(length); time.Now().Before(end); i++ {
		request := func() { r.ask(t, stage, via, prompts[i%len(prompts)], *maxTokens) }
		if w.oneClient {
			request()
			continue
		}
		wg.Go(request)
		time.Sleep(time.Duration(random.ExpFloat64() * float64(w.gap)))
	}
	wg.Wait()
}

func readExperiment(t *testing.T, history string) reportedExperiment {
	t.Helper()
	var report struct{ Experiments []reportedExperiment }
	out, err := exec.Command(*binary, "report", "--json", "--dir", history).Output()
	if err == nil {
		err = json.Unmarshal(out, &report)
	}
	if err != nil || len(report.Experiments) != 1 {
		t.Fatalf("draftgate report gave %v and %s", err, out)
	}
	return report.Experiments[0]
}
