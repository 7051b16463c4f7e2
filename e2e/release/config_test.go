package release

import (
	"encoding/json"
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A schema is the part of JSON Schema that docs/config.schema.json uses for keys.
type schema struct {
	Ref         string `json:"$ref"`
	Properties  map[string]*schema
	Definitions map[string]*schema
	Items       *schema
	AnyOf       []*schema
	Enum        []any
	Const       any
	Default     any
}

// A setting is a config key, with the values that the schema names for it.
type setting struct {
	values    []any
	byDefault any
}

// settings returns the version's config keys by path, such as "models.pools.role".
// Each version's own tests hold its schema to what its loader takes.
func (v version) settings(t *testing.T) map[string]setting {
	t.Helper()
	var root schema
	if err := json.Unmarshal(v.read(t, "docs/config.schema.json"), &root); err != nil {
		t.Fatal(err)
	}
	found := map[string]setting{}
	var visit func(path string, s *schema)
	visit = func(path string, s *schema) {
		if s == nil {
			return
		}
		key := found[path]
		key.values = append(key.values, s.Enum...)
		if s.Const != nil {
			key.values = append(key.values, s.Const)
		}
		if s.Default != nil {
			key.values, key.byDefault = append(key.values, s.Default), s.Default
		}
		found[path] = key
		for _, form := range append(slices.Clone(s.AnyOf), s.Items, root.Definitions[strings.TrimPrefix(s.Ref, "#/definitions/")]) {
			visit(path, form)
		}
		for name, child := range s.Properties {
			visit(strings.TrimPrefix(path+"."+name, "."), child)
		}
	}
	visit("", &root)
	delete(found, "")
	return found
}

// configWith returns a small valid config in which one key has been given a value.
// It has no lists, since a list of one item needs no brackets.
func configWith(t *testing.T, path string, value any) []byte {
	t.Helper()
	type object = map[string]any
	config := object{
		"models":  object{"name": "m", "pools": object{"name": "p", "backends": object{"url": "127.0.0.1:1"}}},
		"routing": object{"rules": object{"prefer": "p"}},
		"keys":    object{"name": "k", "key": "sk-long-enough-to-be-a-secret"},
		"state":   object{"redis": object{"url": "redis://127.0.0.1:1"}},
	}
	keys := strings.Split(path, ".")
	parent := config
	for _, key := range keys[:len(keys)-1] {
		if parent[key] == nil {
			parent[key] = object{}
		}
		parent = parent[key].(object)
	}
	parent[keys[len(keys)-1]] = value
	text, err := json.Marshal(config)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

// check runs `draftgate check`, which contacts no server.
func (v version) check(t *testing.T, file string) (output string, valid bool) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), v.binary, "check", "--config", file)
	cmd.Env = append(os.Environ(), "ADMIN_TOKEN=a-token-for-the-examples", "CLIENT_KEY=sk-a-key-for-the-examples")
	out, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		t.Fatal(err)
	}
	return string(out), err == nil
}

func writeFile(t *testing.T, name string, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestConfigKeys(t *testing.T) {
	t.Parallel()
	released, current := versions(t)
	questions := maps.Clone(released.settings(t))
	// If the message for an unknown key were reworded, every key would look known.
	questions["queue.no_such_key"] = setting{}

	ask := func(v version) facts {
		found := facts{}
		try := func(path string, value any) (string, bool) {
			return v.check(t, writeFile(t, "draftgate.yaml", configWith(t, path, value)))
		}
		for path, key := range questions {
			if output, _ := try(path, nil); strings.Contains(output, "unknown key") {
				found.add("%s is refused as an unknown key", path)
			} else {
				found.add("%s is a key", path)
			}
			for _, value := range key.values {
				if _, valid := try(path, value); valid {
					found.add("%s may be %v", path, value)
				}
			}
		}
		for path, key := range v.settings(t) {
			if key.byDefault != nil {
				found.add("%s is %v by default", path, key.byDefault)
			}
		}
		return found
	}
	wantKept(t, ask(released), ask(current),
		"models.pools.backends.api_key is a key",
		"state.redis.tls.ca_file is a key",
		"routing.policy may be round-robin",
		"timeouts.idle is 5m by default",
		"queue.no_such_key is refused as an unknown key")
}

// TestConfigFiles loads the configs that came with the release, and through them
// its catalogues and benchmark results.
func TestConfigFiles(t *testing.T) {
	t.Parallel()
	released, current := versions(t)
	ask := func(v version) facts {
		found := facts{}
		for _, pattern := range []string{"deploy/*/*.yaml", "internal/config/testdata/*.yaml"} {
			files, _ := filepath.Glob(filepath.Join(released.dir, pattern))
			for _, file := range files {
				if _, valid := v.check(t, file); valid {
					found.add("%s is a valid config", strings.TrimPrefix(filepath.ToSlash(file), filepath.ToSlash(released.dir)+"/"))
				}
			}
		}
		return found
	}
	wantKept(t, ask(released), ask(current), "deploy/examples/draftgate.yaml is a valid config")
}
