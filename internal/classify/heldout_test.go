package classify_test

import (
	"bytes"
	"encoding/json"
	"math"
	"os"
	"testing"

	"github.com/draftgate/draftgate/internal/classify"
)

// The floors are the measured figures, less about two points for retraining's
// noise. Misses are never printed: a model tuned on them would spoil the set.
func TestHeldOutAccuracy(t *testing.T) {
	floors := map[string]float64{"en": 0.91, "de": 0.94, "es": 0.94, "fr": 0.94, "ja": 0.94, "ru": 0.96, "zh": 0.90}
	const maxCalibrationError = 0.07

	file, err := os.ReadFile("testdata/heldout/prompts.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	count, right := map[string]float64{}, map[string]float64{}
	var total float64
	var overconfidence [10]float64 // by tenth of confidence
	for line := range bytes.Lines(file) {
		var row struct{ Prompt, Category, Language string }
		if err := json.Unmarshal(line, &row); err != nil {
			t.Fatal(err)
		}
		result := classify.Text([]byte(row.Prompt))
		bin := &overconfidence[min(int(result.Confidence*10), 9)]
		*bin += result.Confidence
		total++
		count[row.Language]++
		if result.Category == row.Category {
			right[row.Language]++
			*bin--
		}
	}
	for language, floor := range floors {
		if count[language] == 0 || right[language]/count[language] < floor {
			t.Errorf("%s: %v of %v right, want a share of %v", language, right[language], count[language], floor)
		}
	}
	var gap float64
	for _, bin := range overconfidence {
		gap += math.Abs(bin)
	}
	if got := gap / total; got > maxCalibrationError {
		t.Errorf("calibration error = %.3f, want at most %v", got, maxCalibrationError)
	}
}
