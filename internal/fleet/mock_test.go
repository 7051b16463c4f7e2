package fleet_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// A swapper is a server that holds one model at a time, as llama-server in router mode or
// as llama-swap. Its models' names say how they behave: "broken" fails to load, "cramped"
// gets half the context, "slow" loads when released, "resident" stays beside the others,
// and "remote" is a peer's.
// The prompt "hold" is answered when released, and "slowly" after a moment.
type swapper struct {
	*httptest.Server
	t         *testing.T
	llamaSwap bool
	names     []string
	release   chan struct{}

	mu      sync.Mutex
	status  map[string]string
	running map[string]int
	loads   []string
	refuse  func(path string) bool // if set, chooses requests to answer with 502
}

func routerMode(t *testing.T, names ...string) *swapper { return newSwapper(t, false, names) }
func llamaSwap(t *testing.T, names ...string) *swapper  { return newSwapper(t, true, names) }

func newSwapper(t *testing.T, llamaSwap bool, names []string) *swapper {
	s := &swapper{t: t, llamaSwap: llamaSwap, names: names, release: make(chan struct{}), status: map[string]string{}, running: map[string]int{}}
	s.Server = httptest.NewServer(s)
	t.Cleanup(s.Close)
	return s
}

func (s *swapper) history() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(s.loads, " ")
}

func (s *swapper) runs(name string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.running[name]
}

func (s *swapper) loadByHand(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.load(name)
}

func (s *swapper) load(name string) {
	for other := range s.status {
		if other != "resident" && name != "resident" {
			s.unload(other)
		}
	}
	s.loads = append(s.loads, name)
	switch name {
	case "broken":
	case "slow":
		s.status[name] = "loading"
	default:
		s.status[name] = "loaded"
	}
}

func (s *swapper) finishLoading(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.status[name] = "loaded"
}

func (s *swapper) unload(name string) {
	if s.running[name] > 0 {
		s.t.Errorf("a reply of %s was cut", name)
	}
	delete(s.status, name)
}

func (s *swapper) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body := struct{ Model, Prompt string }{Model: r.URL.Query().Get("model")}
	_ = json.NewDecoder(r.Body).Decode(&body)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch path := strings.TrimPrefix(r.URL.Path, "/v1"); {
	case s.refuse != nil && s.refuse(path):
		w.WriteHeader(http.StatusBadGateway)
	case path == "/health":
	case path == "/models":
		s.list(w)
	case path == "/completions":
		s.complete(w, r, body.Model, body.Prompt)
	case s.llamaSwap:
		http.NotFound(w, r)
	case path == "/models/load":
		s.load(body.Model)
	case path == "/models/unload":
		s.unload(body.Model)
	case path == "/slots":
		fmt.Fprintf(w, `[{"is_processing":%t}]`, s.running[body.Model] > 0)
	case body.Model == "":
		fmt.Fprint(w, `{"role":"router","max_instances":1,"models_autoload":true}`)
	case s.status[body.Model] != "loaded":
		http.Error(w, `{"error":{"code":400,"message":"model is not loaded"}}`, http.StatusBadRequest)
	default:
		fmt.Fprintf(w, `{"total_slots":2,"default_generation_settings":{"n_ctx":%d}}`, map[bool]int{false: 1000, true: 500}[body.Model == "cramped"])
	}
}

func (s *swapper) list(w http.ResponseWriter) {
	var entries []string
	for _, name := range s.names {
		status, args := s.status[name], `"llama-server","--model","weights.gguf"`
		if status == "" {
			status = "unloaded"
		}
		switch name {
		case "other-weights":
			args = `"llama-server","--model","other.gguf"`
		case "remote":
			entries = append(entries, `{"id":"remote","owned_by":"llama-swap","meta":{"llamaswap":{"peerID":"p"}}}`)
			continue
		case "default":
			args = `"llama-server"`
		}
		entries = append(entries, fmt.Sprintf(`{"id":%q,"owned_by":%q,"status":{"value":%q,"failed":%t,"args":[%s]}}`,
			name, map[bool]string{false: "llamacpp", true: "llama-swap"}[s.llamaSwap], status, name == "broken", args))
	}
	fmt.Fprintf(w, `{"data":[%s]}`, strings.Join(entries, ","))
}

func (s *swapper) complete(w http.ResponseWriter, r *http.Request, model, prompt string) {
	if s.status[model] == "" && slices.Contains(s.names, model) && r.URL.Query().Get("autoload") != "false" {
		s.load(model)
	}
	if s.status[model] != "loaded" {
		http.Error(w, `{"error":{"code":400,"message":"model is not loaded"}}`, http.StatusBadRequest)
		return
	}
	if prompt == "hold" || prompt == "slowly" {
		var done <-chan time.Time
		if prompt == "slowly" {
			done = time.After(20 * time.Millisecond)
		}
		s.running[model]++
		s.mu.Unlock()
		select {
		case <-s.release:
		case <-done:
		case <-r.Context().Done():
		}
		s.mu.Lock()
		s.running[model]--
	}
	complete(w, model)
}

func fixedServer(t *testing.T, name string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/models" {
			fmt.Fprintf(w, `{"data":[{"id":%q}]}`, name)
			return
		}
		complete(w, name)
	}))
	t.Cleanup(server.Close)
	return server.URL
}
