package routermode

import (
	"strings"
	"testing"

	"github.com/draftgate/draftgate/profiles"
)

func TestNgramDraftsAreNoBaseline(t *testing.T) {
	type draft struct {
		kind      string
		depth     int
		irregular bool
	}
	for args, want := range map[string]draft{
		"--spec-default":                  {"ngram-mod", profiles.UnknownDepth, true},
		"--spec-default --spec-type none": {"ngram-mod", profiles.UnknownDepth, true},
		"--spec-default --spec-draft-n-max 3 --spec-type draft-mtp": {"draft-mtp,ngram-mod", 3, true},
		"--spec-type ngram-simple":                                  {"ngram-simple", profiles.UnknownDepth, true},
		"--spec-draft-n-max 3 --spec-type draft-mtp":                {"draft-mtp", 3, false},
		"--spec-type none":                                          {},
	} {
		p := Preset{Args: strings.Fields("llama-server --model a.gguf " + args)}
		if p.readArgs(); (draft{p.SpecType, p.Depth, p.Irregular}) != want {
			t.Errorf("%s: got %+v, want %+v", args, p, want)
		}
	}
}
