package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/draftgate/draftgate/internal/bench"
	"github.com/draftgate/draftgate/internal/tune"
	"github.com/draftgate/draftgate/profiles"
)

func newTuneCommand() *cobra.Command {
	var (
		o             tune.Options
		prompts       string
		settings      []string
		concurrency   int
		quick, asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "tune CATALOGUE|MODEL.gguf",
		Short: "Measure profiles on llama-server, and fill in their catalogue",
		Long: `Tune loads each profile on a llama-server in router mode, and measures it beside
the same model without a draft. It starts a server of its own unless --server
names one, which must be idle, as loading a profile cuts running requests.

Given a catalogue, it writes a copy with measured, status and evidence filled in.
Given a GGUF file, it writes a first catalogue, presets and a config, and prints
the two commands that serve them.`,
		Example: `  draftgate tune model.gguf
  draftgate tune model.gguf --draft small.gguf --context 32768 --output my-model
  draftgate tune profiles.yaml --sweep 1,2,3
  draftgate tune profiles.yaml --server http://gpu0:8080 --in-place`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("name one catalogue or GGUF file; see '%s --help'", cmd.CommandPath())
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			o.File, o.Progress, o.Suite.Concurrency = args[0], cmd.ErrOrStderr(), []int{concurrency}
			o.APIKey = cmp.Or(o.APIKey, os.Getenv("LLAMA_API_KEY"))
			o.Set = map[string]string{}
			for _, setting := range settings {
				name, value, ok := strings.Cut(setting, "=")
				if !ok {
					return fmt.Errorf("--set %q: write it as NAME=VALUE, such as GPU_LAYERS=99", setting)
				}
				o.Set[strings.ToUpper(name)] = value
			}
			switch {
			case quick && prompts != "":
				return errors.New("give --quick or --prompts, not both")
			case quick:
				o.Suite.Prompts = bench.Suite()[:profiles.NumCategories]
			case prompts != "":
				if o.Suite.Prompts, err = bench.LoadPrompts(prompts); err != nil {
					return err
				}
			}
			report, err := tune.Run(cmd.Context(), o)
			switch {
			case report == nil:
				return err
			case asJSON:
				return errors.Join(err, printJSON(cmd.OutOrStdout(), report))
			default:
				return errors.Join(err, printTuning(cmd.OutOrStdout(), report))
			}
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVarP(&o.Output, "output", "o", "", "the `PATH` to write: a file for a catalogue (default NAME.tuned.yaml), a folder for a GGUF (default .)")
	flags.BoolVar(&o.InPlace, "in-place", false, "update the catalogue itself")
	flags.BoolVar(&o.Force, "force", false, "replace output files that exist")
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	flags.StringArrayVar(&o.Profiles, "profile", nil, "measure only the profile with this `ID`; may be repeated")
	flags.IntSliceVar(&o.Sweep, "sweep", nil, "measure these `DEPTHS` too; for a GGUF, the depths to try (default 1,2,3,4)")
	flags.StringVar(&o.Program, "llama-server", "", "the `PROGRAM` to start (default llama-server on the PATH)")
	flags.StringVar(&o.Server, "server", "", "use the router-mode server at this `URL` instead")
	flags.StringVar(&o.APIKey, "api-key", "", "the server's `KEY` (default $LLAMA_API_KEY)")
	flags.DurationVar(&o.LoadTimeout, "load-timeout", 15*time.Minute, "how long a profile may take to load")
	flags.StringVar(&prompts, "prompts", "", "a `FILE` of JSON Lines to use in place of the built-in suite")
	flags.BoolVar(&quick, "quick", false, "use one built-in prompt for each category")
	flags.IntVar(&o.Suite.MaxTokens, "max-tokens", bench.DefaultMaxTokens, "the limit on each reply")
	flags.IntVar(&o.Suite.Repeats, "repeats", 1, "rounds of the suite")
	flags.IntVar(&concurrency, "concurrency", 1, "requests in flight")
	flags.StringVar(&o.Draft, "draft", "", "for a GGUF: a draft model's `FILE`")
	flags.IntVar(&o.Context, "context", 0, "for a GGUF: `TOKENS` for each slot (default 8192, or the model's if less)")
	flags.IntVar(&o.Slots, "slots", 0, "for a GGUF: the server's slots (default 1)")
	flags.StringArrayVar(&settings, "set", nil, "for a GGUF: add `NAME=VALUE` to each profile's command_env; may be repeated")
	return cmd
}

func printTuning(w io.Writer, report *tune.Report) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if len(report.Profiles) > 0 {
		fmt.Fprintln(table, "ID\tDEPTH\tTOK/S\tSPEEDUP\tACCEPTANCE\tTOK/STEP\tSTATUS")
	}
	var notes []string
	for _, r := range report.Profiles {
		m := r.Measured
		fmt.Fprintln(table, strings.Join([]string{
			r.ID, dashIfNil("%d", r.Depth), dashIfNil("%.1f", m.TokensPerSecond), dashIfNil("%.2fx", m.Speedup),
			dashIfNil("%.2f", m.Acceptance), dashIfNil("%.2f", m.TokensPerStep), r.Status,
		}, "\t"))
		var sweep []string
		for _, depth := range slices.Sorted(maps.Keys(r.Sweep)) {
			sweep = append(sweep, fmt.Sprintf("%d: %.1f", depth, r.Sweep[depth]))
		}
		if note := "Tok/s by depth: " + strings.Join(sweep, ", "); len(sweep) > 2 && !slices.ContainsFunc(notes, func(s string) bool { return strings.HasPrefix(s, note) }) {
			notes = append(notes, fmt.Sprintf("%s (the drafter of %s)", note, r.ID))
		}
		if !r.OutputsMatch {
			notes = append(notes, fmt.Sprintf("Some replies of %s differ from those without a draft.", r.ID))
		}
	}
	fmt.Fprintln(table)
	for _, note := range notes {
		fmt.Fprintln(table, note)
	}
	for _, file := range report.Files {
		fmt.Fprintln(table, "Wrote", file)
	}
	if len(report.Commands) > 0 {
		fmt.Fprintf(table, "\nTo serve, run each of these in its own terminal:\n  %s\n", strings.Join(report.Commands, "\n  "))
	}
	return table.Flush()
}
