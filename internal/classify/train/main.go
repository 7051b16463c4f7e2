// Command train makes the classifier's model file from a folder of labelled
// prompts and the model-labelled prompts that it embeds.
//
//	go run ./internal/classify/train -o internal/classify/model.bin PROMPTS
//
// The same input gives the same file on the same architecture.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"

	"github.com/draftgate/draftgate/internal/classify"
)

// testSources were set aside before any tuning. Nothing is learned from them,
// not even passages, and they are scored only on request.
var testSources = []string{"aqua", "clinc150", "mbpp", "mgsm", "templated-xquad", "writingbench"}

// heldOutSource names the separately written test set, which is only ever scored.
const heldOutSource = "held-out"

type options struct {
	heldOut string
	output  string
	test    bool
	misses  bool
	draws   int
}

func main() {
	var opts options
	flag.StringVar(&opts.output, "o", "", "write the model to this `file`; without it, only validate")
	flag.BoolVar(&opts.test, "test", false, "score the sources set aside as a test; never tune on these")
	flag.StringVar(&opts.heldOut, "heldout", "", "score this `file` of test prompts by language; never tune on it")
	flag.BoolVar(&opts.misses, "misses", false, "list the validation prompts that were misjudged")
	flag.IntVar(&opts.draws, "draws", 400_000, "training examples to draw")
	flag.Usage = func() {
		fmt.Fprint(os.Stderr, `Usage: train [flags] FOLDER

FOLDER holds a file of {"prompt":…,"category":…} lines for each source, as SOURCE.jsonl.

Example:
  go run ./internal/classify/train -o internal/classify/model.bin ../prompts

`)
		flag.PrintDefaults()
	}
	flag.Parse()
	if flag.NArg() != 1 {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(os.Stdout, flag.Arg(0), opts); err != nil {
		fmt.Fprintln(os.Stderr, "train:", err)
		os.Exit(1)
	}
}

func run(out io.Writer, folder string, opts options) error {
	if opts.draws < 1 {
		return errors.New("-draws must be at least 1")
	}
	public, err := readFolder(folder)
	if err != nil {
		return err
	}
	written, err := readWritten()
	if err != nil {
		return err
	}
	var training, validation, test []example
	for _, e := range slices.Concat(public, written) {
		switch {
		case slices.Contains(testSources, e.source):
			test = append(test, e)
		case e.validates():
			validation = append(validation, e)
		default:
			training = append(training, e)
		}
	}
	all := slices.Concat(training, validation)

	weights := fit(newSampler(training, newWriter(training, all)), opts.draws)
	cases := render(validation, newWriter(validation, all))
	temperature := calibrate(weights, cases)
	model, err := classify.Load(string(classify.Encode(weights, temperature)))
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "Validation, at temperature %.2f\n", temperature)
	if err := report(out, model, cases, opts.misses); err != nil {
		return err
	}
	if opts.output == "" && !opts.test && opts.heldOut == "" {
		return nil
	}

	// The validation prompts have done their job, and are too few to waste.
	file := classify.Encode(fit(newSampler(all, newWriter(all, all)), opts.draws), temperature)
	if opts.output != "" {
		if err := os.WriteFile(opts.output, file, 0o644); err != nil {
			return err
		}
	}
	if model, err = classify.Load(string(file)); err != nil {
		return err
	}
	if opts.test {
		fmt.Fprintln(out, "\nTest sources")
		if err := report(out, model, test, false); err != nil {
			return err
		}
	}
	if opts.heldOut == "" {
		return nil
	}
	heldOut, err := readSource(opts.heldOut, heldOutSource)
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "\nHeld-out prompts")
	return report(out, model, heldOut, false)
}

func newRandom(stream uint64) *rand.Rand { return rand.New(rand.NewPCG(1, stream)) }

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }
