package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/draftgate/draftgate/internal/textfile"
	"github.com/draftgate/draftgate/router"
)

var reasonWords = map[router.Reason]string{
	router.ReasonFastest:  "it is predicted to finish soonest there",
	router.ReasonLoad:     "a faster pool is busy",
	router.ReasonAffinity: "that backend holds the conversation's cache",
	router.ReasonFallback: "drafts are failing on the pool that it would usually go to",
	router.ReasonProbe:    "that pool needs measuring",
	router.ReasonRule:     "a routing rule sends it there",
	router.ReasonPinned:   "the request is pinned to that pool",
	router.ReasonFailover: "an earlier attempt failed",
	router.ReasonControl:  "an experiment's control is choosing just now, not draftgate",
}

func writeExplanation(w io.Writer, e *router.Explanation) error {
	out := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	line := func(cells ...string) {
		for i := range cells {
			cells[i] = textfile.Printable(cells[i])
		}
		fmt.Fprintln(out, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
	}
	line(fmt.Sprintf("This reads as %s, and would go to pool %s of model %s, on %s.", e.Category, e.Pool, e.Model, e.Backend))
	line(fmt.Sprintf("Why: %s (%s).", cmp.Or(reasonWords[e.Reason], "the gateway gave a reason that this command doesn't know"), e.Reason))
	line(fmt.Sprintf("It expects about %d tokens in and %d out, and predicts these times:", e.PromptTokens, e.OutputTokens))
	line()
	line("POOL", "BACKEND", "WAIT", "PREFILL", "DECODE", "TOTAL", "NOTES")
	for i := range e.Candidates {
		c := &e.Candidates[i]
		line(c.Pool, c.Backend, predictedTime(c.WaitMillis), predictedTime(c.PrefillMillis), predictedTime(c.DecodeMillis),
			predictedTime(c.Millis), cmp.Or(candidateNotes(c), "-"))
	}
	if len(e.Excluded) > 0 {
		line()
		line("LEFT OUT", "BACKEND", "WHY")
	}
	for _, x := range e.Excluded {
		line(x.Pool, x.Backend, x.Why)
	}
	return out.Flush()
}

func candidateNotes(c *router.Prediction) string {
	var notes []string
	note := func(applies bool, text string) {
		if applies {
			notes = append(notes, text)
		}
	}
	note(c.Chosen, "chosen")
	note(c.Fallback, "its drafts are failing")
	note(c.Warm, "holds the conversation's cache")
	note(!c.Measured, "a guess, as it hasn't been measured")
	note(c.OverheadMillis >= 1, predictedTime(c.OverheadMillis)+" of overhead")
	note(c.OthersMillis >= 1, "would delay others by "+predictedTime(c.OthersMillis))
	return strings.Join(notes, "; ")
}

func predictedTime(millis float64) string {
	if millis < 999.5 {
		return fmt.Sprintf("%.0f ms", millis)
	}
	return fmt.Sprintf("%.2f s", millis/1000)
}
