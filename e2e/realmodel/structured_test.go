package realmodel

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/draftgate/draftgate/e2e/harness"
	"github.com/draftgate/draftgate/e2e/sdk"
)

const placeSchema = `{"type":"object","additionalProperties":false,"required":["city","unit"],"properties":{
	"city":{"type":"string","minLength":1,"maxLength":24},"unit":{"type":"string","enum":["celsius","fahrenheit"]}}}`

// checkPlace holds text to placeSchema.
func checkPlace(t *testing.T, text []byte) {
	t.Helper()
	var place map[string]string
	err := json.Unmarshal(text, &place)
	if n := len([]rune(place["city"])); err != nil || len(place) != 2 || n < 1 || n > 24 || !slices.Contains([]string{"celsius", "fahrenheit"}, place["unit"]) {
		t.Fatalf("%q doesn't fit the schema (%v)", text, err)
	}
	fmt.Printf("%s: %s\n", t.Name(), bytes.Join(bytes.Fields(text), []byte(" ")))
}

// The backend speculates, as a grammar and a draft have to agree.
func TestStructuredOutput(t *testing.T) {
	if *binary == "" {
		t.Skip("needs the real model; run e2e/realmodel/run --structured")
	}
	model := harness.Path(".tools/smollm2/q8_0.gguf")
	backend := harness.StartLlama(t, "--model", model, "--ctx-size", "1024", "--parallel", "1",
		"--spec-type", "ngram-simple", "--spec-ngram-simple-size-n", "3", "--spec-ngram-simple-size-m", "8",
		"--jinja", "--chat-template-file", harness.Path("e2e/realmodel/tools.jinja"))
	gateway := startGateway(t, backend.URL)
	call := sdk.Call{BaseURL: gateway.URL, APIKey: "unused", Chat: harness.Chat{
		Model: "smol", MaxTokens: 96, Prompt: "Call the function record with the city Paris and the unit celsius.",
	}}

	for _, name := range sdk.Frameworks {
		t.Run("tool/"+name, func(t *testing.T) {
			call := call
			call.Tool = json.RawMessage(placeSchema)
			got := sdk.Framework(t, name).Must(t, call)
			if len(got.ToolCalls) == 0 {
				t.Fatalf("no tool was called; the text is %q", got.Text)
			}
			checkPlace(t, got.ToolCalls[0])
		})
	}
	t.Run("schema", func(t *testing.T) {
		call.Prompt, call.Schema = "Give the capital of France and its unit of temperature, as JSON.", json.RawMessage(placeSchema)
		checkPlace(t, []byte(sdk.Framework(t, "langchain").Must(t, call).Text))
	})
}
