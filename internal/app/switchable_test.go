package app

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/draftgate/draftgate/internal/config"
)

func TestAStaleRequestFollowsThePreset(t *testing.T) {
	var mu sync.Mutex
	loaded := "deep"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if query := r.URL.Query(); (r.Method == http.MethodPost || query.Has("model")) && query.Get("autoload") != "false" {
			t.Errorf("%s could load a preset", r.URL)
		}
		if r.Method == http.MethodGet {
			fmt.Fprintf(w, `{"total_slots":1,"data":[{"id":%q,"status":{"value":"loaded"}}]}`, loaded)
			return
		}
		loaded = "plain" // just before the request arrived
		var body struct{ Model string }
		if err := json.NewDecoder(r.Body).Decode(&body); err != nil || body.Model != loaded {
			http.Error(w, `{"error":{"code":400,"message":"model is not loaded"}}`, http.StatusBadRequest)
			return
		}
		fmt.Fprint(w, `{"choices":[{"text":"hi","finish_reason":"stop"}]}`)
	}))
	defer server.Close()
	file := filepath.Join(t.TempDir(), "draftgate.yaml")
	text := fmt.Sprintf("models: [{name: m, pools: [{name: deep}, {name: plain}], switchable: [%q]}]", server.URL)
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	settings, err := config.Load(file)
	if err != nil {
		t.Fatal(err)
	}
	settings.Listen, settings.Admin.Listen = "127.0.0.1:0", "127.0.0.1:0"
	a, err := Start(t.Context(), settings, Options{})
	if err != nil {
		t.Fatal(err)
	}
	reply := httptest.NewRecorder()
	a.gateway.ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/v1/completions", strings.NewReader(`{"model":"m","prompt":"a"}`)))
	if pool := reply.Header().Get("X-Draftgate-Pool"); reply.Code != http.StatusOK || pool != "plain" {
		body, _ := io.ReadAll(reply.Body)
		t.Errorf("got %d from %q: %s", reply.Code, pool, body)
	}
	if err := a.Shutdown(t.Context()); err != nil {
		t.Error(err)
	}
}
