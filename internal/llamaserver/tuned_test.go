package llamaserver

import (
	"fmt"
	"strings"
	"testing"

	"github.com/draftgate/draftgate/internal/config"
	"github.com/draftgate/draftgate/internal/gguf/gguftest"
)

const (
	mtp3      = "spec-type=draft-mtp spec-draft-n-max=3 "
	mtp3Ngram = "spec-type=draft-mtp,ngram-mod spec-draft-n-max=3 spec-draft-p-min=0.3 "
	small2    = "spec-type=draft-simple spec-draft-model=DIR/small.gguf spec-draft-n-max=2 "
	ngram     = "spec-type=ngram-mod "
	largeRead = "ubatch-size=2048 batch-size=2048 "
)

// poolNames lists a model's pools. After a colon comes the number of the finalist whose
// figures a pool has, and a star marks the last resort.
func poolNames(model config.Model) string {
	var names []string
	for _, pool := range model.Pools {
		name := pool.Name
		if pool.Prior.StepTime > 0 {
			name += fmt.Sprint(":", pool.Prior.StepTime.Seconds())
		}
		if pool.Name == model.Tuning.LastResort {
			name += "*"
		}
		names = append(names, name)
	}
	return strings.Join(names, " ")
}

func TestFinalistsBecomeThePools(t *testing.T) {
	for name, test := range map[string]struct {
		set   string
		tuned []string
		want  string
	}{
		"in their order":           {"", []string{mtp3Ngram, mtp3, ngram, ""}, "mtp+ngram-mod-3-pmin30:1 mtp-3:2 ngram-mod:3 no-draft:4*"},
		"with a last resort":       {"", []string{mtp3 + largeRead, largeRead}, "mtp-3-ubatch2048:1 no-draft-ubatch2048:2 no-draft*"},
		"slots and split":          {"", []string{small2 + "parallel=4 kv-unified=1 split-mode=tensor", ""}, "draft-2-slots4-split-tensor:1 no-draft:2*"},
		"two files of one type":    {"", []string{small2, strings.Replace(small2, "small", "other", 1)}, "draft-2:1 draft-2-v2:2 no-draft*"},
		"a setting merges them":    {"UBATCH_SIZE=64", []string{mtp3 + largeRead, mtp3, largeRead}, "mtp-3:2 no-draft*"},
		"a setting that agrees":    {"SPEC_DRAFT_P_MIN=0.30", []string{mtp3Ngram, mtp3, ""}, "mtp+ngram-mod-3:1 mtp-3 no-draft:3*"},
		"slots go with their mode": {"PARALLEL=2", []string{"parallel=8 kv-unified=1", ""}, "no-draft:2*"},
		"a fixed depth":            {"SPEC_DRAFT_N_MAX=3", []string{mtp3Ngram + largeRead, mtp3, ""}, "mtp-3-ubatch2048 mtp-3:2*"},
		"drafts turned off":        {"SPEC_TYPE=none", []string{mtp3, largeRead}, "no-draft* no-draft-ubatch2048:2"},
		"draft files turned off":   {"SPEC_DRAFT_MODEL=", []string{small2, mtp3, ""}, "mtp-3:2 no-draft:3*"},
		"a file that was tuned":    {"md=DIR/./small.gguf", []string{mtp3, small2, ngram}, "draft-2:2 ngram-mod:3 no-draft*"},
		"a file that wasn't": {
			"md=DIR/other.gguf", []string{ngram + "parallel=1", ""},
			"draft-3-slots1 draft-1-slots1 draft-2-slots1 draft-4-slots1 no-draft-slots1 no-draft*",
		},
	} {
		t.Run(name, func(t *testing.T) {
			beside := map[string]gguftest.File{"small.gguf": gguftest.Chat(), "other.gguf": gguftest.Chat().With(nil, "output.weight")}
			model := launch{file: gguftest.MTP(), beside: beside, set: test.set, tuned: test.tuned}.model(t, t.TempDir())
			if got := poolNames(model); got != test.want {
				t.Errorf("got %s, want %s", got, test.want)
			}
			for _, pool := range model.Pools {
				arguments := strings.Join(pool.Command.Args, " ")
				if strings.Contains(arguments, "--spec-draft-model") != strings.HasPrefix(pool.Name, "draft-") {
					t.Errorf("%s runs %s", pool.Name, arguments)
				}
			}
		})
	}
}

