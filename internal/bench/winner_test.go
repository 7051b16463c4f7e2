package bench

import (
	"bytes"
	"strings"
	"testing"
)

// raced returns a result in which each target took so many milliseconds for each request.
func raced(labels []string, millis ...[]float64) *Result {
	r := &Result{}
	for i, label := range labels {
		r.Entries = append(r.Entries, Entry{Target: label, Concurrency: 1})
		for repeat, ms := range millis[i] {
			r.Runs = append(r.Runs, Run{Phase: label, Repeat: repeat, Concurrency: 1, PredictedN: 101, PredictedMS: ms})
		}
	}
	return r
}

func TestAWinnerMustBeClearOfNoise(t *testing.T) {
	steady := []float64{100, 100, 100, 100, 100, 100, 100, 100}
	slow := []float64{150, 140, 160, 150, 155, 145, 150, 150}
	noisy := []float64{150, 70, 160, 80, 140, 90, 130, 125}
	for name, c := range map[string]struct {
		millis          [][]float64
		winner, verdict string
	}{
		"a clear lead":     {[][]float64{slow, steady}, "b", "Fastest at concurrency 1: b. On the median request it is 1.50 times as fast as a"},
		"a lead in noise":  {[][]float64{noisy, steady}, "", "No clear winner"},
		"a steady 1%":      {[][]float64{{101, 101, 101, 101, 101, 101}, steady}, "", "not a sure lead"},
		"too few requests": {[][]float64{slow[:5], steady}, "", "5 requests in common"},
		"two lead a third": {[][]float64{slow, steady, noisy}, "", "as fast as c"},
	} {
		winner, verdict := raced([]string{"a", "b", "c"}[:len(c.millis)], c.millis...).winner()
		if winner != c.winner || !strings.Contains(verdict, c.verdict) {
			t.Errorf("%s: got %q, %q", name, winner, verdict)
		}
	}
	if winner, verdict := raced([]string{"a"}, steady).winner(); winner+verdict != "" {
		t.Errorf("a lone target: got %q, %q", winner, verdict)
	}
}

func TestLongLabelsAreNumberedInALegend(t *testing.T) {
	const stem = "qwen3-coder-30b-a3b-instruct-depth-"
	var page bytes.Buffer
	r := raced([]string{stem + "2", stem + "4"}, []float64{9, 9, 9, 9, 9, 9}, []float64{5, 5, 5, 5, 5, 5})
	if err := r.WriteHTML(&page); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"<b>#1</b> " + stem + "2</li>", "<b>#2</b> " + stem + "4 <mark>fastest</mark>", "<span>#2</span>", `"target">#1<`} {
		if !strings.Contains(page.String(), want) {
			t.Errorf("the page lacks %q", want)
		}
	}
}
