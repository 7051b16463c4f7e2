package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const moe = "model: Qwen3.6-35B-A3B-UD-Q4_K_XL"

func priorsConfig(top, pool string) string {
	return top + "\nmodels: [{name: m, pools: [{backends: [gpu0:8080], " + pool + "}]}]\n"
}

func TestPriors(t *testing.T) {
	const published, ours = "mtp-categories-strix-halo.json", "result-v1.json"
	for name, test := range map[string]struct {
		top, pool        string
		step             time.Duration
		problem, warning string
	}{
		"by depth":          {top: "priors: " + ours, pool: "name: p, draft_depth: 2", step: 9 * time.Millisecond, warning: "simulated"},
		"by label":          {top: "priors: " + ours, pool: "name: fast", step: 9 * time.Millisecond},
		"a pool's own":      {pool: "name: p, priors: {file: " + ours + ", target: plain}", step: 4 * time.Millisecond},
		"picked":            {top: "priors: {file: " + published + ", target: vulkan-radv, " + moe + "}", pool: "name: p, draft_depth: 3", step: 43 * time.Millisecond},
		"picked in a pool":  {top: "priors: {file: " + published + ", " + moe + "}", pool: "role: baseline, priors: {target: vulkan-radv}", step: 17 * time.Millisecond},
		"unmeasured depth":  {top: "priors: " + ours, pool: "name: p, draft_depth: 5", warning: `no entry fits pool "p"`},
		"unknown depth":     {top: "priors: " + ours, pool: "name: p", warning: "set its draft_depth"},
		"own and unfitting": {pool: "name: p, draft_depth: 5, priors: " + ours, problem: ":2: models[0].pools[0].priors: no entry fits"},
		"several models":    {top: "priors: " + published, pool: "role: baseline", problem: ":1: priors: several models fit"},
		"several targets":   {top: "priors: {file: " + published + ", " + moe + "}", pool: "role: baseline", problem: `"rocm-7.2.3", "vulkan-radv"`},
		"misspelt target":   {top: "priors: {file: " + ours + ", target: fsat}", pool: "name: p", problem: `priors.target: unknown target "fsat"`},
		"no file":           {pool: "name: p, priors: {target: fast}", problem: "priors.file: missing"},
		"absent file":       {top: "priors: none.json", pool: "name: p", problem: `:1: priors: can't read "none.json"`},
		"not a result":      {top: "priors: README.md", pool: "name: p", problem: "README.md:1: not valid JSON"},
	} {
		t.Run(name, func(t *testing.T) {
			s, err := Parse("../bench/testdata/gateway.yaml", []byte(priorsConfig(test.top, test.pool)))
			if err != nil || test.problem != "" {
				if err == nil || test.problem == "" || !strings.Contains(err.Error(), test.problem) {
					t.Fatalf("got the error %v, want %q", err, test.problem)
				}
				return
			}
			step := s.Models[0].Pools[0].Prior.StepTime.Round(time.Millisecond)
			if step != test.step || !strings.Contains(strings.Join(s.Warnings, "\n"), test.warning) {
				t.Errorf("got a step of %v, with warnings %q", step, s.Warnings)
			}
		})
	}
}

func TestPriorsAreWatched(t *testing.T) {
	result, err := os.ReadFile("../bench/testdata/result-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	path, priors := filepath.Join(dir, "gateway.yaml"), filepath.Join(dir, "bench.json")
	synctest.Test(t, func(t *testing.T) {
		save(t, path, priorsConfig("priors: bench.json", "name: p, draft_depth: 2"))
		save(t, priors, strings.ReplaceAll(string(result), "draft-2", "draft-3"))
		w := NewWatcher(path)
		before := next(t, w).Settings
		save(t, priors, string(result))
		after := next(t, w).Settings
		if before.Hash == after.Hash || before.Models[0].Pools[0].Prior.StepTime != 0 || after.Models[0].Pools[0].Prior.StepTime == 0 {
			t.Errorf("got %+v, then %+v", before, after)
		}
	})
}