func TestEachFinalistGetsAContextThatSuitsIt(t *testing.T) {
	long := gguftest.Chat().With(keys{".context_length": 262144, ".block_count": 32, ".attention.head_count": 1})
	for tuned, want := range map[string]string{
		small2:              "--fit-target 2048 --fit-ctx 32768 --spec-type draft-simple --spec-draft-model small.gguf --spec-draft-n-max 2 --spec-draft-p-min 0",
		"split-mode=tensor": "--split-mode tensor --ctx-size 65536",
		"parallel=8":        "--parallel 8 --kv-unified --fit-ctx 32768",
		largeRead:           "--ubatch-size 2048 --batch-size 2048 --fit-ctx 32768",
	} {
		dir := t.TempDir()
		model := launch{file: long, beside: map[string]gguftest.File{"small.gguf": long}, aloneOnGPU: true, tuned: []string{tuned}}.model(t, dir)
		if got := summarize(model, dir)[1]; got != want {
			t.Errorf("%s: got %s, want %s", tuned, got, want)
		}
		if last := (config.Model{Pools: model.Pools[1:]}); summarize(last, dir)[1] != "--fit-ctx 32768" {
			t.Errorf("%s: the last resort runs %q", tuned, last.Pools[0].Command.Args)
		}
	}
}

func TestAFinalistKeepsWhatWasLearnedOfTheSameProfile(t *testing.T) {
	beside := map[string]gguftest.File{"mtp-m.gguf": gguftest.Head()}
	before := map[string]config.Pool{}
	for _, pool := range (launch{file: gguftest.Chat(), beside: beside}).model(t, t.TempDir()).Pools {
		before[pool.Name] = pool
	}
	tuned := []string{mtp3 + "spec-draft-model=DIR/mtp-m.gguf spec-draft-p-min=0.0", "", mtp3Ngram + "parallel=1 " + largeRead, ngram}
	pools := launch{file: gguftest.Chat(), beside: beside, tuned: tuned}.model(t, t.TempDir()).Pools
	for _, pool := range pools[:2] {
		if pool.Fingerprint != before[pool.Name].Fingerprint {
			t.Errorf("%s has another fingerprint than without the tuning", pool.Name)
		}
	}
	if a, b := pools[0], pools[2]; a.Drafter != b.Drafter || a.Drafter == pools[3].Drafter || a.Command.Slots != 4 || b.Command.Slots != 1 {
		t.Errorf("want one drafter, with four slots and with one: %+v, %+v", a, b)
	}
}

func TestAFinalistThatCannotRunGetsAWarning(t *testing.T) {
	for tuned, want := range map[string]string{
		small2: "its draft file can't be read",
		strings.Replace(small2, "small", "head", 1): "head.gguf is now one for draft-mtp",
		mtp3:                       "the model has no head for it",
		"spec-type=draft-dflash":   `this llama-server doesn't offer --spec-type "draft-dflash"`,
		"parallel=2 kv-unified=1":  "this llama-server has no --kv-unified",
		"ubatch-size=--help":       `"--help" is no value for --ubatch-size`,
		"spec-draft-p-min=NaN":     `"NaN" is no value for --spec-draft-p-min`,
		"host=localhost threads=1": `runs without its option "host"`,
	} {
		l := launch{file: gguftest.Chat(), beside: map[string]gguftest.File{"head.gguf": gguftest.Head()}, without: []string{"kv-unified"}, tuned: []string{tuned, ""}}
		dir := t.TempDir()
		model, warnings, err := l.try(t, dir)
		if err != nil || !strings.Contains(fmt.Sprint(warnings), want) {
			t.Fatalf("%s: got %v and %v, want %q", tuned, err, warnings, want)
		}
		if poolNames(model) != "no-draft:2*" || summarize(model, dir)[1] != "--ctx-size 4096" {
			t.Errorf("%s: got %s, with %q", tuned, poolNames(model), model.Pools[0].Command.Args)
		}
	}
	model, _, err := launch{file: gguftest.Chat(), tuned: []string{small2}}.try(t, t.TempDir())
	if err != nil || poolNames(model) != "no-draft ngram-mod" || model.Tuning.ID != "" {
		t.Errorf("with no finalist left, got %s and %v", poolNames(model), err)
	}
}
