package faults

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

// backendWith returns a pool whose one backend has these YAML fields.
func backendWith(url, fields string) string {
	return fmt.Sprintf("{name: fast, role: speed, backends: [{url: '%s', %s}]}", url, fields)
}

func TestDroppedFields(t *testing.T) {
	const body = `{ "house_knob":{"a":1,"model":"auto"}, "seed":9007199254740993,"model" : %q,` + "\n" +
		`"temperature":1.0e0,"messages":[{"role":"user","content":"caf\u00e9 <b> \"model\":\"auto\""}]}`
	type naming struct{ field, sent string }
	each(t, map[string]naming{
		"configured name": {"model: renamed", "renamed"},
		"any name":        {"engine: llamacpp", "auto"},
		"discovered name": {"engine: openai", "own-name"},
	}, func(t *testing.T, n naming) {
		a := newMock(t, deep.serve)
		g := start(t, "", backendWith(a.URL, n.field)+"\n    aliases: [auto]")
		g.must(fmt.Sprintf(body, "auto"))
		want(t, "body", a.seen()[0].body, fmt.Sprintf(body, n.sent))
	})
}

func TestContentShapes(t *testing.T) {
	t.Parallel()
	const body = `{"model":"m","messages":[
		{"role":"system","content":[{"type":"text","text":"You are helpful."}]},
		{"role":"user","content":[{"type":"text","text":%q}]},
		{"role":"assistant","content":null,"tool_calls":[{"id":"1","type":"function","function":{"name":"look","arguments":"{}"}}]},
		{"role":"tool","tool_call_id":"1","content":[{"type":"text","text":"ok"}]}]}`
	a := newMock(t, deep.serve)
	g := start(t, "", fast(a))
	for category, prompt := range map[string]string{
		"code":      "Write a Python function that parses a CSV file and returns a list of dicts.",
		"translate": "Translate this sentence into French: the train leaves at noon.",
	} {
		r := g.must(fmt.Sprintf(body, prompt))
		want(t, "category", r.header.Get("X-Draftgate-Category"), category)
		want(t, "backends that got it unchanged", reached(fmt.Sprintf(body, prompt), a), 1)
	}
}

func TestURLJoining(t *testing.T) {
	type address struct{ prefix, written string }
	each(t, map[string]address{
		"bare": {"", ""}, "slash": {"", "/"}, "v1": {"", "/v1"}, "v1 slash": {"", "/v1/"},
		"prefix v1": {"/team", "/team/v1"}, "prefix": {"/team", "/team"}, "prefix like v1": {"/v1beta", "/v1beta/"},
	}, func(t *testing.T, c address) {
		a := newMock(t, deep.serve, withPrefix(c.prefix))
		g := start(t, "", backendWith(a.URL+c.written, "slots: 1"))
		g.must(g.fresh())
		want(t, "path", a.seen()[0].RequestURI, c.prefix+chatPath)
		want(t, "its health was checked", a.healthChecks.Load() > 0, true)
	})
}

func TestCORS(t *testing.T) {
	t.Parallel()
	const allowed, other = "https://app.example", "https://other.example"
	a := newMock(t, func(c *call) {
		c.w.Header().Set("Access-Control-Allow-Origin", "")
		deep.serve(c)
	})
	g := start(t, "cors: {origins: ['"+allowed+"']}", fast(a))
	preflight := func(origin string) result {
		return read(g.do(t.Context(), http.MethodOptions, g.url(chatPath), "", "Origin: "+origin,
			"Access-Control-Request-Method: POST", "Access-Control-Request-Headers: authorization, x-demo-sdk"))
	}
	wantText(t, preflight(allowed).header.Get("Access-Control-Allow-Headers"), "x-demo-sdk")
	want(t, "preflight", preflight(allowed).status, http.StatusNoContent)
	want(t, "preflights at the backend", hits(a), 0)

	for origin, permitted := range map[string][]string{allowed: {allowed}, other: nil} {
		for name, r := range map[string]result{
			"preflight": preflight(origin),
			"whole":     g.post(g.fresh(), "Origin: "+origin),
			"stream":    g.post(g.fresh(streamed), "Origin: "+origin),
			"error":     g.post("{", "Origin: "+origin),
		} {
			want(t, name+" from "+origin, fmt.Sprintf("%q", r.header.Values("Access-Control-Allow-Origin")), fmt.Sprintf("%q", permitted))
		}
	}
}

func TestHeaderLeak(t *testing.T) {
	type key struct {
		field string
		sent  []string
	}
	each(t, map[string]key{
		"no key":    {"slots: 1", nil},
		"empty key": {"api_key: '${DRAFTGATE_TEST_UNSET:-}'", nil},
		"own key":   {"api_key: backend-key", []string{"Bearer backend-key"}},
	}, func(t *testing.T, k key) {
		a := newMock(t, deep.serve)
		g := start(t, "", backendWith(a.URL, k.field))
		g.must(g.fresh(), "Authorization: Bearer dummy", "Cookie: id=dummy", "X-Api-Key: dummy", "Api-Key: dummy", "Proxy-Authorization: Basic dummy")
		header := a.seen()[0].Header
		want(t, "Authorization", fmt.Sprintf("%q", header.Values("Authorization")), fmt.Sprintf("%q", k.sent))
		if seen := fmt.Sprint(header) + g.log.String(); strings.Contains(seen, "dummy") {
			t.Errorf("the client's credentials leaked: %s", seen)
		}
	})
}
