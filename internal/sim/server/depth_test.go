package server

import (
	"math"
	"net/http"
	"testing"
)

func TestTheDepthInARequest(t *testing.T) {
	const refused = -1
	for _, c := range []struct {
		handling RequestDepth
		started  int
		field    string
		want     int
	}{
		{"", 2, `"speculative.n_max":0`, 2},
		{FollowDepth, 2, `"seed":1`, 2},
		{FollowDepth, 2, `"speculative.n_max":0`, 0},
		{FollowDepth, 2, `"speculative":{"n_max":1}`, 1},
		{FollowDepth, 2, `"speculative.n_max":4`, 4},
		{FollowDepth, 2, `"speculative.n_max":-3`, 0},
		{FollowDepth, 2, `"speculative.n_max":1.9`, 1},
		{FollowDepth, 2, `"speculative.n_max":"1"`, 2},
		{FollowDepth, 2, `"speculative.n_max":null`, 2},
		{FollowDepth, 2, `"speculative":false`, 2},
		{FollowDepth, 0, `"speculative.n_max":2`, 0},
		{CapDepth, 2, `"speculative.n_max":1`, 1},
		{CapDepth, 2, `"speculative.n_max":4`, 2},
		{RefuseDeeper, 2, `"speculative.n_max":2`, 2},
		{RefuseDeeper, 2, `"speculative.n_max":3`, refused},
	} {
		s := newServer(t, Options{Depth: c.started, RequestDepth: c.handling, Speed: maxSpeed})
		w := do(t.Context(), s, chatPath, `{"max_tokens":200,`+hello+","+c.field+"}")
		got := refused
		if w.Code != http.StatusBadRequest {
			got = 0
			if timings := decode[body](t, w.Body.String()).Timings; timings.DraftN != nil {
				got = int(math.Round(float64(*timings.DraftN) / float64(timings.PredictedN-1-*timings.DraftNAccepted)))
			}
		}
		if got != c.want {
			t.Errorf("%+v: got depth %d", c, got)
		}
	}
	if _, err := New(Options{RequestDepth: "yes"}); err == nil {
		t.Error("an unknown way to handle the depth was taken")
	}
}
