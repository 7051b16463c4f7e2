package release

import (
	"bytes"
	"fmt"
	"go/constant"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/draftgate/draftgate/e2e/harness"
)

var (
	routePattern  = regexp.MustCompile(`^(?:[A-Z]+ )?(/[\w/:*{}$]*)$`)
	pathParameter = regexp.MustCompile(`[:*]\w+|\{\w+\}`)
)

// possiblePaths returns every constant in the version's source that looks like a
// path or a route's pattern. The running gateway then says which are its routes.
func (v version) possiblePaths(t *testing.T) []string {
	t.Helper()
	paths := map[string]bool{}
	for _, p := range v.packages(t) {
		for _, expression := range p.TypesInfo.Types {
			if expression.Value == nil || expression.Value.Kind() != constant.String {
				continue
			}
			if match := routePattern.FindStringSubmatch(constant.StringVal(expression.Value)); match != nil {
				paths[pathParameter.ReplaceAllString(strings.TrimSuffix(match[1], "{$}"), model)] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(paths))
}

// anyRequest has the fields that each of the APIs requires.
const anyRequest = `{"model": "tiny", "max_tokens": 8, "messages": [{"role": "user", "content": "Hello"}],
	"prompt": "Hello", "input": "Hello", "content": "Hello", "query": "Hello", "documents": ["Hello"]}`

type answer struct {
	status int
	header http.Header
	body   []byte
}

// send makes a request, with headers given as names and values in turn.
func send(t *testing.T, method, url, body string, headers ...string) answer {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	req.Header.Set("Content-Type", "application/json")
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	resp, err := (&http.Client{Timeout: harness.Patience}).Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Fatal(err)
	}
	return answer{resp.StatusCode, resp.Header, data}
}

// isRoute tells a missing route from one that has another reason to refuse.
func (a answer) isRoute() bool {
	if a.status == http.StatusNotFound {
		return len(a.body) > 0 && !bytes.Contains(a.body, []byte("unknown_url")) && !bytes.HasPrefix(a.body, []byte("404 page not found"))
	}
	return a.status != http.StatusMethodNotAllowed
}

var errorCode = regexp.MustCompile(`"code":\s*"(\w+)"`)

func (f facts) addAnswer(request string, a answer) {
	f.add("%s gets %d", request, a.status)
	for name := range a.header {
		if name != "Content-Length" { // net/http sends it only with a short body
			f.add("%s gets the header %s", request, name)
		}
	}
	for name := range strings.FieldsSeq(strings.ReplaceAll(a.header.Get("Access-Control-Expose-Headers"), ",", " ")) {
		f.add("a web page may read the header %s", http.CanonicalHeaderKey(name))
	}
	if code := errorCode.FindSubmatch(a.body); code != nil {
		f.add("%s gets the code %s", request, code[1])
	}
	f.addJSON("the answer to "+request, a.body)
}

// addRoutes tries every path with every method on one port.
func (f facts) addRoutes(t *testing.T, port, base string, paths []string, query string, headers ...string) {
	t.Helper()
	for _, path := range paths {
		for _, method := range []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodDelete} {
			body := ""
			if method == http.MethodPost {
				body = anyRequest
			}
			a := send(t, method, base+path+query, body, headers...)
			request := fmt.Sprintf("%s %s on the %s port", method, path, port)
			if a.isRoute() {
				f.add("%s is a route", request)
			}
			if a.status == http.StatusOK {
				f.addAnswer(request, a)
			}
		}
	}
}

// addSpecialCases records the answers that an ordinary request doesn't get.
func (f facts) addSpecialCases(t *testing.T, g *harness.Gateway) {
	t.Helper()
	for _, path := range []string{"/v1/chat/completions", "/v1/messages"} {
		ask := func(what, key, body string) {
			f.addAnswer(path+" with "+what, send(t, http.MethodPost, g.URL+path, body, "X-Api-Key", key))
		}
		ask("a stream", clientKey, `{"stream": true, `+anyRequest[1:])
		ask("a wrong key", "wrong", anyRequest)
		ask("broken JSON", clientKey, "{")
		ask("an unknown model", clientKey, strings.Replace(anyRequest, model, "unknown", 1))
		send(t, http.MethodPost, g.URL+path, anyRequest, "X-Api-Key", scarceKey)
		ask("a spent key", scarceKey, anyRequest)
	}
	f.addAnswer("a preflight", send(t, http.MethodOptions, g.URL+"/v1/chat/completions", "",
		"Origin", webOrigin, "Access-Control-Request-Method", "POST", "Access-Control-Request-Headers", "authorization"))
	f.addAnswer("a bad request to the admin port", send(t, http.MethodPost, g.AdminURL+"/api/explain", "{"))
}

func TestRoutes(t *testing.T) {
	t.Parallel()
	released, current := versions(t)
	paths := released.possiblePaths(t)
	ask := func(v version) facts {
		backends := startBackends(t)
		gateway := harness.ServeWith(t, v.binary, backends.config()+sharedThrough(harness.StartRedis(t)))
		gateway.AwaitSharing(t, true, 1)
		teachHealthyPools(t, gateway)
		found := facts{}
		// One query serves every admin route. In order, /api/restore undoes /api/drain.
		query := "?model=tiny&category=code&backend=" + url.QueryEscape(backends.steady.URL)
		found.addRoutes(t, "admin", gateway.AdminURL, paths, query)
		found.addSpecialCases(t, gateway)
		found.addRoutes(t, "client", gateway.URL, paths, "", "Authorization", "Bearer "+clientKey, "Origin", webOrigin)
		return found
	}
	wantKept(t, ask(released), ask(current),
		"POST /v1/responses/tiny/cancel on the client port is a route",
		"POST /infill on the client port is a route",
		"POST /v1/chat/completions on the client port gets the header X-Draftgate-Reason",
		"/v1/chat/completions with a spent key gets the header Retry-After-Ms",
		"GET / on the admin port gets 200",
		"POST /api/demo on the admin port is a route",
		"the answer to GET /v1/models on the client port has .data[].id",
		"the answer to POST /api/explain on the admin port has .excluded[].why",
		"the answer to GET /api/decisions on the admin port has .decisions[].reason")
}
