package realmodel

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/draftgate/draftgate/e2e/harness"
)

var drafterFile = flag.String("drafter", "f32.gguf", "the 135M model's file, for TestTune")

type tuneGain struct{ Ratio, Low, High float64 }

// TestTune searches with tune's defaults, and interrupts it on the way.
func TestTune(t *testing.T) {
	if *binary == "" {
		t.Skip("needs the real models; run e2e/realmodel/run --tune")
	}
	const budget, interruptAfter = 10 * time.Minute, 2 * time.Minute
	tune := func() *exec.Cmd {
		cmd := exec.Command(*binary, "tune", harness.Path(".tools/smollm2-360m/f32.gguf"),
			"--draft", harness.Path(".tools/smollm2/"+*drafterFile), "--llama-server", harness.Tool(t, "llama-server"),
			"--output", *outFolder, "--dir", filepath.Join(*outFolder, "state"), "--json")
		cmd.Stderr = os.Stderr
		return cmd
	}
	began, first := time.Now(), tune()
	if err := first.Start(); err != nil {
		t.Fatal(err)
	}
	interruption := time.AfterFunc(interruptAfter, func() { _ = first.Process.Signal(os.Interrupt) }) // Wait tells if it has ended.
	if err := first.Wait(); err == nil || interruption.Stop() {
		t.Fatalf("it ended before it was interrupted: %v", err)
	}
	resumed := time.Now()
	out, err := tune().Output()
	if err != nil {
		t.Fatal(err)
	}
	var report struct {
		Profiles []struct {
			ID, Status string
			Gain       *tuneGain
			ByKind     map[string]tuneGain `json:"gain_by_kind"`
		}
		Search struct{ Seconds float64 }
	}
	if err := json.Unmarshal(out, &report); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(*outFolder, "report.json"), out, 0o600); err != nil {
		t.Error(err)
	}

	fmt.Printf("\nIt ran for %.0f s and then %.0f s, and counted %.0f s against its budget.\n\n", resumed.Sub(began).Seconds(), time.Since(resumed).Seconds(), report.Search.Seconds)
	fmt.Println("| Profile | All work | Code edits | Status |\n|---|---|---|---|")
	var ngramsPay, drafterTried bool
	for _, p := range report.Profiles {
		edits, hasEdits := p.ByKind["code_edit"]
		fmt.Printf("| `%s` | %s | %s | `%s` |\n", p.ID, showGain(p.Gain, p.Gain != nil), showGain(&edits, hasEdits), p.Status)
		ngramsPay = ngramsPay || strings.HasPrefix(p.ID, "ngram") && edits.Low > 1
		if strings.HasPrefix(p.ID, "draft") {
			if drafterTried = true; p.Gain != nil && p.Gain.Low > 1 {
				t.Errorf("%s pays", p.ID)
			}
		}
	}
	if !ngramsPay || !drafterTried || report.Search.Seconds > budget.Seconds() {
		t.Errorf("n-grams pay for code edits: %v; the drafter was tried: %v; it took %.0f s", ngramsPay, drafterTried, report.Search.Seconds)
	}
}

func showGain(g *tuneGain, known bool) string {
	if !known {
		return "-"
	}
	return fmt.Sprintf("%.2f (%.2f–%.2f)", g.Ratio, g.Low, g.High)
}
