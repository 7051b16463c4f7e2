// Package gcpace keeps the garbage collector from running all the time on a small
// heap. The gateway's is about 4 MiB, which by default is collected every few
// hundred requests. A high GOGC would mend that, but also multiply the memory of
// many streams or large bodies.
package gcpace

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// headroom is about how much may be allocated between two collections.
	headroom = 16 << 20
	// maxPercent bounds the overshoot when the heap grows at once: the new
	// setting comes a little after the collection that finds that out.
	maxPercent = 400
)

// Start sets GOGC after each collection, for the rest of the process's life. It
// does nothing if the environment sets GOGC.
func Start() {
	if os.Getenv("GOGC") == "" {
		adjust(percentFor(headroom))
	}
}

func adjust(current int) {
	sizes := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	metrics.Read(sizes)
	percent := percentFor(sizes[0].Value.Uint64() + sizes[1].Value.Uint64())
	if percent != current {
		debug.SetGCPercent(percent)
	}
	// The next collection frees this. Being a pointer, it shares no allocation.
	runtime.AddCleanup(new(*byte), adjust, percent)
}

// percentFor moves in whole steps, as each change stops the world.
func percentFor(live uint64) int {
	return int(min(max(headroom/max(live, 1), 1)*100, maxPercent))
}
