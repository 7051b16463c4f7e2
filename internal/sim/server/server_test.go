package server

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
)

const (
	chatPath = "/v1/chat/completions"
	hello    = `"messages":[{"role":"user","content":"Say something."}]`
)

func newServer(t *testing.T, options Options) *Server {
	t.Helper()
	s, err := New(options)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// do sends a POST, or a GET if the path says so.
func do(ctx context.Context, s *Server, path, body string) *httptest.ResponseRecorder {
	method := "POST"
	if rest, ok := strings.CutPrefix(path, "GET "); ok {
		method, path = "GET", rest
	}
	w := httptest.NewRecorder()
	s.ServeHTTP(w, httptest.NewRequestWithContext(ctx, method, path, strings.NewReader(body)))
	return w
}

func decode[T any](t *testing.T, data string) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(data), &v); err != nil {
		t.Fatalf("%v in %q", err, data)
	}
	return v
}

func chat(t *testing.T, s *Server, fields string) body {
	t.Helper()
	return decode[body](t, do(t.Context(), s, chatPath, "{"+fields+"}").Body.String())
}

// shapes gives the keys and types of a body, or of each event in a stream.
func shapes(t *testing.T, text string) (out []any) {
	var shape func(any) any
	shape = func(v any) any {
		switch v := v.(type) {
		case object:
			for key := range maps.Keys(v) {
				v[key] = shape(v[key])
			}
			return v
		case []any:
			for i := range v {
				v[i] = shape(v[i])
			}
			return v
		}
		return fmt.Sprintf("%T", v)
	}
	for event := range strings.SplitSeq(strings.TrimSpace(text), "\n\n") {
		if event == "data: [DONE]" {
			out = append(out, event)
		} else {
			out = append(out, shape(decode[any](t, strings.TrimPrefix(event, "data: "))))
		}
	}
	return out
}

// The files in testdata are replies of llama-server b9222, as curl -i shows them.
func TestLooksLikeLlamaServer(t *testing.T) {
	long := `"messages":[{"role":"user","content":"` + strings.Repeat("x", 6000) + `"}]`
	for capture, request := range map[string][2]string{
		"chat":                          {chatPath, `{` + hello + `,"max_tokens":12}`},
		"chat_max_tokens_1":             {chatPath, `{` + hello + `,"max_tokens":1}`},
		"chat_stream":                   {chatPath, `{` + hello + `,"max_tokens":8,"stream":true}`},
		"chat_stream_include_usage":     {chatPath, `{` + hello + `,"max_tokens":8,"stream":true,"stream_options":{"include_usage":true}}`},
		"completions":                   {"/v1/completions", `{"prompt":"once upon a time","max_tokens":8}`},
		"completions_stream":            {"/v1/completions", `{"prompt":"once upon a time","max_tokens":8,"stream":true}`},
		"error_context_exceeded_stream": {chatPath, `{` + long + `,"stream":true}`},
		"error_malformed_json":          {chatPath, `{"messages": [`},
		"error_missing_messages":        {chatPath, `{"model":"tiny"}`},
		"error_not_found":               {"GET /v1/nothing"},
		"health_ready":                  {"GET /health"},
		"slots_fresh":                   {"GET /slots"},
	} {
		t.Run(capture, func(t *testing.T) {
			data, err := os.ReadFile("testdata/" + capture + ".http")
			if err != nil {
				t.Fatal(err)
			}
			head, want, _ := strings.Cut(strings.ReplaceAll(string(data), "\r\n", "\n"), "\n\n")
			got := do(t.Context(), newServer(t, Options{Depth: 3, Slots: 2, Context: 1024, Speed: 100}), request[0], request[1])
			for _, line := range []string{fmt.Sprint("HTTP/1.1 ", got.Code), "Content-Type: " + got.Header().Get("Content-Type") + "\n"} {
				if !strings.Contains(head, line) {
					t.Errorf("got %q, want\n%s", line, head)
				}
			}
			if diff := cmp.Diff(shapes(t, want), shapes(t, got.Body.String())); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestTimingsMatchTheClock(t *testing.T) {
	for _, speed := range []float64{0.5, 1, 37} {
		synctest.Test(t, func(t *testing.T) {
			s := newServer(t, Options{Depth: 2, Speed: speed})
			start := time.Now()
			timings := chat(t, s, hello+`,"max_tokens":500`).Timings
			if took := time.Since(start).Seconds() * 1000; math.Abs(took-timings.PromptMS-timings.PredictedMS) > 0.01 {
				t.Errorf("speed %v: took %v ms, reported %+v", speed, took, timings)
			}
			steps := float64(timings.PredictedN - 1 - *timings.DraftNAccepted)
			if got := timings.PredictedMS / steps * speed; math.Abs(got-9.16) > 0.01 {
				t.Errorf("speed %v: a step took %v simulated ms", speed, got)
			}
		})
	}
}

func TestTextIsTheSameStreamedAndAtAnyDepth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		whole := chat(t, newServer(t, Options{}), hello).Choices[0]
		var streamed string
		stream := do(t.Context(), newServer(t, Options{Depth: 2, Speed: 10, Model: "@token@"}), chatPath, `{`+hello+`,"stream":true}`)
		for line := range strings.Lines(stream.Body.String()) {
			if strings.HasPrefix(line, "data: {") {
				token, _ := decode[body](t, line[len("data: "):]).Choices[0].Delta["content"].(string)
				streamed += token
			}
		}
		if streamed != whole.Message["content"] || !strings.HasPrefix(streamed, opening) || *whole.FinishReason != "stop" {
			t.Errorf("streamed %q, whole %+v", streamed, whole)
		}
	})
}

func TestLeavingFreesTheSlot(t *testing.T) {
	for _, stream := range []string{"false", "true"} {
		synctest.Test(t, func(t *testing.T) {
			s := newServer(t, Options{})
			check := func(running, waiting int) {
				t.Helper()
				synctest.Wait()
				if got := s.State(); got.Running != running || got.Waiting != waiting || got.Served != 0 {
					t.Errorf("got %+v, want %d running and %d waiting", got, running, waiting)
				}
			}
			for _, patience := range []time.Duration{time.Second, 3 * time.Second} {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				go do(ctx, s, chatPath, `{`+hello+`,"max_tokens":9000,"stream":`+stream+`}`)
				synctest.Wait()
			}
			check(1, 1)
			time.Sleep(2 * time.Second)
			check(1, 0)
			time.Sleep(2 * time.Second)
			check(0, 0)
		})
	}
}

func TestPromptCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer(t, Options{})
		const system = `"messages":[{"role":"system","content":"Be brief and kind."},`
		const question = system + `{"role":"user","content":[{"type":"text","text":"Why?"}]}`
		first := chat(t, s, question+`]`)
		next := chat(t, s, fmt.Sprintf(`%s,{"role":"assistant","content":%q,"tool_calls":null},{"role":"user","content":"And?"}]`,
			question, first.Choices[0].Message["content"]))
		other := chat(t, s, system+`{"role":"user","content":null}]`)
		got := []int{first.Timings.CacheN, next.Timings.CacheN, other.Usage.Details.CachedTokens}
		if diff := cmp.Diff([]int{0, first.Usage.TotalTokens, 9}, got); diff != "" {
			t.Errorf("cached tokens (-want +got):\n%s", diff)
		}
	})
}

