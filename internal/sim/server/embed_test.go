package server

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestEmbeddings(t *testing.T) {
	const path = "/v1/embeddings"
	s := newServer(t, Options{Embeddings: true, Context: 100, Speed: 1000})
	reply := decode[struct {
		Data []struct {
			Index     int
			Embedding []float64
		}
		Usage usage
	}](t, do(t.Context(), s, path, `{"input":["same","other","same"]}`).Body.String())
	if d := reply.Data; len(d) != 3 || d[2].Index != 2 || reply.Usage.PromptTokens != 7 ||
		!slices.Equal(d[0].Embedding, d[2].Embedding) || slices.Equal(d[0].Embedding, d[1].Embedding) {
		t.Errorf("got %+v", reply)
	}
	for _, body := range []string{`{}`, `{"input":[]}`, `{"input":["a",1]}`, `{"input":"` + strings.Repeat("x", 400) + `"}`} {
		if w := do(t.Context(), s, path, body); w.Code != http.StatusBadRequest {
			t.Errorf("%.20s got %d: %s", body, w.Code, w.Body)
		}
	}
	if w := do(t.Context(), newServer(t, Options{}), path, `{"input":"a"}`); w.Code != http.StatusNotImplemented {
		t.Errorf("without the option, got %d: %s", w.Code, w.Body)
	}
}

func TestColdStartDelaysOnlyTheFirstReply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer(t, Options{ColdStart: 2 * time.Second, Speed: 10})
		for _, want := range []time.Duration{2 * time.Second, 0} {
			began := time.Now()
			reply := chat(t, s, hello+`,"max_tokens":2`)
			took, reported := time.Since(began), time.Duration(reply.Timings.PromptMS*float64(time.Millisecond))
			if took.Round(time.Second) != want || reported.Round(time.Second) != want {
				t.Errorf("the reply took %v and reported a prefill of %v, want about %v", took, reported, want)
			}
		}
	})
}
