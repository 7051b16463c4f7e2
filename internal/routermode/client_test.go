package routermode

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/draftgate/draftgate/profiles"
)

func TestReadArgs(t *testing.T) {
	for args, want := range map[string][2]int{ // depth and context
		"--ctx-size 2048": {0, 2048},
		"--spec-type draft-mtp --spec-draft-n-max 3 --ctx-size 2048 --parallel 2": {3, 1024},
		"--spec-type draft-mtp --ctx-size 2048 --parallel 2 --kv-unified":         {profiles.UnknownDepth, 2048},
		"--spec-type none --spec-draft-n-max 3":                                   {0, 0},
	} {
		p := Preset{Args: strings.Fields("llama-server --model a.gguf " + args)}
		if p.readArgs(); [2]int{p.Depth, p.Context} != want || p.Model != "a.gguf" {
			t.Errorf("%s: got %+v, want %v", args, p, want)
		}
	}
}

// slowServer lists its preset as loading until a time, and as end from then on.
type slowServer struct {
	until      time.Time
	end, props string
}

func (s slowServer) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	switch {
	case r.URL.Path == "/props":
		http.Error(w, s.props, http.StatusInternalServerError)
	case time.Now().Before(s.until):
		fmt.Fprint(w, `{"data":[{"id":"p","status":{"value":"loading"}}]}`)
	default:
		fmt.Fprintf(w, `{"data":[{"id":"p","status":{%s}}]}`, s.end)
	}
	return w.Result(), nil
}

func TestLoad(t *testing.T) {
	for _, c := range []struct{ end, props, want string }{
		{`"value":"loaded"`, "Loading model", "<nil>"},
		{`"value":"unloaded","failed":true,"exit_code":1`, "Loading model", "exited with code 1"},
		{`"value":"unloaded"`, "Loading model", "stopped while it loaded"},
		{`"value":"loading"`, "proxy error: Could not establish connection", "hasn't answered for 30s"},
	} {
		synctest.Test(t, func(t *testing.T) {
			client := Client{URL: &url.URL{Scheme: "http", Host: "127.0.0.1"}, Transport: slowServer{time.Now().Add(time.Minute), c.end, c.props}}
			if _, err := client.Load(t.Context(), "p"); !strings.Contains(fmt.Sprint(err), c.want) {
				t.Errorf("%s: got %v, want %s", c.end, err, c.want)
			}
		})
	}
}
