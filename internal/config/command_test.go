package config

import (
	"slices"
	"testing"
)

func TestCommands(t *testing.T) {
	s := mustParse(t, `
models:
  - name: m
    pools:
      - {name: a, device: gpu, command: [serve, "--port={port}", -c, 4096, "", "my model.gguf"], env: {B: 2, A: "x y"}}
      - {name: b, device: gpu, command: [serve, "{port}"]}
      - {name: c, command: [fork, "{port}"], request: {speculative.n_max: 4}}
      - {name: d, command: [fork, "{port}"], request: {speculative.n_max: 0}}
      - {name: e, command: [serve, "{port}"]}
`)
	var ids []string
	for _, p := range s.Models[0].Pools {
		ids = append(ids, p.Command.Backend.ID)
	}
	if want := []string{"run:m@gpu", "run:m@gpu", "run:m@pool:c", "run:m@pool:c", "run:m@pool:e"}; !slices.Equal(ids, want) {
		t.Errorf("got the backends %q, want %q", ids, want)
	}
	c := s.Models[0].Pools[0].Command
	if got, want := c.WithPort(81), []string{"serve", "--port=81", "-c", "4096", "", "my model.gguf"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if want := []string{"A=x y", "B=2"}; !slices.Equal(c.Env, want) {
		t.Errorf("got %q, want %q", c.Env, want)
	}
	if got, err := s.BackendIDs("run:m@gpu"); err != nil || len(got) != 1 {
		t.Errorf("a child can't be drained by its name: %q, %v", got, err)
	}
}
