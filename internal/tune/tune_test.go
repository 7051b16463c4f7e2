package tune

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/draftgate/draftgate/internal/bench"
	"github.com/draftgate/draftgate/internal/bench/compare"
	"github.com/draftgate/draftgate/profiles"
)

// A fakeRouter has presets d0 to d3. A reply is 120 tokens after the first.
type fakeRouter struct {
	counters bool
	onChat   func(preset string) // may abort the reply

	mu      sync.Mutex
	loaded  string
	replies int
}

func (f *fakeRouter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var body struct{ Model string }
	_ = json.NewDecoder(r.Body).Decode(&body) // A GET has none.
	switch r.URL.Path {
	case "/models":
		var list []any
		for depth := range 4 {
			name, status, args := fmt.Sprint("d", depth), "unloaded", []string{"llama-server", "--model", "m.gguf"}
			if name == f.loaded {
				status = "loaded"
			}
			if depth > 0 {
				args = append(args, "--spec-type", "draft-mtp", "--spec-draft-n-max", strconv.Itoa(depth))
			}
			list = append(list, map[string]any{"id": name, "status": map[string]any{"value": status, "args": append(args, "--alias", name)}})
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"data": list})
	case "/models/load":
		f.loaded, f.replies = body.Model, 0
	case "/metrics":
		if f.counters {
			fmt.Fprintf(w, "llamacpp:spec_decode_num_drafts_total %d\n", 1000+100*f.replies)
			for position, n := range []int{70, 30, 0} {
				fmt.Fprintf(w, "llamacpp:spec_decode_num_accepted_tokens_per_pos_total{position=\"%d\"} %d\n", position, n*f.replies)
			}
		}
	case "/v1/chat/completions":
		if body.Model != f.loaded || r.URL.Query().Get("autoload") != "false" {
			http.Error(w, "not loaded, or it could autoload", http.StatusBadRequest)
			return
		}
		if f.onChat != nil {
			f.onChat(body.Model)
		}
		f.replies++
		depth := int(body.Model[1] - '0')
		steps, ms := []int{120, 75, 60, 50}[depth], []int{1200, 1000, 800, 960}[depth]
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, `data: {"choices":[{"index":0,"delta":{"content":"a"},"finish_reason":"length"}],"timings":{"prompt_n":9,"prompt_ms":1,`+
			`"predicted_n":121,"predicted_ms":%d,"draft_n":%d,"draft_n_accepted":%d}}`+"\n\ndata: [DONE]\n\n", ms, steps*depth, 120-steps)
	}
}

// setUp returns options that tune a catalogue of those depths on the server.
func setUp(t *testing.T, f *fakeRouter, depths ...int) Options {
	t.Helper()
	server := httptest.NewServer(f)
	t.Cleanup(server.Close)
	text := "profiles:\n"
	for _, depth := range depths {
		text += fmt.Sprintf("  - id: d%d\n    artifact: m.gguf\n    command_env: {SPEC_TYPE: draft-mtp, SPEC_DRAFT_N_MAX: %[1]d}\n", depth)
	}
	file := filepath.Join(t.TempDir(), "profiles.yaml")
	mustWrite(t, file, text)
	return Options{
		File: file, Server: server.URL, LoadTimeout: time.Minute, Progress: io.Discard,
		Suite: bench.Options{Prompts: bench.Suite()[:6], MaxTokens: 121, Repeats: 3},
	}
}

func mustWrite(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Error(err)
	}
}

func statuses(t *testing.T, path string) (all []string) {
	t.Helper()
	for _, p := range mustParse(t, mustRead(t, path)).Profiles {
		all = append(all, p.Status)
	}
	return all
}

