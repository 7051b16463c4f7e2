package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/draftgate/draftgate/internal/app"
	"github.com/draftgate/draftgate/internal/config"
	"github.com/draftgate/draftgate/internal/sim"
	"github.com/draftgate/draftgate/internal/sim/engine"
	"github.com/draftgate/draftgate/internal/sim/study"
)

// simulation holds the flags of simulate.
type simulation struct {
	hardware, scenarios, policies, traces []string
	loads                                 []float64
	depths                                []int
	config, sizes, svg, workload          string
	requests, seeds                       int
	seed                                  uint64
	suite, autopilot, json                bool
}

func newSimulateCommand() *cobra.Command {
	var s simulation
	cmd := &cobra.Command{
		Use:   "simulate",
		Short: "Compare the router with other load balancers, in virtual time",
		Long: `Simulate serves the same requests on the same simulated backends under each policy.
The policy named draftgate is the router that serve runs. No model runs and no backend
is contacted: every figure is simulated. The same flags give the same results.

Flags that take a list take commas. Those that take names also take "all".`,
		Example: `  draftgate simulate --scenario chat,collapse --svg chart.svg
  draftgate simulate --config draftgate.yaml --trace requests.csv
  draftgate simulate --autopilot --seeds 3
  draftgate simulate --suite --sizes conv.csv --trace conv.csv --trace code.csv`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return s.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&s.hardware, "hardware", nil, "`presets`: "+strings.Join(engine.PresetNames(), ", ")+" (default: the config's catalogue, else the first)")
	flags.StringSliceVar(&s.scenarios, "scenario", nil, "`scenarios`: "+joinNames(sim.Scenarios())+" (default: trace with --trace, else mixed)")
	flags.StringSliceVar(&s.policies, "policy", []string{"all"}, "`policies` to compare: "+joinNames(study.Policies()))
	flags.Float64SliceVar(&s.loads, "load", []float64{0.75}, "`shares` of what the backends can serve at the best single depth; 0 keeps a trace's pace")
	flags.IntSliceVar(&s.depths, "depths", nil, "each backend's draft `depth` (default: two at the deepest, one at the next, one at 0)")
	flags.StringVarP(&s.config, "config", "c", "", "simulate the first model of this config `FILE`")
	flags.StringArrayVar(&s.traces, "trace", nil, "a CSV `FILE` of TIMESTAMP, ContextTokens and GeneratedTokens to replay; repeatable")
	flags.StringVar(&s.sizes, "sizes", "", "draw token counts from this trace `FILE` (default: a summary of chat traffic)")
	flags.IntVar(&s.requests, "requests", 6000, "requests in each run; a trace is replayed whole")
	flags.IntVar(&s.seeds, "seeds", 5, "how many seeds to run")
	flags.Uint64Var(&s.seed, "seed", 1001, "the first seed")
	flags.BoolVar(&s.suite, "suite", false, "run every preset, scenario and load, and check the project's targets")
	flags.BoolVar(&s.autopilot, "autopilot", false, "compare the autopilot with every fixed mix over hours of traffic, and check its targets")
	flags.BoolVar(&s.json, "json", false, "print JSON")
	flags.StringVar(&s.svg, "svg", "", "also write a chart to `FILE`")
	flags.StringVar(&s.workload, "save-workload", "", "also write the first seed's requests to `FILE`, as JSON")
	return cmd
}

