package openai

import (
	"bytes"
	"errors"
	"io"
	"mime/multipart"
	"slices"
	"strings"
	"testing"
)

const testFormType = "multipart/form-data; boundary=b"

func formPart(disposition, content string) string {
	return "--b\r\nContent-Disposition: form-data; " + disposition + "\r\n\r\n" + content + "\r\n"
}

var (
	modelPart, filePart, formEnd = formPart(`name="model"`, "m"), formPart(`name="file"; filename="a.wav"`, "\x00\r\n"), "--b--\r\n"

	badForms = map[string]string{
		"empty":                      "",
		"cut short":                  modelPart + filePart,
		"the boundary inside a part": formPart(`name="file"`, "x\r\n--bx\r\nContent-Disposition: form-data; name=\"model\"\r\n\r\nn") + formEnd,
		"a part after the last":      filePart + formEnd + modelPart + formEnd,
		"a part with two names":      formPart(`name="model"; name*=utf-8''other`, "n") + formEnd,
		"a part with no name":        formPart(`filename="a"`, "n") + formEnd,
		"bare line feeds":            strings.ReplaceAll(modelPart+formEnd, "\r", ""),
	}
)

func TestScanFormRefusesWhatParsersCouldDisagreeOn(t *testing.T) {
	for name, body := range badForms {
		_, err := ScanForm(Transcriptions, testFormType, []byte(body))
		if e, ok := errors.AsType[*Error](err); !ok || e.Code != CodeInvalidForm {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestFormKeepsAllButItsModel(t *testing.T) {
	stream := formPart(`name="stream"`, "true")
	r, err := ScanForm(Transcriptions, testFormType, []byte(filePart+modelPart+stream+formEnd))
	if err != nil || r.Model != "m" || !r.Stream {
		t.Fatalf("got %+v, %v", r, err)
	}
	if got, want := string(r.WithModel("whisper")), filePart+formPart(`name="model"`, "whisper")+stream+formEnd; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// FuzzScanForm checks that a form which is accepted names just one model once it is renamed.
func FuzzScanForm(f *testing.F) {
	for _, body := range badForms {
		f.Add([]byte(body))
	}
	for _, body := range []string{filePart + modelPart + formEnd, "preamble\r\n" + filePart + formEnd, formPart(`name="model"`, "") + formEnd, formEnd} {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		r, err := ScanForm(Transcriptions, testFormType, body)
		if err != nil {
			return
		}
		var models []string
		parts := multipart.NewReader(bytes.NewReader(r.WithModel("renamed")), "b")
		for part, err := parts.NextRawPart(); err == nil; part, err = parts.NextRawPart() {
			var content strings.Builder
			if _, _ = io.Copy(&content, part); part.FormName() == "model" {
				models = append(models, content.String())
			}
		}
		if !slices.Equal(models, []string{"renamed"}) {
			t.Errorf("the renamed form has the models %q", models)
		}
	})
}
