package classify_test

import (
	"bytes"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/draftgate/draftgate/internal/alloctest"
	"github.com/draftgate/draftgate/internal/classify"
	"github.com/draftgate/draftgate/profiles"
)

const report = `The harbour authority said on Monday that container traffic fell by a tenth last year, its ` +
	`steepest drop since the port opened. Officials blamed dredging delays and a long strike, and expect ` +
	`a slow recovery once the northern terminal reopens.`

const listing = "def mean(xs):\n    total = 0\n    for x in xs:\n        total += x\n    return total / len(x)\n"

func TestOddsFollowProfilesOrder(t *testing.T) {
	labels := classify.Labels()
	got := labels[:len(classify.Result{}.Odds)]
	if want := profiles.CategoryNames(); !slices.Equal(got, want) {
		t.Errorf("categories = %v, want %v", got, want)
	}
}

// These guard against a broken model. They are no measure of accuracy.
func TestText(t *testing.T) {
	tests := []struct{ prompt, want string }{
		{"", "chat"},
		{"hey, how are you doing?", "chat"},
		{"go ahead", "chat"},
		{"Write a Go function that merges two maps", "code"},
		{"Is there a bug in this?\n" + listing, "code_review"},
		{"what's 17% of 2,340", "math"},
		{"Summarize this:\n" + report, "summarize"},
		{report + "\n\nSummarize this.", "summarize"},
		{"Translate into Spanish: " + report, "translate"},
		{"List all the dates in this text as JSON:\n" + report, "extract"},
		{"Who painted The Night Watch?", "factual_qa"},
		{"can you explain how a fridge works", "explain"},
		{"WRITE A POEM ABOUT RAIN", "creative"},
		{report + " Could you turn that into a limerick? " + report, "creative"},
		{"I run a small bakery and my nephew is visiting next week. He keeps asking me things that I can't answer. " +
			"We were talking about bread the other day. Why does dough rise, and what does the salt do to it?", "explain"},
		{"来週、甥が遊びに来ます。彼はいつも難しい質問をしてきて、私は答えられません。先日はパンの話をしていました。" +
			"仕事が忙しくて調べる時間もありません。生地が膨らむ仕組みを説明してください。よろしくお願いします。", "explain"},
		{"Warum ist das Meer salzig?", "explain"},
		{"Escribe un poema sobre la lluvia", "creative"},
		{"Quelle est la capitale du Maroc ?", "factual_qa"},
		{"Напиши функцию на Python для слияния словарей", "code"},
		{"把这句话翻译成英文：今天下雨了", "translate"},
		{"雨についての詩を書いて", "creative"},
		{"Summarize this:\n" + strings.Repeat(report, 5000), "summarize"},
		{strings.Repeat(report, 5000) + "\n\nTranslate the above into German.", "translate"},
	}
	for _, test := range tests {
		if got := classify.Text([]byte(test.prompt)); got.Category != test.want {
			t.Errorf("Text(%.60q) = %s (%.2f), want %s", test.prompt, got.Category, got.Confidence, test.want)
		}
	}
}

func TestConversation(t *testing.T) {
	const (
		coding     = "Write a Python script that renames my photos by date"
		story      = "Write a short story about a lighthouse keeper"
		translator = "Translate the user's text to French"
		helpful    = "You are a helpful assistant."
	)
	tests := []struct {
		system string
		turns  []string
		want   string
	}{
		{"", nil, "chat"},
		{"", []string{"go ahead", coding}, "code"},
		{"", []string{"mach weiter", story}, "creative"},
		{"", []string{"继续", coding}, "code"},
		{"", []string{"продолжай", story}, "creative"},
		{"", []string{"続けて", story}, "creative"},
		{"", []string{"make it shorter", story}, "creative"},
		{"", []string{"also handle subfolders", coding}, "code"},
		{"", []string{"yes", "continue", "", "go on", coding, story}, "code"},
		{"", append(slices.Repeat([]string{"continue"}, 12), story), "creative"},
		{"", []string{"What is 12 times 31?", story}, "math"},
		{"", []string{"Write a haiku about it", coding}, "creative"},
		{"", []string{"What's the capital of Chile?", coding}, "factual_qa"},
		{"", []string{"thanks, bye!", coding}, "chat"},
		{"", []string{report, "Translate to German: good evening"}, "translate"},
		{translator, []string{report}, "translate"},
		{translator, []string{"Where is the nearest pharmacy?"}, "translate"},
		{translator, []string{"Good morning!"}, "translate"},
		{translator, []string{coding}, "code"},
		{"Summarize each document in two sentences.", []string{report}, "summarize"},
		{"Extract the key fields and return JSON.", []string{report}, "extract"},
		{"You are a code reviewer. Point out bugs.", []string{listing}, "code_review"},
		{"You are an expert Python programmer.", []string{"hello!"}, "chat"},
		{"You are an expert Python programmer.", []string{story}, "creative"},
		{helpful, []string{"Who wrote Emma?"}, "factual_qa"},
		{helpful, []string{"go ahead", coding}, "code"},
		{helpful + " Always answer in French.", []string{"Who wrote Emma?"}, "factual_qa"},
	}
	for _, test := range tests {
		var turns [][]byte
		for _, turn := range test.turns {
			turns = append(turns, []byte(turn))
		}
		got := classify.Conversation(turns, []byte(test.system))
		if got.Category != test.want {
			t.Errorf("system %q, turns %.40q: got %s (%.2f), want %s",
				test.system, test.turns, got.Category, got.Confidence, test.want)
		}
		checkOdds(t, got)
	}
}

