package gcpace

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"
)

func TestPercentFallsAsTheHeapGrows(t *testing.T) {
	for live, want := range map[uint64]int{0: 400, 4 << 20: 400, 5 << 20: 300, 8 << 20: 200, 9 << 20: 100, 1 << 40: 100} {
		if got := percentFor(live); got != want {
			t.Errorf("%d bytes: got %d, want %d", live, got, want)
		}
	}
}

func gogc() uint64 {
	sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func collectUntil(t *testing.T, want uint64) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); gogc() != want; runtime.GC() {
		if time.Now().After(deadline) {
			t.Fatalf("GOGC is %d, want %d", gogc(), want)
		}
	}
}

func TestCollectorFollowsTheHeap(t *testing.T) {
	t.Setenv("GOGC", "100")
	before := gogc()
	if Start(); gogc() != before {
		t.Fatalf("the environment's GOGC was changed to %d", gogc())
	}

	t.Setenv("GOGC", "")
	Start()
	collectUntil(t, 400)
	large := make([]byte, 2*headroom)
	collectUntil(t, 100)
	runtime.KeepAlive(large)
	collectUntil(t, 400)
}
