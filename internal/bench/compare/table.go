package compare

import (
	"fmt"
	"io"
	"text/tabwriter"
)

// WriteTable writes the groups and the verdict for a terminal.
func (r *Report) WriteTable(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "Before: %s\nAfter:  %s\n\n", r.Before, r.After)
	for _, g := range r.Groups {
		outputs := "unknown"
		if g.OutputsMatch != nil {
			outputs = matchWord(*g.OutputsMatch)
		}
		fmt.Fprintf(table, "%s: pairs %d, outputs %s, draft counts %s\n", g.Key, g.Pairs, outputs, matchWord(g.DraftCountsMatch))
		fmt.Fprintln(table, "  METRIC\tBEFORE (RANGE)\tAFTER (RANGE)\tRATIO\t95% INTERVAL\tVERDICT")
		for _, metric := range metrics {
			m, ok := g.Metrics[metric.name]
			if !ok {
				continue
			}
			verdict := string(m.Verdict)
			if m.Pairs < MinPairs {
				verdict += fmt.Sprintf(" (under %d pairs)", MinPairs)
			}
			fmt.Fprintf(table, "  %s\t%s\t%s\t%.3f\t%.3f to %.3f\t%s\n", metric.label,
				spread(m.BeforeMedian, m.BeforeRange), spread(m.AfterMedian, m.AfterRange), m.Ratio, m.Interval[0], m.Interval[1], verdict)
		}
		fmt.Fprintln(table)
	}
	verdict := string(r.Verdict)
	if r.Simulated {
		verdict += " (simulated)"
	}
	fmt.Fprintln(table, "Verdict:", verdict)
	return table.Flush()
}

func matchWord(match bool) string {
	if match {
		return "match"
	}
	return "differ"
}

func spread(median float64, bounds [2]float64) string {
	places := 1
	if median < 10 {
		places = 3
	}
	return fmt.Sprintf("%.*f (%.*f to %.*f)", places, median, places, bounds[0], places, bounds[1])
}
