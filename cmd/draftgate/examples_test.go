package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"gopkg.in/yaml.v3"

	"github.com/draftgate/draftgate/internal/certs/certstest"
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

var (
	schemaPath     = filepath.Join(repository, "docs/config.schema.json")
	hasModels      = regexp.MustCompile(`(?m)^models:`)
	neededVariable = regexp.MustCompile(`\$\{(\w+)\}`)
	tokenFile      = regexp.MustCompile(`token_file: [\w/.~-]+`)
	schemaComment  = regexp.MustCompile(`(?m)^# yaml-language-server: \$schema=(.*)`)
)

// A block that opens with "```yaml" is a config. "```yaml catalog" marks a
// catalogue, and "```yaml other" what is neither.
func TestExamplesInTheDocs(t *testing.T) {
	schema, dir := compileSchema(t), exampleFolder(t)
	found := 0
	for _, p := range readPages(t) {
		for _, b := range p.blocks {
			if language := strings.ToLower(b.info[0]); language != "yaml" && language != "yml" {
				continue
			}
			found++
			t.Run(fmt.Sprintf("%s:%d", filepath.Base(p.path), b.line), func(t *testing.T) {
				switch kind := strings.Join(b.info[1:], " "); kind {
				case "other":
				case "catalog":
					path := filepath.Join(dir, "example.yaml")
					mustWrite(t, path, []byte(b.text))
					if warnings := mustRun(t, "profiles", "list", path); warnings != "" {
						t.Error(warnings)
					}
				case "":
					if !hasModels.MatchString(b.text) {
						b.text += exampleModels
					}
					checkConfig(t, schema, dir, []byte(b.text))
				default:
					t.Errorf("unknown kind %q; write yaml, yaml catalog or yaml other", kind)
				}
			})
		}
	}
	if found == 0 {
		t.Error("found no examples")
	}
}

func TestShippedConfigs(t *testing.T) {
	schema := compileSchema(t)
	found := 0
	for _, path := range glob(t, "deploy/*/*.y*ml") {
		text := mustRead(t, path)
		if !hasModels.Match(text) {
			continue
		}
		found++
		t.Run(strings.TrimPrefix(path, repository+"/"), func(t *testing.T) {
			if m := schemaComment.FindSubmatch(text); m != nil && filepath.Join(filepath.Dir(path), string(m[1])) != schemaPath {
				t.Errorf("%s doesn't lead to the schema", m[1])
			}
			dir := t.TempDir()
			if err := os.CopyFS(dir, os.DirFS(filepath.Dir(path))); err != nil {
				t.Fatal(err)
			}
			checkConfig(t, schema, dir, text)
		})
	}
	if found == 0 {
		t.Error("found no configs")
	}
}

func TestSchemaTakesTheFormatsFixtures(t *testing.T) {
	schema := compileSchema(t)
	for _, path := range glob(t, "internal/config/testdata/v*.yaml") {
		if err := validate(t, schema, mustRead(t, path)); err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestSchemaPointsOutSlips(t *testing.T) {
	schema := compileSchema(t)
	for _, text := range []string{
		"listen: 8400",
		"models: [{name: m}]",
		"models: [{name: m, pools: [{role: sped}]}]",
		"models: [{name: m, pools: [{backends: [{url: a, slot: 1}]}]}]",
		exampleModels + "timeout: {idle: 5m}",
		exampleModels + "timeouts: {idle: 300}",
		exampleModels + "timeouts: {idle: '300'}",
		exampleModels + "limits: {body: big}",
		exampleModels + "queue: {max_waiting: -1}",
		exampleModels + "routing: {fallback: {below: 55}}",
		exampleModels + "keys:",
	} {
		if validate(t, schema, []byte(text)) == nil {
			t.Errorf("the schema takes:\n%s", text)
		}
	}
}

// exampleFolder holds the files that examples may name.
func exampleFolder(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	mustWrite(t, filepath.Join(dir, "profiles.yaml"), mustRead(t, filepath.Join(repository, "deploy/examples/profiles.yaml")))
	mustWrite(t, filepath.Join(dir, "bench.json"), mustRead(t, filepath.Join(repository, "internal/bench/testdata/result-v1.json")))
	pair := certstest.New(t)
	for name, text := range map[string][]byte{"ca.pem": pair.CertPEM, "cert.pem": pair.CertPEM, "key.pem": pair.KeyPEM} {
		mustWrite(t, filepath.Join(dir, name), text)
	}
	return dir
}

// checkConfig saves a config in dir, supplies its secrets, and runs check and the schema on it.
func checkConfig(t *testing.T, schema *jsonschema.Schema, dir string, text []byte) {
	t.Helper()
	path := filepath.Join(dir, "example.yaml")
	mustWrite(t, path, tokenFile.ReplaceAll(text, []byte("token_file: token")))
	mustWrite(t, filepath.Join(dir, "token"), []byte("secret"))
	for _, m := range neededVariable.FindAllStringSubmatch(string(text), -1) {
		t.Setenv(m[1], "value-of-"+m[1])
	}
	for warning := range strings.Lines(mustRun(t, "check", "--config", path)) {
		// Containers listen on every interface, and their ports are published on loopback.
		// The engines that examples start needn't be installed here.
		if !strings.Contains(warning, "open beyond loopback") && !strings.Contains(warning, "can't run") {
			t.Error(warning)
		}
	}
	if err := validate(t, schema, text); err != nil {
		t.Error(err)
	}
}

func compileSchema(t *testing.T) *jsonschema.Schema {
	t.Helper()
	schema, err := jsonschema.NewCompiler().Compile(schemaPath)
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

func validate(t *testing.T, schema *jsonschema.Schema, text []byte) error {
	t.Helper()
	var value any
	if err := yaml.Unmarshal(text, &value); err != nil {
		t.Fatal(err)
	}
	return schema.Validate(value)
}

// mustRun runs a command that should succeed, and returns its standard error.
func mustRun(t *testing.T, args ...string) string {
	t.Helper()
	var stdout, stderr bytes.Buffer
	root := newRootCommand()
	root.SetArgs(args)
	root.SetOut(&stdout)
	root.SetErr(&stderr)
	if err := root.ExecuteContext(t.Context()); err != nil {
		t.Fatalf("%s%v\nIf this is no config, open its block with ```yaml catalog or ```yaml other.", &stderr, err)
	}
	return stderr.String()
}

func mustWrite(t *testing.T, path string, data []byte) {
	t.Helper()
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
}
