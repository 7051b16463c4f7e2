package main

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/draftgate/draftgate/internal/app"
	"github.com/draftgate/draftgate/internal/config"
)

func TestExplainAsksAGatewayThatItFindsByItsConfig(t *testing.T) {
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v1/models" && r.URL.Path != "/health" {
			w.WriteHeader(http.StatusNotFound)
		}
		fmt.Fprint(w, `{"data": [{"id": "m"}]}`)
	}))
	defer backend.Close()
	dir := t.TempDir()
	file, body := filepath.Join(dir, "draftgate.yaml"), filepath.Join(dir, "request.json")
	save := func(adminListen string) {
		mustWrite(t, file, fmt.Appendf(nil, `
listen: 127.0.0.1:0
admin: {listen: %q, token: from-the-file}
keys: [{name: agents, key: "${AGENTS_KEY}"}]
routing: {rules: [{when: {key: agents}, only: up}]}
models: {name: m, pools: [{name: up, backends: %q}, {name: gone, backends: 127.0.0.1:1}]}`, adminListen, backend.URL))
	}
	save("127.0.0.1:0")
	mustWrite(t, body, []byte("\ufeff"+`{"model": "other", "prompt": "Once upon a time"}`))
	t.Setenv("AGENTS_KEY", "a-long-enough-secret")
	t.Setenv("DRAFTGATE_ADMIN_TOKEN", "")
	settings, err := config.Load(file)
	if err != nil {
		t.Fatal(err)
	}
	gateway, err := app.Start(t.Context(), settings, app.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = gateway.Shutdown(t.Context()) }) // No request is running.
	save(gateway.AdminAddr())
	os.Unsetenv("AGENTS_KEY") // An operator's shell lacks the clients' keys.

	for args, want := range map[string]string{
		"explain Write a Python function.":      `(?s)reads as code, and would go to pool up of model m.*chosen; a guess.*LEFT OUT.*gone .* it is down`,
		"explain --key agents -":                `(?s)reads as creative.*a rule allows only up`,
		"explain --json hello":                  `"pool": "up"`,
		"explain --key nobody hello":            `names no key`,
		"explain --body " + body:                `answered 404: .*other`,
		"explain --model m --body " + body:      `would go to pool up`,
		"explain --model m --body -":            `must hold one JSON object`,
		"explain":                               `give a prompt`,
		"explain --body " + body + " some text": `give a prompt`,
		"status":                                `policy adaptive`,
	} {
		var out bytes.Buffer
		root := newRootCommand()
		root.SetArgs(append(strings.Fields(args), "--config", file))
		root.SetIn(strings.NewReader("Write a poem about the sea.\n"))
		root.SetOut(&out)
		root.SetErr(&out)
		if err := root.ExecuteContext(t.Context()); !regexp.MustCompile(want).MatchString(fmt.Sprint(&out, err)) {
			t.Errorf("%s gave %s and %v, want %s", args, &out, err, want)
		}
	}
}
