package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestHealthAndTrafficFailWithTheirServer(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/healthz" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()
	for args, want := range map[string]string{
		"health URL/healthz":                   "",
		"health URL/readyz":                    "answered 503",
		"demo traffic URL --count 2 --pause 0": "2 of 2 requests failed",
	} {
		root := newRootCommand()
		root.SetArgs(strings.Fields(strings.Replace(args, "URL", server.URL, 1)))
		root.SetOut(io.Discard)
		root.SetErr(io.Discard)
		if err := root.ExecuteContext(t.Context()); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}
