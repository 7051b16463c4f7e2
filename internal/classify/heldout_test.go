package classify_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/draftgate/draftgate/internal/classify"
)

// The floors are the measured figures, less about two points for retraining's
// noise. Misses are never printed: a model tuned on them would spoil the set.
func TestHeldOutAccuracy(t *testing.T) {
	checkAccuracy(t, "testdata/heldout", map[string]float64{
		"en": 0.94, "de": 0.94, "es": 0.92, "fr": 0.96, "ja": 0.98, "ru": 0.88, "zh": 0.94,
	})
}

// The model was tuned and calibrated on these prompts, so this only guards against
// a step back.
func TestLongPromptAccuracy(t *testing.T) {
	checkAccuracy(t, "testdata/long", map[string]float64{"en": 0.89, "de": 0.86, "es": 0.88, "fr": 0.90, "ja": 0.92})
}

// checkAccuracy scores a folder's prompts against a floor for each language.
func checkAccuracy(t *testing.T, folder string, floors map[string]float64) {
	t.Helper()
	const maxCalibrationError = 0.05

	names, err := filepath.Glob(folder + "/*.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	count, right := map[string]float64{}, map[string]float64{}
	var total float64
	var overconfidence [10]float64 // by tenth of confidence
	for _, name := range names {
		file, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		for line := range bytes.Lines(file) {
			var row struct{ Prompt, Category, Lang, Language string }
			if err := json.Unmarshal(line, &row); err != nil {
				t.Fatal(err)
			}
			language := cmp.Or(row.Lang, row.Language)
			result := classify.Text([]byte(row.Prompt))
			bin := &overconfidence[min(int(result.Confidence*10), 9)]
			*bin += result.Confidence
			total++
			count[language]++
			if result.Category == row.Category {
				right[language]++
				*bin--
			}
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