func TestBareMaterialIsUnsure(t *testing.T) {
	if got := classify.Text([]byte(report)); got.Confidence > 0.5 {
		t.Errorf("a passage with no instruction is %s with confidence %.2f", got.Category, got.Confidence)
	}
}

func TestNoAllocation(t *testing.T) {
	turns := [][]byte{[]byte("weiter"), []byte("Résume 这个: " + strings.Repeat(report, 100))}
	system := []byte(report)
	if got := alloctest.PerRun(func() {
		classify.Text(turns[1])
		classify.Conversation(turns, system)
	}); got != 0 {
		t.Errorf("allocations = %v, want 0", got)
	}
}

func checkOdds(t *testing.T, result classify.Result) {
	t.Helper()
	var sum float64
	for _, p := range result.Odds {
		if !(p >= 0 && p <= 1) {
			t.Fatalf("odds out of range: %v", result.Odds)
		}
		sum += float64(p)
	}
	if math.Abs(sum-1) > 1e-4 {
		t.Errorf("odds sum to %v", sum)
	}
	own := result.Odds[slices.Index(profiles.CategoryNames(), result.Category)]
	if own != slices.Max(result.Odds[:]) || float64(own) != result.Confidence {
		t.Errorf("category and confidence disagree with the odds: %+v", result)
	}
}

func FuzzConversation(f *testing.F) {
	for _, seed := range []string{"", " ", "a", "\x80", "\xe4\xb8", "中", "a:\n", "!?", "。", "a!", "a。", "a×", "a\x80", "abcdefghijklmn ", report} {
		for _, count := range []int{1, 70, 3000} {
			f.Add(bytes.Repeat([]byte(seed), count), []byte(seed))
		}
	}
	f.Fuzz(func(t *testing.T, a, b []byte) {
		checkOdds(t, classify.Conversation([][]byte{b, a}, nil))
		checkOdds(t, classify.Conversation([][]byte{a}, b))
		checkOdds(t, classify.Conversation(slices.Repeat([][]byte{b, nil, a}, 7), a))
	})
}

// kinds are the texts that the benchmarks repeat to 1 MB. The last ones are odd
// texts that are dear to read for their length.
var kinds = []struct{ name, text string }{
	{"English", report},
	{"code", listing},
	{"Russian", "Городской совет во вторник одобрил строительство нового моста, "},
	{"Chinese", "市议会周二批准修建一座新桥，工程预计耗资四亿元。"},
	{"Greek", "ΤΟ ΔΗΜΟΤΙΚΟ ΣΥΜΒΟΥΛΙΟ ενέκρινε τη νέα γέφυρα, "},
	{"marks", "a,"},
	{"letters", "a b "},
	{"sentences", "a!"},
	{"symbols", "〒→😀"},
	{"invalid", "\x80"},
	{"blank", " "},
}

func megabyte(text string) []byte { return bytes.Repeat([]byte(text), 1<<20/len(text)) }

func BenchmarkText(b *testing.B) {
	run := func(name string, prompt []byte) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				classify.Text(prompt)
			}
		})
	}
	run("short", []byte("Can you explain how a heat pump works in winter?"))
	run("paragraph", []byte("Summarize this:\n"+report))
	for _, kind := range kinds {
		run(kind.name, megabyte(kind.text))
	}
}

// Each case uses up the budgets: a bare passage leads on to the turns before it.
func BenchmarkConversation(b *testing.B) {
	run := func(name string, turns [][]byte, system []byte) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				classify.Conversation(turns, system)
			}
		})
	}
	english := megabyte(report)
	run("follow-ups", append(slices.Repeat([][]byte{[]byte("go on")}, 12), english, english), english)
	for _, kind := range kinds {
		long := megabyte(kind.text)
		run(kind.name, [][]byte{[]byte(report), long, long}, long)
	}
}

// A repeated text stays in the processor's caches and branch predictor. This one
// reads new text in every call, as a gateway does.
func BenchmarkVaried(b *testing.B) {
	for _, language := range []string{"en", "de", "ja"} {
		files, err := filepath.Glob("train/prompts/long/" + language + "-*.txt")
		if err != nil || len(files) == 0 {
			b.Fatal("no prompts: ", err)
		}
		var text []byte
		for _, file := range files {
			more, err := os.ReadFile(file)
			if err != nil {
				b.Fatal(err)
			}
			text = append(text, more...)
		}
		const size = 3000
		at := 0
		next := func() []byte {
			at = (at + size) % (len(text) - size)
			return text[at : at+size]
		}
		b.Run(language+"/text", func(b *testing.B) {
			for b.Loop() {
				classify.Text(next())
			}
		})
		b.Run(language+"/conversation", func(b *testing.B) {
			for b.Loop() {
				classify.Conversation([][]byte{[]byte(report), next(), next()}, next())
			}
		})
	}
}
