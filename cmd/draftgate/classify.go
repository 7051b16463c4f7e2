package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/draftgate/draftgate/internal/classify"
	"github.com/draftgate/draftgate/internal/textfile"
)

func newClassifyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "classify [FILE]",
		Short: "Show which category each prompt falls in",
		Long: `Classify reads JSON Lines of {"prompt":…} from FILE or standard input, and prints
one {"category":…,"confidence":…} for each, in order. Blank lines are skipped.

A bad line gets a null category and an "error", so the other results keep their
places. The command then exits non-zero once it has read everything.`,
		Example: `  echo '{"prompt":"Write a haiku about rain"}' | draftgate classify
  draftgate classify prompts.jsonl > categories.jsonl`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			name, in := "standard input", cmd.InOrStdin()
			if len(args) == 1 && args[0] != "-" {
				file, err := os.Open(args[0])
				if err != nil {
					return err
				}
				defer func() { _ = file.Close() }() // it was only read
				name, in = args[0], file
			}
			// A read from a terminal can't be cancelled, so Ctrl-C must not wait on it.
			done := make(chan error, 1)
			go func() { done <- classifyLines(name, in, cmd.OutOrStdout(), cmd.ErrOrStderr()) }()
			select {
			case err := <-done:
				return err
			case <-cmd.Context().Done():
				return errors.New("interrupted")
			}
		},
	}
}

// classifiedLine is a line of output. A bad line has nulls and an error.
type classifiedLine struct {
	Category   *string  `json:"category"`
	Confidence *float64 `json:"confidence"`
	Error      string   `json:"error,omitempty"`
}

func classifyLines(name string, in io.Reader, stdout, stderr io.Writer) error {
	lines := bufio.NewScanner(textfile.NewReader(in))
	lines.Buffer(nil, math.MaxInt)
	out := json.NewEncoder(stdout)
	var total, bad int
	for number := 1; lines.Scan(); number++ {
		// Files joined with cat bring their byte order marks along.
		line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")))
		if len(line) == 0 {
			continue
		}
		total++
		var output classifiedLine
		if prompt, err := promptInLine(line); err != nil {
			bad++
			output.Error = fmt.Sprintf("line %d: %v", number, err)
			_, _ = fmt.Fprintf(stderr, "%s: %s\n", name, output.Error) // it goes to stdout too
		} else {
			result := classify.Text([]byte(prompt))
			confidence := math.Round(result.Confidence*1000) / 1000
			output.Category, output.Confidence = &result.Category, &confidence
		}
		if err := out.Encode(output); err != nil {
			return err
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if bad > 0 {
		return fmt.Errorf("%d of %d lines could not be classified", bad, total)
	}
	return nil
}

// promptInLine returns a line's prompt. Its errors never quote the prompt.
func promptInLine(line []byte) (string, error) {
	const hint = `write each line as {"prompt":"…"}`
	if !utf8.Valid(line) {
		return "", errors.New("not UTF-8 text; save the file as UTF-8")
	}
	var row struct {
		Prompt *string `json:"prompt"`
	}
	err := json.Unmarshal(line, &row)
	mismatch, isMismatch := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case isMismatch && mismatch.Field != "":
		return "", fmt.Errorf(`"prompt" is a JSON %s, not a string`, mismatch.Value)
	case isMismatch:
		return "", fmt.Errorf("a JSON %s, not an object; %s", mismatch.Value, hint)
	case err != nil:
		return "", fmt.Errorf("not JSON (%w); %s", err, hint)
	case row.Prompt == nil:
		return "", errors.New(`"prompt" is missing or null; ` + hint)
	}
	return *row.Prompt, nil
}
