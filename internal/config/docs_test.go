package config

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/draftgate/draftgate/internal/textfile"
	"github.com/draftgate/draftgate/profiles"
)

// exampleModels completes an example that shows other sections only.
const exampleModels = `
models:
  - name: agents-a1
    pools:
      - {name: fast, role: speed, backends: [gpu0:8080]}
      - {name: steady, role: acceptance, backends: [gpu1:8080]}
      - {name: plain, role: baseline, backends: [gpu2:8080]}
`

func TestExamplesInTheDocsLoad(t *testing.T) {
	var (
		block     = regexp.MustCompile("(?ms)^```ya?ml\n(.*?)^```")
		isConfig  = regexp.MustCompile(`(?m)^(` + strings.Join(topKeys[1:], "|") + `):`) // other formats have a version too
		isCatalog = regexp.MustCompile(`(?m)^profiles:`)
		hasModels = regexp.MustCompile(`(?m)^models:`)
		needed    = regexp.MustCompile(`\$\{(\w+)\}`)
	)
	pages, _ := filepath.Glob("../../docs/*.md")
	readme, _ := filepath.Glob("../../README.md")
	loaded := 0
	for _, page := range append(pages, readme...) {
		text, err := textfile.Read(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range block.FindAllStringSubmatch(string(text), -1) {
			example := match[1]
			for _, variable := range needed.FindAllStringSubmatch(example, -1) {
				t.Setenv(variable[1], "value-of-"+variable[1])
			}
			switch {
			case isCatalog.MatchString(example):
				_, err = profiles.Parse("example", []byte(example))
			case isConfig.MatchString(example):
				if !hasModels.MatchString(example) {
					example += exampleModels
				}
				_, err = Parse("../../deploy/examples/example", []byte(example))
			default:
				continue
			}
			if loaded++; err != nil {
				t.Errorf("%s:\n%s\n%v", page, match[1], err)
			}
		}
	}
	if loaded == 0 {
		t.Error("found no examples")
	}
}

func TestExampleConfigLoads(t *testing.T) {
	s, err := Load("../../deploy/examples/draftgate.yaml")
	if err != nil || len(s.Warnings) > 0 {
		t.Fatalf("got %+v, %v", s, err)
	}
}
