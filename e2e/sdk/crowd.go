package sdk

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/draftgate/draftgate/e2e/harness"
)

// A Known is a model, with the answers that its file gives on a llama-server of its own.
type Known struct {
	name    string
	embeds  bool
	answers []answer
}

// An answer is what a prompt got. It is also the output of crowd.py.
type answer struct {
	prompt       string
	Text         string    `json:"text"`
	FinishReason string    `json:"finish_reason"`
	Vector       []float64 `json:"vector"`
	Error        string    `json:"error"`
}

const (
	knownPrompts = 6
	knownTokens  = 12
	// clearLead is how far, in log probability, each token of a known answer is ahead
	// of the next best. Batching and drafts change the arithmetic by much less, so
	// they can't change the text.
	clearLead = 0.1
)

// KnownChat asks a chat model's file directly for its greedy answers. Name is what
// the gateway calls it.
func KnownChat(t testing.TB, name, file string) Known {
	t.Helper()
	server := harness.StartLlama(t, "--model", file, "--ctx-size", "1024")
	defer server.Kill()
	known := Known{name: name}
	for n := 0; len(known.answers) < knownPrompts; n++ {
		if n == 50*knownPrompts {
			t.Fatalf("%s has too few answers in which every token has a clear lead", file)
		}
		prompt := fmt.Sprintf("Tell me story number %d.", n)
		var reply struct {
			Choices [1]struct {
				Message  struct{ Content string }
				Logprobs struct {
					Content []struct {
						Top [2]struct{ Logprob float64 } `json:"top_logprobs"`
					}
				}
			}
		}
		post(t, server.URL+"/v1/chat/completions", &reply, map[string]any{
			"messages":   []map[string]string{{"role": "user", "content": prompt}},
			"max_tokens": knownTokens, "temperature": 0, "logprobs": true, "top_logprobs": 2,
		})
		lead, choice := math.Inf(1), reply.Choices[0]
		for _, token := range choice.Logprobs.Content {
			lead = min(lead, token.Top[0].Logprob-token.Top[1].Logprob)
		}
		if len(choice.Logprobs.Content) == knownTokens && lead >= clearLead {
			known.answers = append(known.answers, answer{prompt: prompt, Text: choice.Message.Content, FinishReason: "length"})
		}
	}
	return known
}

// KnownEmbedding is like [KnownChat], for an embedding model.
func KnownEmbedding(t testing.TB, name, file string) Known {
	t.Helper()
	server := harness.StartLlama(t, "--model", file, "--embeddings")
	defer server.Kill()
	known := Known{name: name, embeds: true}
	for n := range knownPrompts {
		prompt := fmt.Sprintf("Passage number %d.", n)
		var reply struct {
			Data [1]struct{ Embedding []float64 }
		}
		post(t, server.URL+"/v1/embeddings", &reply, map[string]any{"input": prompt})
		if len(reply.Data[0].Embedding) == 0 {
			t.Fatalf("%s gave no embedding", file)
		}
		known.answers = append(known.answers, answer{prompt: prompt, Vector: reply.Data[0].Embedding})
	}
	return known
}

func post(t testing.TB, url string, reply, request any) {
	t.Helper()
	resp, err := harness.Post(t.Context(), url, request, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if err := json.NewDecoder(resp.Body).Decode(reply); err != nil {
		t.Fatal(err)
	}
}

func (a answer) matches(b answer) bool {
	near := func(x, y float64) bool { return math.Abs(x-y) < 1e-3 }
	return a.Error == b.Error && a.Text == b.Text && a.FinishReason == b.FinishReason && slices.EqualFunc(a.Vector, b.Vector, near)
}

// Crowd has several clients of the Python SDK ask the gateway at baseURL for the
// models at random, streaming half of the chats. The test fails unless every
// reply is, in full, the known answer of the model that was asked for.
func Crowd(t testing.TB, baseURL string, clients, requests int, models ...Known) {
	t.Helper()
	mustDiffer(t, models)
	type call struct {
		harness.Chat
		Embed bool `json:"embed"`
		want  answer
	}
	random := rand.New(rand.NewPCG(1, 2))
	calls := make([]call, requests)
	for i := range calls {
		model := models[random.IntN(len(models))]
		want := model.answers[random.IntN(len(model.answers))]
		chat := harness.Chat{Model: model.name, Prompt: want.prompt, MaxTokens: knownTokens, Stream: random.IntN(2) == 0}
		calls[i] = call{chat, model.embeds, want}
	}
	file := filepath.Join(t.TempDir(), "calls.json")
	input, _ := json.Marshal(calls) // It holds only strings and numbers.
	if err := os.WriteFile(file, input, 0o600); err != nil {
		t.Fatal(err)
	}

	output, _ := harness.Run(t, harness.Tool(t, "python"), harness.Path("e2e/sdk/crowd.py"), baseURL, strconv.Itoa(clients), file)
	var answers []answer
	if err := json.Unmarshal([]byte(output), &answers); err != nil || len(answers) != requests {
		t.Fatalf("got %d answers to %d requests: %v", len(answers), requests, err)
	}
	wrong := 0
	for i, got := range answers {
		if got.matches(calls[i].want) {
			continue
		}
		if wrong++; wrong <= 5 {
			t.Errorf("request %d, %+v:\n got %+v\nwant %+v", i, calls[i].Chat, got, calls[i].want)
		}
	}
	if wrong > 0 {
		t.Errorf("%d of %d replies were wrong", wrong, requests)
	}
}

// mustDiffer makes sure that an answer proves which model gave it.
func mustDiffer(t testing.TB, models []Known) {
	t.Helper()
	for i, model := range models {
		for _, other := range models[:i] {
			if slices.ContainsFunc(model.answers, func(a answer) bool { return slices.ContainsFunc(other.answers, a.matches) }) {
				t.Fatalf("%s and %s have an answer in common", model.name, other.name)
			}
		}
	}
}
