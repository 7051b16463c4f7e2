//go:build linux

package chaos

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/draftgate/draftgate/e2e/harness"
)

const mib = 1 << 20

// vitals are what a replica holds at one time.
type vitals struct {
	goroutines     int
	heap, resident float64 // MiB
}

func (r *replica) vitals(ctx context.Context) (v vitals, err error) {
	page, err := harness.Get(ctx, r.AdminURL+"/metrics")
	metric := func(name string) float64 {
		_, rest, _ := strings.Cut(string(page), "\n"+name+" ")
		text, _, _ := strings.Cut(rest, "\n")
		value, bad := strconv.ParseFloat(text, 64)
		if err == nil && bad != nil {
			err = fmt.Errorf("reading the metric %s: %w", name, bad)
		}
		return value
	}
	v = vitals{
		goroutines: int(metric("go_goroutines")),
		// The next collection is due at GOGC percent over what the last one left.
		heap:     metric("go_memstats_next_gc_bytes") / (1 + metric("go_gc_gogc_percent")/100) / mib,
		resident: metric("process_resident_memory_bytes") / mib,
	}
	return v, err
}

// watch looks at the replica several times a second, until ctx ends.
func (r *replica) watch(ctx context.Context, t *testing.T) (looks []vitals) {
	for {
		v, err := r.vitals(ctx)
		if ctx.Err() != nil {
			return looks
		}
		if err != nil {
			t.Error(err)
			return looks
		}
		looks = append(looks, v)
		time.Sleep(300 * time.Millisecond)
	}
}

// quantile returns the look that ranks at q by one of its figures.
func quantile[L any, F cmp.Ordered](looks []L, q float64, of func(L) F) L {
	ranked := slices.SortedFunc(slices.Values(looks), func(a, b L) int { return cmp.Compare(of(a), of(b)) })
	return ranked[int(q*float64(len(ranked)))]
}

// A footprint is the memory of a part of the run, in MiB. The heap is the least
// that was live, because requests in flight only add to it, and a leak lifts it.
type footprint struct{ heap, resident float64 }

func footprintOf(looks []vitals) footprint {
	return footprint{
		heap:     quantile(looks, 0, func(v vitals) float64 { return v.heap }).heap,
		resident: quantile(looks, 0.5, func(v vitals) float64 { return v.resident }).resident,
	}
}

// footprints returns those of a run's middle third and its last. The first is
// left out, since pools and buffers are growing to their working size.
func footprints(looks []vitals) (early, late footprint) {
	n := len(looks)
	return footprintOf(looks[n/3 : n*2/3]), footprintOf(looks[n*2/3:])
}

// flat allows for large bodies in flight, and for the tables of conversations and
// of response IDs, which take the whole run and more to reach their bounds.
func flat(early, late footprint, requests int) bool {
	slack := 8.0
	if requests < 50_000 {
		slack = 32 // There may be no collection in a third that finds no large body.
	}
	return late.heap <= early.heap*1.25+slack && late.resident <= early.resident*1.5+64
}
