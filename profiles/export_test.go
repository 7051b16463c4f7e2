package profiles

import (
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestExport(t *testing.T) {
	tests := map[Format]string{
		FormatPreset: `version = 1

[deep]
model = models/it's a $model.gguf
ctx-size = 8192
parallel = 2
spec-type = draft-mtp
spec-draft-n-max = 3
mmap = false

[plain]
model = models/plain.gguf
ctx-size = 8192
parallel = 2
mmap = false
`,
		FormatEnv: `# deep
LLAMA_ARG_MODEL="models/it's a \$model.gguf"
LLAMA_ARG_CTX_SIZE=8192
LLAMA_ARG_N_PARALLEL=2
LLAMA_ARG_SPEC_TYPE=draft-mtp
LLAMA_ARG_SPEC_DRAFT_N_MAX=3
LLAMA_ARG_SPEC_DRAFT_BACKEND_SAMPLING=1
CUDA_VISIBLE_DEVICES=0,1
LLAMA_ARG_MMAP=0

# plain
LLAMA_ARG_MODEL=models/plain.gguf
LLAMA_ARG_CTX_SIZE=8192
LLAMA_ARG_N_PARALLEL=2
CUDA_VISIBLE_DEVICES=0,1
LLAMA_ARG_MMAP=0
`,
		FormatArgs: `# deep
--model 'models/it'\''s a $model.gguf' --ctx-size 8192 --parallel 2 --spec-type draft-mtp --spec-draft-n-max 3 --no-mmap

# plain
--model models/plain.gguf --ctx-size 8192 --parallel 2 --no-mmap
`,
	}
	for format, want := range tests {
		got, notes, err := Export(mustLoad(t, "testdata/v1.yaml").Profiles, format)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", format, err, diff)
		}
		wantNotes := []string{"left out, as stock llama-server doesn't read them (a fork may): LLAMA_MTP_DRAFT_TOP_K"}
		if format != FormatEnv {
			wantNotes = append(wantNotes, "left out, as only --format env can carry them: CUDA_VISIBLE_DEVICES",
				"newer builds of llama-server have load-mode in place of these, and refuse them; export with --llama-server PATH to suit yours: mmap")
		}
		if diff := cmp.Diff(wantNotes, notes); diff != "" {
			t.Errorf("%s: %s", format, diff)
		}
	}
}

func TestExportedValuesStayText(t *testing.T) {
	if _, err := exec.LookPath("sh"); err != nil {
		t.Skip("needs a POSIX shell")
	}
	for _, value := range []string{"a b", "$(echo x) `echo y` $HOME", `it's "$(echo x)" \`, "~/*; echo #", "модель"} {
		p := mustParse(t, "id: p, artifact: "+strconv.Quote(value)).Profiles
		args, _, _ := Export(p, FormatArgs)
		env, _, _ := Export(p, FormatEnv)
		for _, script := range []string{"set -- " + args + `printf %s "$2"`, env + `printf %s "$LLAMA_ARG_MODEL"`} {
			if got, err := exec.Command("sh", "-c", script).Output(); err != nil || string(got) != value {
				t.Errorf("%s\ngave %q, %v; want %q", script, got, err, value)
			}
		}
	}
}

func TestPresetRefusesWhatItCannotHold(t *testing.T) {
	for _, profile := range []string{`id: p, artifact: "a#b"`, `id: p, artifact: "a;b"`, `id: "a]b"`, `id: "*"`} {
		if _, _, err := Export(mustParse(t, profile).Profiles, FormatPreset); err == nil || !strings.Contains(err.Error(), "preset") {
			t.Errorf("%s: error is %v", profile, err)
		}
	}
}
