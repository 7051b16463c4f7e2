package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/draftgate/draftgate/internal/plan"
	"github.com/draftgate/draftgate/internal/sim/replay"
	"github.com/draftgate/draftgate/internal/textfile"
)

// planning holds the flags of plan.
type planning struct {
	gpus, slots, prompt, output int
	load, rate                  float64
	watch                       time.Duration
	model, since                string
	history                     []string
	depths                      []int
	today, traffic              map[string]int
	json, loadGiven             bool
}

// A subject is one model to plan for.
type subject struct {
	name      string
	model     *plan.Model
	today     plan.Mix
	simulated bool
	recorded  *plan.Recorded // nil unless it comes from a history
}

func newPlanCommand() *cobra.Command {
	var p planning
	cmd := &cobra.Command{
		Use:   "plan [RESULT...]",
		Short: "Say how many GPUs should run each profile",
		Long: `Plan predicts the mean latency of each mix of profiles, and names the best. It works
from what a running gateway has learned, from a gateway's history, or from result files of
bench. It changes nothing. If the admin port needs a token, put it in
DRAFTGATE_ADMIN_TOKEN.`,
		Example: `  draftgate plan
  draftgate plan --admin gateway.internal:8401 --gpus 12 --rate 9
  draftgate plan --history history --since 7d --gpus 2
  draftgate plan bench.json --gpus 4 --traffic code=3,creative=1`,
	}
	client := adminFlags(cmd)
	flags := cmd.Flags()
	flags.IntVar(&p.gpus, "gpus", 0, "how many backends to plan for (default: as many as run today)")
	flags.StringVar(&p.model, "model", "", "plan only the models whose names contain this `TEXT`")
	flags.Float64Var(&p.rate, "rate", 0, "requests a second (default: the gateway's, else by --load)")
	flags.Float64Var(&p.load, "load", 0.75, "the rate as a `share` of what the best single profile can serve")
	flags.DurationVar(&p.watch, "watch", 5*time.Second, "how long to count a gateway's replies for its rate, if its autopilot has no plan")
	flags.IntSliceVar(&p.depths, "depths", nil, "draft `depths` to predict (default: up to one past the deepest measured)")
	flags.StringToIntVar(&p.today, "today", nil, "for results: the backends on each profile now, as `NAME=N,...`")
	flags.StringToIntVar(&p.traffic, "traffic", nil, "for results: the categories' weights, as `NAME=N,...` (default: those measured, equally)")
	flags.IntVar(&p.prompt, "prompt-tokens", 1000, "for results: the mean prompt, without what is cached")
	flags.IntVar(&p.output, "output-tokens", 200, "for results: the mean reply")
	flags.IntVar(&p.slots, "slots", 1, "for results: the slots of each backend")
	flags.StringArrayVar(&p.history, "history", nil, "plan from the history at this `PATH`, with no running gateway; repeatable")
	flags.StringVar(&p.since, "since", "", "with --history, begin at this `TIME`, such as 24h, 7d or 2026-12-01")
	flags.BoolVar(&p.json, "json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, files []string) error {
		if err := p.check(cmd, files); err != nil {
			return err
		}
		var subjects []subject
		var err error
		if p.loadGiven = flags.Changed("load"); p.loadGiven || flags.Changed("rate") {
			p.watch = 0
		}
		switch {
		case len(files) > 0:
			subjects, err = p.fromResults(files, cmd.ErrOrStderr())
		case len(p.history) > 0:
			subjects, err = p.fromHistory(cmd, p.history)
		default:
			subjects, err = p.fromGatewayOrItsHistory(cmd, client())
		}
		if err != nil {
			return err
		}
		return p.print(cmd.OutOrStdout(), subjects)
	}
	return cmd
}

const maxGPUs = 10_000

