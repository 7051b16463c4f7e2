package gateway

import (
	"bytes"
	"io"
	"mime/multipart"
	"net/http"
	"testing"
	"time"

	"github.com/draftgate/draftgate/internal/keys"
)

const (
	transcriptionsPath = "/v1/audio/transcriptions"
	recording          = "RIFF\x00\xff\r\n--\r\n{"
)

// form returns a multipart form with a recording, and then a field for each model.
func form(models ...string) (body string, header []string) {
	var b bytes.Buffer
	w := multipart.NewWriter(&b)
	file, _ := w.CreateFormFile("file", "speech.wav")
	_, _ = io.WriteString(file, recording)
	for _, model := range models {
		_ = w.WriteField("model", model)
	}
	_ = w.Close()
	return b.String(), []string{"Content-Type", w.FormDataContentType()}
}

// transcribes answers in plain text, with the model that the form names and its file.
func transcribes(w http.ResponseWriter, r *http.Request) {
	file, _, err := r.FormFile("file")
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	_, _ = io.WriteString(w, r.FormValue("model")+" heard ")
	_, _ = io.Copy(w, file)
}

func TestFormsAreRoutedByTheirModel(t *testing.T) {
	r := newRig(t, nil, dies, transcribes)
	for _, models := range [][]string{{"m"}, {"org/alias"}, {"m@p1"}, nil} {
		body, header := form(models...)
		r.do("POST", transcriptionsPath, body, header...).expect(t, 200, "m heard "+recording)
	}
	served := r.hits.Load()
	body, header := form("n")
	r.do("POST", transcriptionsPath, body, header...).expectError(t, 404, "model_not_found")
	r.do("POST", transcriptionsPath, body[:len(body)-9], header...).expectError(t, 400, "invalid_form")
	body, header = form("m", "n")
	r.do("POST", transcriptionsPath, body, header...).expectError(t, 400, "duplicate_model")
	body, header = form("m")
	r.gateway.keys.Set(time.Now(), []keys.Key{{Name: "k", Key: "k", Models: []string{"other"}}})
	r.do("POST", "/v1/images/edits", body, append(header, "X-Api-Key", "k")...).expectError(t, 403, "model_not_allowed")
	if r.hits.Load() != served {
		t.Error("a refused form reached a backend")
	}
}

func TestSpeechHoldsASlotAndIsRelayedAsItComes(t *testing.T) {
	release := make(chan struct{})
	speaks := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "audio/wav")
		_, _ = io.WriteString(w, recording)
		_ = http.NewResponseController(w).Flush()
	}
	r := newRig(t, nil, atFirst(1, steps(speaks, waits(release), dies), speaks))
	const path, say = "/v1/audio/speech", `{"model":"m","input":"hello"}`
	resp, err := r.open(t.Context(), "POST", path, say)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if _, err := io.ReadFull(resp.Body, make([]byte, len(recording))); err != nil || resp.Header.Get("Content-Type") != "audio/wav" {
		t.Fatalf("the start came with %v and %v", resp.Header, err)
	}
	next := make(chan answer)
	go func() { next <- r.do("POST", path, say) }()
	r.awaitQueue(1)
	close(release)
	if rest, err := io.ReadAll(resp.Body); err == nil || len(rest) > 0 {
		t.Errorf("audio that broke off went on with %q and ended with %v", rest, err)
	}
	(<-next).expect(t, 200, recording)
}
