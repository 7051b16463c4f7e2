package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/draftgate/draftgate/internal/admin"
	"github.com/draftgate/draftgate/internal/bench"
	"github.com/draftgate/draftgate/internal/plan"
	"github.com/draftgate/draftgate/profiles"
	"github.com/draftgate/draftgate/router"
)

// planning holds the flags of plan.
type planning struct {
	gpus, slots, prompt, output int
	load, rate                  float64
	watch                       time.Duration
	model                       string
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
}

func newPlanCommand() *cobra.Command {
	var p planning
	cmd := &cobra.Command{
		Use:   "plan [RESULT...]",
		Short: "Say how many GPUs should run each profile",
		Long: `Plan predicts the mean latency of each mix of profiles, and names the best. It works
from what a running gateway has learned, or from result files of bench. It changes
nothing. If the admin port needs a token, put it in DRAFTGATE_ADMIN_TOKEN.`,
		Example: `  draftgate plan
  draftgate plan --admin gateway.internal:8401 --gpus 12 --rate 9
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
	flags.BoolVar(&p.json, "json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, files []string) error {
		if err := p.check(cmd, files); err != nil {
			return err
		}
		var subjects []subject
		var err error
		if len(files) > 0 {
			subjects, err = p.fromResults(files, cmd.ErrOrStderr())
		} else {
			if p.loadGiven = flags.Changed("load"); p.loadGiven || flags.Changed("rate") {
				p.watch = 0
			}
			subjects, err = p.fromGateway(cmd.Context(), client(), cmd.ErrOrStderr())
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
	return fmt.Errorf("no model's name contains %q; there are %s", p.model, bench.Printable(strings.Join(names, ", ")))
}

func (p *planning) fromGateway(ctx context.Context, client admin.Client, stderr io.Writer) ([]subject, error) {
	// Fewer replies than this say too little of their rate.
	const enough = 20
	status, err := client.Status(ctx)
	if err != nil {
		return nil, err
	}
	// The autopilot has followed the traffic for longer than we could watch it.
	advised := map[string]*plan.Advice{}
	for _, one := range status.Autopilot.Plans {
		advised[one.Model] = one.Advice
	}
	unknown := func(m router.ModelStatus) bool {
		return p.wants(m.Name) && advised[m.Name] == nil && countReplies(m) > 0
	}
	before := map[string]float64{}
	if p.watch > 0 && slices.ContainsFunc(status.Models, unknown) {
		for _, m := range status.Models {
			before[m.Name] = countReplies(m)
		}
		fmt.Fprintf(stderr, "counting replies for %s\n", p.watch)
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(p.watch):
		}
		if status, err = client.Status(ctx); err != nil {
			return nil, err
		}
	}
	var subjects []subject
	var names []string
	var problems []error
	for _, m := range status.Models {
		if names = append(names, m.Name); !p.wants(m.Name) {
			continue
		}
		model, today, err := plan.FromStatus(plan.Fleet{}, &m)
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", bench.Printable(m.Name), err))
			continue
		}
		switch earlier, watched := before[m.Name]; {
		case advised[m.Name] != nil && len(advised[m.Name].Traffic) > 0:
			model.Traffic, model.Rate = advised[m.Name].Traffic, advised[m.Name].Rate
		case watched && countReplies(m)-earlier >= enough:
			model.Rate = (countReplies(m) - earlier) / p.watch.Seconds()
		case watched:
			fmt.Fprintf(stderr, "warning: %s had too few replies to tell their rate; give --rate, or a longer --watch\n", bench.Printable(m.Name))
		}
		subjects = append(subjects, subject{name: m.Name, model: model, today: today})
	}
	if len(subjects) == 0 {
		return nil, cmp.Or(errors.Join(problems...), p.noSuchModel(names))
	}
	for _, problem := range problems {
		fmt.Fprintln(stderr, "warning:", problem)
	}
	return subjects, nil
}

func countReplies(m router.ModelStatus) (replies float64) {
	for _, pool := range m.Pools {
		for _, c := range pool.Categories {
			replies += float64(c.Samples)
		}
	}
	return replies
}

func (p *planning) fromResults(files []string, stderr io.Writer) ([]subject, error) {
	var all []bench.Measured
	for _, file := range files {
		result, err := bench.Load(file)
		if err != nil {
			return nil, err
		}
		if result.Stopped != "" {
			fmt.Fprintf(stderr, "warning: %s is partial: %s\n", file, bench.Printable(result.Stopped))
		}
		priors := result.Priors()
		if len(priors) == 0 {
			return nil, fmt.Errorf("%s: no run has the server's own timings, so its steps can't be counted", file)
		}
		all = append(all, priors...)
	}
	names, groups, err := groupMeasured(all)
	if err != nil {
		return nil, err
	}
	var subjects []subject
	for _, name := range names {
		if !p.wants(name) {
			continue
		}
		s, err := p.subjectOf(name, groups[name])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", bench.Printable(name), err)
		}
		subjects = append(subjects, s)
	}
	if len(subjects) == 0 {
		return nil, p.noSuchModel(names)
	}
	return subjects, nil
}

// groupMeasured gathers the profiles that could serve side by side, and makes
// each one's Target its name. A target that was measured at several depths is
// one machine, and is planned for alone. Otherwise each target is one profile.
func groupMeasured(all []bench.Measured) (names []string, groups map[string][]bench.Measured, err error) {
	groups = map[string][]bench.Measured{}
	shared := ""
	for _, m := range all {
		var name string
		if slices.ContainsFunc(all, func(o bench.Measured) bool { return o.Model == m.Model && o.Target == m.Target && o.Depth != m.Depth }) {
			name, m.Target = m.Model+" on "+m.Target, fmt.Sprint("depth-", m.Depth)
		} else {
			// Servers often give one model another name for each profile.
			shared = cmp.Or(shared, m.Model, "model")
			name = shared
			if slices.ContainsFunc(all, func(o bench.Measured) bool { return o.Target == m.Target && o.Model != m.Model }) {
				m.Target += "/" + m.Model
			}
		}
		if slices.ContainsFunc(groups[name], func(o bench.Measured) bool { return o.Target == m.Target }) {
			return nil, nil, fmt.Errorf("%s is measured twice; name only one of the files that hold it", bench.Printable(m.Target))
		}
		if groups[name] == nil {
			names = append(names, name)
		}
		groups[name] = append(groups[name], m)
	}
	return names, groups, nil
}

func (p *planning) subjectOf(name string, group []bench.Measured) (s subject, err error) {
	s.name = name
	var measured []plan.Measurement
	var weights [profiles.NumCategories]float64
	for _, m := range group {
		measured = append(measured, plan.Measurement{Name: m.Target, Depth: m.Depth, Prior: m.Prior})
		s.simulated = s.simulated || m.Simulated
		for c, yield := range m.Prior.ByCategory {
			if yield > 0 && len(p.traffic) == 0 {
				weights[c] = 1
			}
		}
	}
	traffic, err := p.classes(weights)
	if err != nil {
		return s, err
	}
	if s.model, err = plan.FromMeasurements(measured, traffic, p.slots); err != nil {
		return s, err
	}
	var known []string
	for _, profile := range s.model.Profiles {
		known, s.today = append(known, profile.Name), append(s.today, p.today[profile.Name])
	}
	for _, name := range slices.Sorted(maps.Keys(p.today)) {
		if n := p.today[name]; !slices.Contains(known, name) || n < 0 || n > maxGPUs {
			return s, fmt.Errorf("--today can't take %s=%d; give counts from 0 to %d for %s", name, n, maxGPUs, bench.Printable(strings.Join(known, ", ")))
		}
	}
	return s, nil
}

// classes returns the traffic of these weights and those of --traffic.
func (p *planning) classes(weights [profiles.NumCategories]float64) (traffic []plan.Class, err error) {
	for _, name := range slices.Sorted(maps.Keys(p.traffic)) {
		category, err := profiles.ParseCategory(name)
		if err != nil {
			return nil, fmt.Errorf("--traffic: %w", err)
		}
		if p.traffic[name] < 1 {
			return nil, fmt.Errorf("--traffic: the weight of %s must be 1 or more", name)
		}
		weights[category] += float64(p.traffic[name])
	}
	total := 0.0
	for _, weight := range weights {
		total += weight
	}
	if total == 0 {
		weights[profiles.Chat], total = 1, 1
	}
	for c, weight := range weights {
		if weight > 0 {
			traffic = append(traffic, plan.Class{Category: profiles.Category(c), Share: weight / total, Prompt: float64(p.prompt), Output: float64(p.output)})
		}
	}
	return traffic, nil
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
	report.Model, report.Simulated, report.RateSource = s.name, s.simulated, source
	return report, nil
}

func (p *planning) print(w io.Writer, subjects []subject) error {
	var reports []*plan.Report
	for _, s := range subjects {
		report, err := p.report(s)
		if err != nil {
			return fmt.Errorf("%s: %w", bench.Printable(s.name), err)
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
		if err := report.WriteTable(w); err != nil {
			return err
		}
	}
	return nil
}