func TestCollapseAndRecovery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer(t, Options{Depth: 1})
		for _, test := range []struct {
			control    string
			code, math float64
		}{
			{"/sim/recover", 0.95, 0.93},
			{"/sim/collapse?category=code", 0.1, 0.93},
			{"/sim/collapse?acceptance=0.5", 0.5, 0.5},
			{"/sim/recover?category=creative,math", 0.5, 0.93},
			{"/sim/recover", 0.95, 0.93},
		} {
			do(t.Context(), s, test.control, "")
			for category, want := range map[string]float64{"code": test.code, "math": test.math} {
				var got float64
				for range 50 {
					timings := chat(t, s, hello+`,"sim_category":"`+category+`"`).Timings
					got += float64(*timings.DraftNAccepted) / float64(*timings.DraftN) / 50
				}
				if math.Abs(got-want) > 0.05 {
					t.Errorf("after %s: %s has acceptance %.2f, want %v", test.control, category, got, want)
				}
			}
		}
	})
}

func TestBadRequests(t *testing.T) {
	s := newServer(t, Options{})
	for _, test := range []struct{ path, body, want string }{
		{"/sim/collapse?category=cod", "", "unknown category"},
		{"/sim/collapse?categories=code", "", "unknown parameter"},
		{"/sim/collapse?acceptance=NaN", "", "from 0 to 1"},
		{"/sim/collapse", `{"category":"code"}`, "use the query"},
		{chatPath, `{` + hello + `,"sim_category":"cod"}`, "unknown category"},
		{chatPath, `{` + hello + `,"n":2}`, "one choice"},
		{chatPath, `{"messages":[{"content":7}]}`, "must be text"},
		{"/v1/completions", `{}`, "'prompt' is required"},
	} {
		if got := do(t.Context(), s, test.path, test.body); got.Code != 400 || !strings.Contains(got.Body.String(), test.want) {
			t.Errorf("%+v: got %d %s", test, got.Code, got.Body)
		}
	}
	if got := s.State().Collapsed; len(got) > 0 {
		t.Errorf("a refused control collapsed %v", got)
	}
}

func TestReplayedRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer(t, Options{Depth: 2})
		for fields, want := range map[string]string{
			`"sim_output_tokens":31,"sim_acceptance":1`:                 "31 tokens, 20 accepted, stop",
			`"sim_output_tokens":31,"sim_acceptance":0,"max_tokens":99`: "31 tokens, 0 accepted, stop",
			`"sim_output_tokens":31,"sim_acceptance":1,"max_tokens":7`:  "7 tokens, 4 accepted, length",
		} {
			b := chat(t, s, hello+","+fields)
			if got := fmt.Sprintf("%d tokens, %d accepted, %s", b.Timings.PredictedN, *b.Timings.DraftNAccepted, *b.Choices[0].FinishReason); got != want {
				t.Errorf("%s: got %s, want %s", fields, got, want)
			}
		}
		for _, field := range []string{`"sim_acceptance":1.5`, `"sim_output_tokens":-1`} {
			if w := do(t.Context(), s, chatPath, "{"+hello+","+field+"}"); w.Code != 400 {
				t.Errorf("%s: got status %d", field, w.Code)
			}
		}
	})
}
