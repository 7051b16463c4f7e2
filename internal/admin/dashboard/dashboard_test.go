package dashboard

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"testing"
)

func get(target string) *httptest.ResponseRecorder {
	mux, response := http.NewServeMux(), httptest.NewRecorder()
	Register(mux)
	mux.ServeHTTP(response, httptest.NewRequest(http.MethodGet, target, nil))
	return response
}

func TestEveryFileIsServedAndNoneReachesOut(t *testing.T) {
	files, err := page.ReadDir("page")
	if err != nil {
		t.Fatal(err)
	}
	targets := []string{"/"}
	for _, file := range files {
		targets = append(targets, "/page/"+file.Name())
	}
	forbidden := regexp.MustCompile(`innerHTML|outerHTML|insertAdjacentHTML|(src=|href=|from |url\()["']?(https?:)?//`)
	for _, target := range targets {
		response := get(target)
		if h := response.Header(); response.Code != 200 || h.Get("Content-Type") == "" || h.Get("Content-Security-Policy") != policy {
			t.Errorf("%s: got %d with %v", target, response.Code, h)
		}
		if found := forbidden.FindString(response.Body.String()); found != "" {
			t.Errorf("%s has %q", target, found)
		}
	}
}

func TestOtherPathsAreNotFound(t *testing.T) {
	for _, target := range []string{"/v1/models", "/page/", "/page/none.js", "/page/..%2Fdashboard.go"} {
		if code := get(target).Code; code != 404 {
			t.Errorf("%s: got %d", target, code)
		}
	}
}
