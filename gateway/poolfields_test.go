package gateway

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

const poolFields = `{"speculative.n_max":3}`

func withPoolFields(c *Config) {
	for i := range c.Plan.Models[0].Pools {
		c.Plan.Models[0].Pools[i].Request = poolFields
	}
}

// recordBodies passes on the bodies of the requests to a path, or with "" to any.
func recordBodies(path string, bodies chan<- string, next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Body = io.NopCloser(strings.NewReader(string(body))); path == "" || r.URL.Path == path {
			bodies <- string(body)
		}
		next.ServeHTTP(w, r)
	}
}

func TestAPoolsFieldsAreAddedToGeneratingRequests(t *testing.T) {
	bodies := make(chan string, 1)
	r := newRig(t, withPoolFields, recordBodies("", bodies, good))
	const start = `{"model":"m", "seed" : 1e0,"messages":[{"role":"user","content":"\u00e9"}],"prompt":"a","input":"a"`
	for path, added := range map[string]bool{
		chatPath: true, "/v1/completions": true, "/v1/responses": true, "/v1/messages": true, "/completion": true, "/infill": true,
		"/v1/embeddings": false,
	} {
		want := start + "}"
		if added {
			want = start + "," + poolFields[1:]
		}
		if a := r.do(http.MethodPost, path, start+"}"); a.status != http.StatusOK {
			t.Fatalf("%s: got %+v", path, a)
		}
		if got := <-bodies; got != want {
			t.Errorf("%s: the backend got %s, want %s", path, got, want)
		}
	}
}

func TestAResumedStreamHasItsPoolsFields(t *testing.T) {
	bodies := make(chan string, 2)
	r := newRig(t, nil)
	for _, s := range []speller{{breakAt: 10}, {}} {
		mock := httptest.NewServer(recordBodies(chatPath, bodies, s))
		t.Cleanup(mock.Close)
		r.mocks = append(r.mocks, mock)
	}
	r.apply(func(c *Config) {
		withPoolFields(c)
		c.Plan.Models[0].Pools[1].Request, c.ResumeAttempts = `{"speculative":{"n_max":0}}`, 1
	}, r.mocks...)
	if a := r.chat(askToSpell("")); a.err != nil || !strings.HasSuffix(a.body, done) {
		t.Fatalf("got %+v", a)
	}
	first, second := <-bodies, <-bodies
	if !strings.Contains(first, `"speculative.n_max":3`) || !strings.Contains(second, `"speculative":{"n_max":0}`) || strings.Contains(second, `"speculative.n_max"`) {
		t.Errorf("the backends got %s and %s, want each its own pool's depth", first, second)
	}
}
