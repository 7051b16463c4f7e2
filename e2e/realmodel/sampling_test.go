package realmodel

import (
	"fmt"
	"testing"
)

// checkSamplingFields sends fields that vLLM refuses while it speculates. A stream
// is tried apart from a whole reply, because its refusal comes with status 200.
func (r *rig) checkSamplingFields(t *testing.T) {
	// With several tries, a gateway that doesn't know can't pass by luck.
	const tries = 3
	progress("sending min_p and logit_bias")
	r.out.printf(t, "\n## Sampling fields that the speed server refuses\n")
	row := r.out.table(t, "Field | Streamed | The speed server, asked directly | Through draftgate")
	allAnswered := true
	for _, field := range []struct {
		name  string
		value any
	}{{"min_p", 0.1}, {"logit_bias", map[string]int{"504": -5}}} {
		for _, stream := range []bool{true, false} {
			try := func(via route, p prompt) result {
				request := chatRequest(p, 2)
				request[field.name], request["temperature"] = field.value, 0.7 // vLLM drops min_p when greedy
				if stream {
					request["stream"], request["stream_options"] = true, map[string]bool{"include_usage": true}
				}
				return send(t.Context(), via, p, request)
			}
			direct := "refuses"
			if try(r.speed.route, r.prompts[0]).Error == "" {
				direct = "answers"
			}
			var results []result
			for _, p := range r.prompts[:tries] {
				results = append(results, r.out.record(t, fmt.Sprint(field.name, ", stream ", stream), try(r.viaGateway(), p)))
			}
			answered := len(servedBy(baseline, results))
			row("`%s` | %t | %s | the baseline answered %d of %d", field.name, stream, direct, answered, tries)
			allAnswered = allAnswered && answered == tries
		}
	}
	r.out.verdict(t, allAnswered, "the baseline answers every one")
}
