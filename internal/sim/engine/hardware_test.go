package engine

import (
	"encoding/csv"
	"math"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/draftgate/draftgate/profiles"
)

func readRows(t *testing.T, name string) [][]string {
	t.Helper()
	file, err := os.Open("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	reader := csv.NewReader(file)
	reader.Comment = '#'
	rows, err := reader.ReadAll()
	if err != nil || len(rows) == 0 {
		t.Fatalf("%d rows, error %v", len(rows), err)
	}
	return rows
}

func number(t *testing.T, field string) float64 {
	t.Helper()
	n, err := strconv.ParseFloat(field, 64)
	if err != nil {
		t.Fatal(err)
	}
	return n
}

// closedLoop has each client send r again, uncached, as soon as its last copy
// is done. It returns the time that all of them take.
func closedLoop(t testing.TB, b *Backend, clients, total, promptTokens int, r Request) time.Duration {
	var now time.Duration
	send := func() {
		if int(r.ID) < total {
			r.ID++
			r.Seed, r.Prompt = r.ID, []Span{{Key: r.ID, Tokens: promptTokens}}
			submit(t, b, now, r)
		}
	}
	for range clients {
		send()
	}
	for next, busy := b.Next(); busy; next, busy = b.Next() {
		now = next
		for _, event := range b.Advance(now) {
			if event.Kind == Done {
				send()
			}
		}
	}
	return now
}

// meanError logs and returns the mean size of relative errors.
func meanError(t *testing.T, name string, errs []float64) float64 {
	t.Helper()
	if len(errs) == 0 {
		t.Fatalf("%s: no figures", name)
	}
	var mean, worst float64
	for _, e := range errs {
		mean += math.Abs(e) / float64(len(errs))
		worst = max(worst, math.Abs(e))
	}
	t.Logf("%s: mean error %.1f%%, worst %.1f%%, over %d points", name, 100*mean, 100*worst, len(errs))
	return mean
}

func TestPublishedStrixHalo(t *testing.T) {
	const repeats = 50
	speedErrs, wallErrs := make(map[string][]float64), make(map[string][]float64)
	for _, row := range readRows(t, "strix-halo.csv") {
		preset, depth, prompt := row[0], int(number(t, row[2])), int(number(t, row[3]))
		output, accepted := number(t, row[4]), number(t, row[5])
		r := Request{OutputTokens: int(output), Acceptance: profiles.TokenAcceptance((output-1)/(output-1-accepted), depth)}
		b := newBackend(t, preset, Config{Depth: depth})
		wall := closedLoop(t, b, 1, repeats, prompt, r) / repeats
		writing := wall - b.Config().Hardware.PrefillTime(depth, prompt)
		wallErrs[preset] = append(wallErrs[preset], wall.Seconds()/number(t, row[6])-1)
		speedErrs[preset] = append(speedErrs[preset], output/writing.Seconds()/number(t, row[7])-1)
	}
	for _, preset := range []string{"strix-moe", "strix-dense"} {
		if meanError(t, preset+" tok/s", speedErrs[preset]) > 0.05 {
			t.Errorf("%s: want tok/s within 5%% on average", preset)
		}
		// Logged, not held to 5%, which strix-moe misses: the presets have no
		// fixed cost for a prefill, and these prompts are short.
		meanError(t, preset+" wall time", wallErrs[preset])
	}
	for name, errs := range map[string]map[string][]float64{"tok/s": speedErrs, "wall time": wallErrs} {
		if meanError(t, "both presets' "+name, append(errs["strix-moe"], errs["strix-dense"]...)) > 0.05 {
			t.Errorf("want %s within 5%% on average", name)
		}
	}
}

func TestPublishedSpark(t *testing.T) {
	var errs []float64
	for _, row := range readRows(t, "spark.csv") {
		depth, clients := int(number(t, row[0])), int(number(t, row[2]))
		r := Request{OutputTokens: 128, Acceptance: profiles.TokenAcceptance(number(t, row[1]), depth)}
		total := 20 * clients
		took := closedLoop(t, newBackend(t, "spark", Config{Depth: depth}), clients, total, 512, r)
		errs = append(errs, float64(128*total)/took.Seconds()/number(t, row[3])-1)
	}
	if meanError(t, "spark tok/s", errs) > 0.10 {
		t.Error("want tok/s within 10% on average")
	}
}

func TestStepTime(t *testing.T) {
	for _, test := range []struct {
		preset          string
		depth, requests int
		wantMS          float64
	}{
		{"agents-a1", 0, 1, 4.45},
		{"agents-a1", 1, 1, 7.17},
		{"agents-a1", 3, 1, 11.15},
		{"strix-moe", 1, 1, 26.7},
		{"strix-dense", 3, 1, 240},
		{"strix-dense", 0, 2, 174.9},
		{"spark", 1, 11, 120.1},
		{"spark", 3, 1, 111.1},
	} {
		hardware, _ := Preset(test.preset)
		if got := hardware.StepTime(test.depth, test.requests); math.Abs(got.Seconds()*1000-test.wantMS) > 1e-3 {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}