func (p *planning) check(cmd *cobra.Command, files []string) error {
	const maxSlots = 1024
	changed := cmd.Flags().Changed
	for _, name := range []string{"today", "traffic", "prompt-tokens", "output-tokens", "slots"} {
		if len(files) == 0 && changed(name) {
			return fmt.Errorf("a gateway knows its own traffic and backends; leave out --%s, or name a result file", name)
		}
	}
	switch {
	case slices.ContainsFunc(files, replay.IsHistory):
		return errors.New("to plan from a history, name it with --history")
	case len(p.history) > 0 && (len(files) > 0 || changed("admin") || changed("watch")):
		return errors.New("--history needs no result files, --admin or --watch; leave them out")
	case len(p.history) == 0 && changed("since"):
		return errors.New("--since needs --history")
	case len(files) > 0 && (changed("admin") || changed("watch")):
		return errors.New("give either result files, or --admin and --watch for a gateway")
	case len(files) > 0 && !changed("gpus") && len(p.today) == 0:
		return errors.New("say how many backends to plan for, with --gpus N")
	case changed("gpus") && (p.gpus < 1 || p.gpus > maxGPUs):
		return fmt.Errorf("--gpus must be from 1 to %d, not %d", maxGPUs, p.gpus)
	case changed("rate") && changed("load"):
		return errors.New("give either --rate or --load")
	case changed("rate") && !(p.rate > 0 && p.rate <= 1e6):
		return fmt.Errorf("--rate must be over 0 and at most 1000000 requests a second, not %v", p.rate)
	case !(p.load >= 0 && p.load <= 2):
		return fmt.Errorf("--load must be from 0 to 2, such as 0.75 for 75%%; not %v", p.load)
	case p.slots < 1 || p.slots > maxSlots:
		return fmt.Errorf("--slots must be from 1 to %d, not %d", maxSlots, p.slots)
	case p.prompt < 0 || p.output < 1:
		return errors.New("--prompt-tokens must be 0 or more, and --output-tokens 1 or more")
	case slices.ContainsFunc(p.depths, func(depth int) bool { return depth < 0 || depth > 16 }):
		return errors.New("--depths must each be from 0 to 16")
	}
	return nil
}

func (p *planning) wants(name string) bool {
	return strings.Contains(strings.ToLower(name), strings.ToLower(p.model))
}

func (p *planning) noSuchModel(names []string) error {
	return fmt.Errorf("no model's name contains %q; there are %s", p.model, textfile.Printable(strings.Join(names, ", ")))
}

func (p *planning) report(s subject) (*plan.Report, error) {
	running := 0
	for _, n := range s.today {
		running += n
	}
	gpus := cmp.Or(p.gpus, running)
	if gpus == 0 {
		return nil, errors.New("no backend runs today; say how many to plan for, with --gpus N")
	}
	depths := p.depths
	if depths == nil {
		depths = s.model.UsualDepths()
	}
	if err := s.model.Predict(depths); err != nil {
		return nil, err
	}
	source := "observed"
	if s.recorded != nil {
		source = "recorded, in the busier periods"
	}
	switch {
	case p.rate > 0:
		s.model.Rate, source = p.rate, "given"
	case s.model.Rate == 0 || p.loadGiven:
		// The smaller fleet sets the rate, or its overload would swamp the comparison.
		fleet := min(gpus, cmp.Or(running, gpus))
		s.model.SetLoad(p.load, fleet)
		source = fmt.Sprintf("assumed: %.0f%% of what %d on the best single profile can serve", 100*p.load, fleet)
	}
	report := s.model.Report(s.today, gpus)
	report.Model, report.Simulated, report.RateSource, report.Recorded = s.name, s.simulated, source, s.recorded
	return report, nil
}

func (p *planning) print(w io.Writer, subjects []subject) error {
	var reports []*plan.Report
	for _, s := range subjects {
		report, err := p.report(s)
		if err != nil {
			return fmt.Errorf("%s: %w", textfile.Printable(s.name), err)
		}
		reports = append(reports, report)
	}
	if p.json {
		return printJSON(w, struct {
			Version int            `json:"version"`
			Plans   []*plan.Report `json:"plans"`
		}{1, reports})
	}
	for i, report := range reports {
		if i > 0 {
			fmt.Fprintln(w)
		}
		if err := writePlanTable(w, report); err != nil {
			return err
		}
	}
	return nil
}
