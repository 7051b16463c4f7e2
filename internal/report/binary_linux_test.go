package report

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/draftgate/draftgate/internal/report/sample"
)

// BenchmarkCommand measures `draftgate report` itself. Ten million records need 6 GB under TMPDIR.
func BenchmarkCommand(b *testing.B) {
	binary := filepath.Join(b.TempDir(), "draftgate")
	if out, err := exec.Command("go", "build", "-o", binary, "../../cmd/draftgate").CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	for _, millions := range []int{1, 10} {
		b.Run(fmt.Sprintf("%dM", millions), func(b *testing.B) {
			dir, records := b.TempDir(), millions*1_000_000
			if err := sample.Write(dir, records); err != nil {
				b.Fatal(err)
			}
			var cpu float64
			var peakKiB int64
			for b.Loop() {
				command := exec.Command(binary, "report", "--dir", dir, "--json")
				out, err := command.Output()
				var r Report
				if err != nil || json.Unmarshal(out, &r) != nil || r.Total.Requests != int64(records) {
					b.Fatalf("got %d requests, and %v", r.Total.Requests, err)
				}
				state := command.ProcessState
				cpu += (state.UserTime() + state.SystemTime()).Seconds()
				peakKiB = max(peakKiB, int64(state.SysUsage().(*syscall.Rusage).Maxrss)) //nolint:unconvert // It is an int32 on some systems.
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "s")
			b.ReportMetric(cpu/float64(b.N), "CPU-s")
			b.ReportMetric(float64(peakKiB)/1024, "peak-MiB")
		})
	}
}