func TestFillsInANewFile(t *testing.T) {
	f := &fakeRouter{loaded: "d1"}
	o := setUp(t, f, 1, 2, 3)
	original := mustRead(t, o.File)
	report, err := Run(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	output := strings.TrimSuffix(o.File, ".yaml") + ".tuned.yaml"
	want := profiles.Measured{
		TokensPerSecond: new(150.0), TargetTokensPerSecond: new(100.0), Speedup: new(1.5), Acceptance: new(0.5),
		TokensPerStep: new(2.0), AcceptanceByPosition: []float64{0.6, 0.4}, Shape: new("c1_18x121_streaming_chat"),
	}
	if diff := cmp.Diff(want, mustParse(t, mustRead(t, output)).Profiles[1].Measured); diff != "" {
		t.Error(diff)
	}
	if got := statuses(t, output); !slices.Equal(got, []string{statusFallback, statusSingle, statusSlower}) {
		t.Errorf("statuses: %q", got)
	}
	if mustRead(t, o.File) != original || f.loaded != "d1" {
		t.Errorf("the catalogue changed, or the server was left on %s", f.loaded)
	}
	if c, err := compare.Files(report.Files[:1], "d0", "d2", 1); err != nil || c.Groups[0].Metrics[compare.Decode].Ratio != 1.5 {
		t.Errorf("comparing two presets of the evidence: %+v, %v", c, err)
	}
	if _, err := Run(t.Context(), o); err == nil || !strings.Contains(err.Error(), "exists") {
		t.Errorf("a second run gave %v", err)
	}
}

func TestAcceptanceByPosition(t *testing.T) {
	for _, test := range []struct {
		source   string
		counters bool
		sweep    []int
		want     []float64
	}{
		{fromCounters, true, []int{1}, []float64{0.7, 0.3}},
		{fromSweep, false, []int{1, 3}, []float64{0.6, 0.4}},
		{fromNowhere, false, nil, nil},
	} {
		t.Run(test.source, func(t *testing.T) {
			o := setUp(t, &fakeRouter{counters: test.counters}, 2)
			o.Sweep, o.InPlace = test.sweep, true
			if _, err := Run(t.Context(), o); err != nil {
				t.Fatal(err)
			}
			text := mustRead(t, o.File)
			if got := mustParse(t, text).Profiles[0].Measured.AcceptanceByPosition; !slices.Equal(got, test.want) || !strings.Contains(text, "_source: "+test.source) {
				t.Errorf("want %v in:\n%s", test.want, text)
			}
		})
	}
}

func TestFailuresDamageNothing(t *testing.T) {
	dieAt := func(name string) *fakeRouter {
		return &fakeRouter{onChat: func(preset string) {
			if preset == name {
				panic(http.ErrAbortHandler)
			}
		}}
	}
	t.Run("a profile dies", func(t *testing.T) {
		o := setUp(t, dieAt("d2"), 1, 2, 3)
		o.InPlace = true
		_, err := Run(t.Context(), o)
		if err == nil || !strings.Contains(err.Error(), "d2 (") || !strings.Contains(err.Error(), "2 of 3 profiles") {
			t.Errorf("got %v", err)
		}
		if got := statuses(t, o.File); !slices.Equal(got, []string{statusMeasured, "", statusMeasured}) {
			t.Errorf("statuses: %q", got)
		}
	})
	t.Run("the baseline dies", func(t *testing.T) {
		o := setUp(t, dieAt("d0"), 1)
		o.InPlace = true
		original := mustRead(t, o.File)
		if _, err := Run(t.Context(), o); err == nil || mustRead(t, o.File) != original {
			t.Errorf("got %v and:\n%s", err, mustRead(t, o.File))
		}
	})
	t.Run("partial results replace no other catalogue", func(t *testing.T) {
		o := setUp(t, dieAt("d2"), 1, 2)
		o.Output, o.Force = o.File+".old", true
		mustWrite(t, o.Output, "earlier")
		report, err := Run(t.Context(), o)
		if err == nil || mustRead(t, o.Output) != "earlier" || statuses(t, report.Files[1])[0] != statusMeasured {
			t.Errorf("got %+v, %v", report, err)
		}
	})
	t.Run("the file is saved meanwhile", func(t *testing.T) {
		f := &fakeRouter{}
		o := setUp(t, f, 1)
		o.InPlace, f.onChat = true, func(string) { mustWrite(t, o.File, "edited") }
		report, err := Run(t.Context(), o)
		if err == nil || mustRead(t, o.File) != "edited" || statuses(t, report.Files[1])[0] != statusSingle {
			t.Errorf("got %+v, %v", report, err)
		}
	})
	t.Run("the presets don't match", func(t *testing.T) {
		o := setUp(t, &fakeRouter{}, 1, 2, 7)
		mustWrite(t, o.File, strings.Replace(mustRead(t, o.File), "MAX: 1", "MAX: 3", 1))
		o.Sweep = []int{5}
		_, err := Run(t.Context(), o)
		for _, want := range []string{"d1: the server's preset has depth 1, and the catalogue 3", "d2: the server has no preset like it at depth 5", "d7: the server has no preset of that name"} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("no %q in %v", want, err)
			}
		}
	})
}

func TestKeepsAWindowsFileAsSaved(t *testing.T) {
	o := setUp(t, &fakeRouter{}, 1)
	saved := "\ufeff" + strings.ReplaceAll(mustRead(t, o.File), "\n", "\r\n")
	mustWrite(t, o.File, saved)
	o.InPlace = true
	if _, err := Run(t.Context(), o); err != nil {
		t.Fatal(err)
	}
	if got := mustRead(t, o.File); !strings.HasPrefix(got, saved) || len(got) == len(saved) || strings.Count(got, "\n") != strings.Count(got, "\r\n") {
		t.Errorf("got %q", got)
	}
}

// One round can't tell a lead of 20% from noise. Three can, and each runs on a new process.
func TestCallsNoiseNoise(t *testing.T) {
	for repeats, want := range map[int][]string{1: {statusBestPlain, statusUnclear}, 3: {statusBaseline, statusSingle}} {
		f := &fakeRouter{}
		o := setUp(t, f, 0, 1)
		o.Suite.Repeats = repeats
		mostReplies := 0
		f.onChat = func(string) { mostReplies = max(mostReplies, f.replies+1) }
		report, err := Run(t.Context(), o)
		if err != nil {
			t.Fatal(err)
		}
		if got := statuses(t, report.Files[1]); !slices.Equal(got, want) || report.Profiles[1].Gain.Rounds != repeats {
			t.Errorf("%d rounds gave %q and %+v", repeats, got, report.Profiles[1].Gain)
		}
		if mostReplies != 1+len(o.Suite.Prompts) {
			t.Errorf("one process gave %d replies to a warm-up and %d prompts", mostReplies, len(o.Suite.Prompts))
		}
	}
}

func TestReferencesAreShared(t *testing.T) {
	var got []string
	for _, p := range withReferences(mustParse(t, mustRead(t, "../../deploy/examples/profiles.yaml")).Profiles[:2], []int{1, 2, 3}) {
		got = append(got, strings.TrimPrefix(p.ID, "agents_a1_iq4_xs_mtp_graft_headq6_c1_"))
	}
	if want := []string{"speed", "acceptance", "speed_at_depth_0", "speed_at_depth_3"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
