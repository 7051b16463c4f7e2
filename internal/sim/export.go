package sim

import (
	"encoding/json"
	"io"

	"github.com/draftgate/draftgate/profiles"
)

// WriteJSON writes the requests for a load generator to replay. A turn's
// acceptance is the true one at its conversation's start.
func (w *Workload) WriteJSON(out io.Writer) error {
	type turn struct {
		Pause      float64           `json:"pause_s"`
		Prompt     int               `json:"prompt_tokens"`
		Output     int               `json:"output_tokens"`
		Label      profiles.Category `json:"label"`
		Acceptance float64           `json:"acceptance"`
	}
	type conversation struct {
		Start    float64           `json:"start_s"`
		Category profiles.Category `json:"category"`
		Turns    []turn            `json:"turns"`
	}
	file := struct {
		Version       int            `json:"version"`
		System        int            `json:"system_tokens"`
		Conversations []conversation `json:"conversations"`
	}{Version: 1, System: w.System}
	for i := range w.Conversations {
		c := &w.Conversations[i]
		var turns []turn
		for n, t := range c.Turns {
			turns = append(turns, turn{t.Pause.Seconds(), t.Prompt, t.Output, t.Label, w.Acceptance(c, n, c.Start)})
		}
		file.Conversations = append(file.Conversations, conversation{c.Start.Seconds(), c.Category, turns})
	}
	return json.NewEncoder(out).Encode(file)
}
