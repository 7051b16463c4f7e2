package classify

import (
	"math"
	"strings"
	"testing"
)

func TestEmbeddedModelIsSmall(t *testing.T) {
	if len(weights) >= 3_000_000 {
		t.Errorf("the model has %d bytes, want under 3 MB", len(weights))
	}
}

func TestLoadNamesTheFault(t *testing.T) {
	for _, test := range []struct{ file, want string }{
		{"", "not a classifier model"},
		{strings.Repeat("x", fileSize), "not a classifier model"},
		{magic + "\x09\x00\x00\x00" + weights[len(magic)+4:], "format 9"},
		{weights[:1000], "has 1000 bytes"},
	} {
		if _, err := Load(test.file); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("Load(%.24q) = %v, want %q", test.file, err, test.want)
		}
	}
}

func TestEncodeKeepsProbabilities(t *testing.T) {
	const temperature = 2
	text := []byte("hello there")
	rows := new([Rows][NumLabels]float32)
	features := Features(new(FeatureBuffer), text)
	for i, feature := range features {
		for label := range NumLabels {
			rows[feature.Row][label] = float32((i*i+5*label*(i+1))%13) - 6.5
		}
	}
	var logits [NumLabels]float32
	for _, feature := range features {
		for label, weight := range rows[feature.Row] {
			logits[label] += weight * feature.Value / temperature
		}
	}
	model, err := Load(string(Encode(rows, temperature)))
	if err != nil {
		t.Fatal(err)
	}
	got := model.Probabilities(text)
	for label, want := range Softmax(logits) {
		if math.Abs(float64(got[label]-want)) > 0.01 {
			t.Errorf("%s: got %v, want %v", labels[label], got[label], want)
		}
	}
}

func TestSpellingsReadAlike(t *testing.T) {
	for _, pair := range [][2]string{
		{"Résumé, s’il te plaît", "resume, s'il te plait"},
		{"U\u0308bersetze мои\u0306", "übersetze мой"},
		{"ЕЩЁ РАЗ", "еще раз"},
		{"ＳＱＬ？", "sql?"},
		{"\n  add 12\u00a0and 7!!! ", "add 500 and 3!"},
	} {
		if a, b := tokens(pair[0]), tokens(pair[1]); a != b {
			t.Errorf("%q reads as %q, but %q as %q", pair[0], a, pair[1], b)
		}
	}
}

func tokens(text string) string {
	var all []string
	var t token
	for rest := t.scan(trim([]byte(text))); t.size > 0; rest = t.scan(rest) {
		all = append(all, string(t.runes[:t.size]))
	}
	return strings.Join(all, " ")
}
