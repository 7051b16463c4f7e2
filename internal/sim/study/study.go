// Package study runs the simulator over fleets, scenarios, loads and seeds, and
// reports how each policy compares with draftgate.
package study

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/draftgate/draftgate/internal/sim"
)

// These policies replace the fleet with as many backends at the best single depth.
const (
	BestDepth          sim.Policy = "best-depth" // behind least-connections
	BestDepthDraftgate sim.Policy = "best-depth-draftgate"
)

// Policies lists all that a Case can name.
func Policies() []sim.Policy {
	return slices.Concat([]sim.Policy{sim.Draftgate}, sim.Baselines(), []sim.Policy{BestDepth, BestDepthDraftgate, sim.Oracle, sim.Mislabelled})
}

// A Case is one fleet under one kind of traffic.
type Case struct {
	Fleet sim.Fleet
	// FleetName tells apart the fleets of a study that has several on one preset.
	FleetName string
	Traffic   sim.Traffic // but for its seed
	// Policies are compared with draftgate, which always runs.
	Policies []sim.Policy
}

// Workload returns the requests that every policy gets under a seed.
func (c Case) Workload(seed uint64) *sim.Workload {
	c.Traffic.Seed = seed
	return c.Traffic.Generate()
}

func (c Case) policies() []sim.Policy {
	policies := []sim.Policy{sim.Draftgate}
	for _, policy := range c.Policies {
		if !slices.Contains(policies, policy) {
			policies = append(policies, policy)
		}
	}
	return policies
}

// A trial is a case under one seed.
type trial struct {
	bestDepth int
	results   []sim.Result // by policy
}

func (c Case) run(ctx context.Context, seed uint64) (trial, error) {
	workload := c.Workload(seed)
	t := trial{bestDepth: workload.BestDepth}
	for _, policy := range c.policies() {
		if err := ctx.Err(); err != nil {
			return t, err
		}
		fleet := c.Fleet
		if behind, ok := map[sim.Policy]sim.Policy{BestDepth: sim.LeastConnections, BestDepthDraftgate: sim.Draftgate}[policy]; ok {
			policy, fleet = behind, sim.NewFleet(c.Traffic.Hardware, slices.Repeat([]int{t.bestDepth}, len(fleet.Backends)))
		}
		result, err := sim.Run(workload, fleet, policy, seed)
		if err != nil {
			return t, err
		}
		t.results = append(t.results, result)
	}
	return t, nil
}

// Run runs every case under every seed, on all cores. The report doesn't depend
// on how many those are. Calls to progress don't overlap.
func Run(ctx context.Context, cases []Case, seeds []uint64, progress func(done, total int)) (*Report, error) {
	trials := make([]trial, len(cases)*len(seeds))
	err := inParallel(ctx, len(trials), progress, func(ctx context.Context, i int) (err error) {
		trials[i], err = cases[i/len(seeds)].run(ctx, seeds[i%len(seeds)])
		return err
	})
	if err != nil {
		return nil, err
	}
	report := &Report{Version: 1, Simulated: true, Seeds: seeds}
	for i, c := range cases {
		report.Cells = append(report.Cells, newCell(c, trials[i*len(seeds):][:len(seeds)]))
	}
	return report, nil
}

// inParallel does so many jobs on all cores, and stops at the first error.
func inParallel(ctx context.Context, jobs int, progress func(done, total int), do func(context.Context, int) error) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var (
		taken   atomic.Int64
		workers sync.WaitGroup
		mu      sync.Mutex
		done    int
	)
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for i := int(taken.Add(1)) - 1; i < jobs; i = int(taken.Add(1)) - 1 {
				if err := do(ctx, i); err != nil {
					fail(err)
					return
				}
				mu.Lock()
				done++
				progress(done, jobs)
				mu.Unlock()
			}
		})
	}
	workers.Wait()
	return context.Cause(ctx)
}
