package tune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/draftgate/draftgate/internal/bench"
	"github.com/draftgate/draftgate/internal/llamaserver"
	"github.com/draftgate/draftgate/internal/textfile"
	"github.com/draftgate/draftgate/profiles"
)

// Options say what to tune. They mirror the command's flags, which errors name.
type Options struct {
	File     string   // a catalogue or a GGUF file
	Profiles []string // ids; none means all
	Sweep    []int    // depths to measure beside the profiles' own
	Suite    bench.Options

	Server      string // a running server; if empty, Program is started
	APIKey      string
	Program     string
	LoadTimeout time.Duration

	Output         string // a catalogue's file, or a GGUF's folder
	InPlace, Force bool

	// These shape a first catalogue.
	Draft          string
	Context, Slots int
	Set            map[string]string // added to each command_env

	Progress io.Writer
}

func (o Options) say(format string, args ...any) {
	fmt.Fprintln(o.Progress, textfile.Printable(fmt.Sprintf(format, args...)))
}

func (o Options) concurrency() int { return slices.Max(append([]int{1}, o.Suite.Concurrency...)) }

// An input is what the options name, read and checked.
type input struct {
	first   bool   // the catalogue was made from a GGUF file
	saved   []byte // the catalogue, in its own encoding
	catalog *profiles.Catalog
	chosen  []profiles.Profile
	sweep   []int

	server  *url.URL
	program string
	accepts func(option string) bool // nil if the program's options are unknown

	output   string
	replaces []byte // what was at output
}

var variableName = regexp.MustCompile(`^[A-Za-z_][\w-]*$`)

// prepare finds every mistake that it can before time is spent on measuring.
func (o *Options) prepare(ctx context.Context) (in *input, err error) {
	in = &input{first: isGGUF(o.File)}
	if err := o.check(in.first); err != nil {
		return nil, err
	}
	o.Sweep = slices.Compact(slices.Sorted(slices.Values(o.Sweep)))
	o.Sweep = slices.DeleteFunc(o.Sweep, func(depth int) bool { return depth == 0 }) // always measured
	name := o.File
	if in.first {
		name = "the catalogue made from the flags"
		in.saved, err = o.firstCatalog()
	} else {
		in.sweep = o.Sweep
		in.saved, err = os.ReadFile(o.File)
	}
	if err != nil {
		return nil, err
	}
	if in.catalog, err = profiles.Parse(name, in.saved); err != nil {
		return nil, err
	}
	for _, warning := range in.catalog.Warnings {
		o.say("warning: %s", warning)
	}
	if in.chosen, err = in.catalog.Choose(o.Profiles); err != nil {
		return nil, err
	}
	if in.output, err = o.findOutput(in.first); err != nil {
		return nil, err
	}
	in.replaces, _ = os.ReadFile(in.output) // It needn't exist.

	if o.Server == "" {
		o.Program = cmp.Or(o.Program, "llama-server")
		if in.program, err = findProgram(o.Program); err != nil {
			return nil, err
		}
		// A program that can't list its options says more when it fails to start.
		if program, err := llamaserver.Inspect(ctx, in.program); err == nil {
			in.accepts = program.Has
		}
		return in, nil
	}
	address := o.Server
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	if in.server, err = url.Parse(address); err != nil || in.server.Hostname() == "" || in.server.Scheme != "http" && in.server.Scheme != "https" {
		return nil, errors.New("--server is not an HTTP address; write it as http://HOST:PORT")
	}
	return in, nil
}

func (o Options) check(first bool) error {
	for name := range o.Set {
		if !variableName.MatchString(name) {
			return fmt.Errorf("--set: %q is not a variable's name; write it as NAME=VALUE, such as GPU_LAYERS=99", name)
		}
	}
	switch {
	case slices.ContainsFunc(o.Sweep, func(depth int) bool { return depth < 0 || depth > profiles.MaxDepth }):
		return fmt.Errorf("--sweep takes depths from 1 to %d, such as 1,2,3", profiles.MaxDepth)
	case o.Context < 0 || o.Slots < 0 || o.LoadTimeout <= 0:
		return errors.New("--context, --slots and --load-timeout must be positive")
	case o.InPlace && o.Output != "":
		return errors.New("give --in-place or --output, not both")
	case o.Server != "" && o.Program != "":
		return errors.New("give --server or --llama-server, not both")
	case first && (o.Server != "" || o.InPlace):
		return errors.New("--server and --in-place need a catalogue; given a GGUF file, tune starts llama-server and writes new files")
	case !first && (o.Draft != "" || o.Context != 0 || o.Slots != 0 || len(o.Set) > 0):
		return errors.New("--draft, --context, --slots and --set need a GGUF file; a catalogue has these in command_env")
	case o.Suite.MaxTokens < 3 || o.Suite.Repeats < 1 || slices.Min(append([]int{1}, o.Suite.Concurrency...)) < 1:
		return errors.New("--repeats and --concurrency must be 1 or more, and --max-tokens 3 or more, as shorter replies draft nothing")
	}
	return nil
}

// isGGUF also looks inside, since some stores name files by their hashes.
func isGGUF(path string) bool {
	if strings.EqualFold(filepath.Ext(path), ".gguf") {
		return true
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false // reading a pipe would use it up
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	magic, _ := io.ReadAll(io.LimitReader(file, 4))
	return string(magic) == "GGUF"
}

// findOutput returns where the measured catalogue goes.
func (o Options) findOutput(first bool) (string, error) {
	if o.InPlace {
		return o.File, nil
	}
	if first {
		for _, name := range []string{catalogFile, presetsFile, configFile} {
			if err := checkFree(filepath.Join(o.Output, name), o.Force); err != nil {
				return "", err
			}
		}
		return filepath.Join(o.Output, catalogFile), nil
	}
	ext := filepath.Ext(o.File)
	output := cmp.Or(o.Output, strings.TrimSuffix(o.File, ext)+".tuned"+ext)
	return output, checkFree(output, o.Force)
}
