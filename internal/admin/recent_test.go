package admin

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/draftgate/draftgate/internal/admin/timeline"
	"github.com/draftgate/draftgate/router"
)

func (f *fakeGateway) Demo() Demo                   { return nil }
func (f *fakeGateway) Timeline() *timeline.Timeline { return &timeline.Timeline{} }

func (f *fakeGateway) Decisions() []router.Decision {
	return []router.Decision{{Model: "a", Pool: "third"}, {Model: "b", Pool: "second"}, {Model: "b", Pool: "first"}}
}

func TestDashboardRoutes(t *testing.T) {
	cases := []struct {
		request, has, lacks string
		want                int
	}{
		{request: "GET /api/decisions", has: "first", want: 200},
		{request: "GET /api/decisions?model=b&limit=1", has: "second", lacks: "first", want: 200},
		{request: "GET /api/decisions?model=c", has: `"decisions":[]`, want: 200},
		{request: "GET /api/decisions?limit=-1", has: "1 or more", want: 400},
		{request: "GET /api/history?model=a&category=code&span=999h", has: `"step_s":576`, want: 200},
		{request: "GET /api/history?model=a&category=code&span=soon", has: "duration", want: 400},
		{request: "GET /api/history?model=a&category=prose", has: "prose", want: 400},
		{request: "GET /api/history?category=code", has: "model=NAME", want: 400},
		{request: "POST /api/demo?action=collapse", has: "draftgate demo", want: 404},
	}
	handler := New(&fakeGateway{token: "s3"})
	for _, c := range cases {
		method, target, _ := strings.Cut(c.request, " ")
		request, response := httptest.NewRequest(method, target, nil), httptest.NewRecorder()
		if handler.ServeHTTP(response, request); response.Code != 401 {
			t.Errorf("%s without the token: got %d", c.request, response.Code)
		}
		request.Header.Set("Authorization", "Bearer s3")
		response = httptest.NewRecorder()
		handler.ServeHTTP(response, request)
		body := response.Body.String()
		if response.Code != c.want || !strings.Contains(body, c.has) || c.lacks != "" && strings.Contains(body, c.lacks) {
			t.Errorf("%s: got %d %s", c.request, response.Code, body)
		}
	}
}