func (s *simulation) run(cmd *cobra.Command) error {
	if err := s.check(cmd); err != nil {
		return err
	}
	if s.autopilot {
		return s.runAutopilot(cmd)
	}
	cases, err := s.cases(cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	if s.workload != "" {
		if err := s.saveWorkload(cases); err != nil {
			return fmt.Errorf("--save-workload: %w", err)
		}
	}
	report, err := study.Run(cmd.Context(), cases, s.seedList(), simulationProgress(cmd.ErrOrStderr()))
	if err != nil {
		return err
	}
	if s.suite {
		report.Judge()
	}
	if s.json {
		err = printJSON(cmd.OutOrStdout(), report)
	} else {
		err = report.WriteTable(cmd.OutOrStdout())
	}
	if s.svg != "" {
		err = errors.Join(err, os.WriteFile(s.svg, report.SVG(), 0o666))
	}
	return err
}

func (s *simulation) runAutopilot(cmd *cobra.Command) error {
	for _, name := range []string{"suite", "scenario", "policy", "load", "depths", "config", "trace", "requests", "svg", "save-workload"} {
		if cmd.Flags().Changed(name) {
			return fmt.Errorf("--autopilot sets its own fleets, traffic and output; leave out --%s", name)
		}
	}
	names, err := chooseNames("hardware", s.hardware, engine.PresetNames())
	if err != nil {
		return err
	}
	presets := slices.DeleteFunc(slices.Clone(engine.Presets()), func(h engine.Hardware) bool {
		return len(names) == 0 && h.Slots > 1 || len(names) > 0 && !slices.Contains(names, h.Name)
	})
	sizes, _, err := s.readTraces()
	if err != nil {
		return err
	}
	report, err := study.RunPilot(cmd.Context(), presets, sizes, s.seedList(), simulationProgress(cmd.ErrOrStderr()))
	if err != nil {
		return err
	}
	if s.json {
		return printJSON(cmd.OutOrStdout(), report)
	}
	return report.WriteTable(cmd.OutOrStdout())
}

func (s *simulation) seedList() (seeds []uint64) {
	for i := range uint64(s.seeds) {
		seeds = append(seeds, s.seed+i)
	}
	return seeds
}

func simulationProgress(stderr io.Writer) func(done, total int) {
	const lines = 10
	return func(done, total int) {
		if total > lines && done*lines/total > (done-1)*lines/total {
			fmt.Fprintf(stderr, "simulated %d of %d workloads\n", done, total)
		}
	}
}

// check finds what it can before a run that may take minutes.
func (s *simulation) check(cmd *cobra.Command) error {
	const maxRequests, maxSeeds = 10_000_000, 1000
	for _, name := range []string{"hardware", "scenario", "policy", "load", "depths", "config"} {
		if s.suite && cmd.Flags().Changed(name) {
			return fmt.Errorf("--suite sets its own fleets and traffic; leave out --%s", name)
		}
	}
	switch {
	case s.config != "" && s.depths != nil:
		return errors.New("--config gives the backends their depths; leave out --depths")
	case s.requests < 1 || s.requests > maxRequests:
		return fmt.Errorf("--requests must be from 1 to %d, not %d", maxRequests, s.requests)
	case s.seeds < 1 || s.seeds > maxSeeds:
		return fmt.Errorf("--seeds must be from 1 to %d, not %d", maxSeeds, s.seeds)
	}
	for _, output := range []string{s.svg, s.workload} {
		if _, err := os.Stat(filepath.Dir(output)); err != nil {
			return fmt.Errorf("can't write %s: %w", output, err)
		}
		existing, _ := os.Stat(output) // nil is the same as no file
		for _, input := range append([]string{s.config, s.sizes}, s.traces...) {
			if read, _ := os.Stat(input); os.SameFile(existing, read) {
				return fmt.Errorf("%s is an input; write to another file", output)
			}
		}
	}
	return nil
}

func (s *simulation) saveWorkload(cases []study.Case) error {
	if len(cases) != 1 {
		return errors.New("choose one preset, scenario and load")
	}
	var file bytes.Buffer
	if err := cases[0].Workload(s.seed).WriteJSON(&file); err != nil {
		return err
	}
	return os.WriteFile(s.workload, file.Bytes(), 0o666)
}

func (s *simulation) cases(stderr io.Writer) ([]study.Case, error) {
	sizes, traces, err := s.readTraces()
	if err != nil {
		return nil, err
	}
	if s.suite {
		if len(traces) == 0 {
			fmt.Fprintln(stderr, "warning: without --trace, the suite leaves out the trace scenario")
		}
		return study.Suite(s.requests, sizes, traces), nil
	}
	policies, err := chooseNames("policy", s.policies, study.Policies())
	if err != nil {
		return nil, err
	}
	kinds, err := s.traffic(traces)
	if err != nil {
		return nil, err
	}
	fleets, err := s.fleets(stderr)
	if err != nil {
		return nil, err
	}
	var cases []study.Case
	for _, traffic := range kinds {
		for _, c := range fleets {
			traffic.Hardware, traffic.Backends = c.Traffic.Hardware, len(c.Fleet.Backends)
			traffic.Requests, traffic.Sizes = s.requests, sizes
			c.Traffic, c.Policies = traffic, policies
			cases = append(cases, c)
		}
	}
	return cases, nil
}

func (s *simulation) readTraces() (sizes []sim.Size, traces []*sim.Trace, err error) {
	for _, path := range s.traces {
		trace, err := sim.ReadTrace(path)
		if err != nil {
			return nil, nil, err
		}
		traces = append(traces, trace)
	}
	if s.sizes == "" {
		return sim.UsualSizes(), traces, nil
	}
	trace, err := sim.ReadTrace(s.sizes)
	if err != nil {
		return nil, nil, err
	}
	return trace.Sizes, traces, nil
}

// traffic returns each chosen scenario at each load.
func (s *simulation) traffic(traces []*sim.Trace) ([]sim.Traffic, error) {
	scenarios, err := chooseNames("scenario", s.scenarios, sim.Scenarios())
	switch replay := slices.Contains(scenarios, sim.Replay); {
	case err != nil:
		return nil, err
	case len(scenarios) == 0 && len(traces) > 0:
		scenarios = []sim.Scenario{sim.Replay}
	case len(scenarios) == 0:
		scenarios = []sim.Scenario{sim.Mixed}
	case replay && len(traces) == 0 && !slices.Contains(s.scenarios, "all"):
		return nil, errors.New("the trace scenario needs --trace FILE")
	case !replay && len(traces) > 0:
		return nil, errors.New("no chosen scenario replays --trace; add trace to --scenario, or use --sizes for its token counts")
	}
	var kinds []sim.Traffic
	for _, traffic := range study.Scenarios(scenarios, traces) {
		for _, traffic.Load = range s.loads {
			if recorded := traffic.Load == 0 && traffic.Trace != nil; !recorded && !(traffic.Load >= 0.01 && traffic.Load <= 2) {
				return nil, fmt.Errorf("--load must be from 0.01 to 2, such as 0.75 for 75%%, or 0 for a trace; not %v", traffic.Load)
			}
			kinds = append(kinds, traffic)
		}
	}
	return kinds, nil
}

// fleets returns a case for each chosen preset, with only its fleet and hardware.
func (s *simulation) fleets(stderr io.Writer) ([]study.Case, error) {
	names, err := chooseNames("hardware", s.hardware, engine.PresetNames())
	if err != nil {
		return nil, err
	}
	measured := len(names) == 0
	if measured {
		names = engine.PresetNames()[:1]
	}
	var settings *config.Settings
	if s.config != "" {
		if settings, err = config.Load(s.config); err != nil {
			return nil, listProblems(stderr, s.config, err)
		}
		printWarnings(stderr, settings.Warnings)
	}
	var cases []study.Case
	for _, hardware := range engine.Presets() {
		var fleet sim.Fleet
		switch {
		case !slices.Contains(names, hardware.Name):
			continue
		case settings != nil:
			if fleet, hardware, err = sim.PlannedFleet(app.Plan(settings), hardware, measured); err != nil {
				return nil, fmt.Errorf("%s: %w", s.config, err)
			}
			if measured && hardware.Name == names[0] {
				fmt.Fprintf(stderr, "warning: no pool has a measured speed, so the hardware is %s; choose with --hardware\n", hardware.Name)
			}
		case s.depths != nil:
			fleet = sim.NewFleet(hardware, s.depths)
		default:
			fleet = sim.NewFleet(hardware, sim.StandardMix(hardware))
		}
		cases = append(cases, study.Case{Fleet: fleet, Traffic: sim.Traffic{Hardware: hardware}})
	}
	return cases, nil
}

// chooseNames returns the known names that a flag's values pick.
func chooseNames[Name ~string](flag string, values []string, known []Name) ([]Name, error) {
	var chosen []Name
	for _, value := range values {
		switch name := Name(strings.ToLower(strings.TrimSpace(value))); {
		case name == "all":
			chosen = slices.Clone(known)
		case !slices.Contains(known, name):
			return nil, fmt.Errorf("unknown %s %q; choose from %s, or all", flag, value, joinNames(known))
		case !slices.Contains(chosen, name):
			chosen = append(chosen, name)
		}
	}
	return chosen, nil
}

func joinNames[Name ~string](names []Name) string {
	var list []string
	for _, name := range names {
		list = append(list, string(name))
	}
	return strings.Join(list, ", ")
}
