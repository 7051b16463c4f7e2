package experiment

import (
	"encoding/json"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/draftgate/draftgate/internal/history"
)

var origin = time.Unix(1_800_000_000, 0)

// traffic is made-up requests, a second apart, whose true ratio is known.
type traffic struct {
	requests int
	ratio    float64
	drift    float64 // the standard deviation of the logarithm of the machine's speed, each half minute
	seed     uint64
}

func (tr traffic) records() (records []history.Record) {
	random := rand.New(rand.NewPCG(tr.seed, 0))
	s := Schedule{Seed: tr.seed}
	s.Set(Settings{Against: "plain", Share: 0.25, Block: 20 * time.Second})
	var slowness float64
	for i := range tr.requests {
		if i%30 == 0 {
			slowness = math.Exp(tr.drift * random.NormFloat64())
		}
		now := origin.Add(time.Duration(i) * time.Second)
		r := history.Record{Time: now, Model: "m", Outcome: history.OK, Experiment: s.At(now), Concurrency: 1}
		r.InputTokens, r.OutputTokens = 10+random.IntN(500), 5+int(100*random.ExpFloat64())
		r.Steps = r.OutputTokens - 1
		r.DecodeSeconds = float64(r.Steps) * 0.005 * slowness
		r.TotalSeconds = (r.DecodeSeconds + float64(r.InputTokens)*0.0002*slowness) * math.Exp(0.2*random.NormFloat64())
		if r.Experiment.Control {
			r.TotalSeconds *= tr.ratio
		}
		records = append(records, r)
	}
	return records
}

func analyse(t *testing.T, records []history.Record) Result {
	t.Helper()
	var a Analysis
	for i := range records {
		a.Add(&records[i])
	}
	results := a.Results()
	if _, err := json.Marshal(results); err != nil || len(results) != 1 {
		t.Fatalf("got %+v, %v", results, err)
	}
	return results[0]
}

func TestIntervalHoldsTheTrueRatio(t *testing.T) {
	for _, tr := range []traffic{{ratio: 1}, {ratio: 1, drift: 0.4}, {ratio: 1.5, drift: 0.4}} {
		const seeds = 100
		covered, adjusted, unadjusted := 0, 0.0, 0.0
		for tr.requests, tr.seed = 800, 0; tr.seed < seeds; tr.seed++ {
			r := analyse(t, tr.records())
			if r.Ratio.Low <= tr.ratio && tr.ratio <= r.Ratio.High {
				covered++
			}
			adjusted, unadjusted = adjusted+r.Ratio.margin(), unadjusted+r.Unadjusted.margin()
		}
		if covered < 90 || adjusted > unadjusted/2 {
			t.Errorf("%+v: %d of %d covered, with margins of %.3f adjusted and %.3f unadjusted", tr, covered, seeds, adjusted/seeds, unadjusted/seeds)
		}
	}
}

func TestVerdicts(t *testing.T) {
	for _, c := range []struct {
		traffic
		want  Verdict
		words string
	}{
		{traffic{requests: 1, ratio: 2}, TooLittle, "more requests, over about"},
		{traffic{requests: 200, ratio: 2}, TooLittle, "Too little traffic"},
		{traffic{requests: 480, ratio: 1.01, drift: 1}, Unclear, "A verdict should need about"},
		{traffic{requests: 8000, ratio: 1}, Same, "little or no difference"},
		{traffic{requests: 2000, ratio: 1.5}, Faster, "plain took 1.5"},
		{traffic{requests: 2000, ratio: 0.5}, Slower, "draftgate was slower"},
	} {
		r := analyse(t, c.records())
		needs := c.want == TooLittle || c.want == Unclear
		if r.Verdict != c.want || !strings.Contains(r.Summary, c.words) || (r.Ratio == nil) != (c.want == TooLittle) || (r.Needs != nil) != needs {
			t.Errorf("%+v: got %+v, want %s", c.traffic, r, c.want)
		}
	}
}

func TestTheTrafficThatItAsksForGivesAnInterval(t *testing.T) {
	for _, sofar := range []int{90, 170, 250} {
		needs := analyse(t, traffic{requests: sofar, ratio: 2}.records()).Needs
		more := max(needs.Requests, int(needs.Seconds))
		if r := analyse(t, traffic{requests: sofar + more*3/2, ratio: 2}.records()); r.Ratio == nil || sofar+more > 600 {
			t.Errorf("after %d requests it asked for %+v, and then said: %s", sofar, *needs, r.Summary)
		}
	}
}

func TestCostIsWhatTheControlAdded(t *testing.T) {
	with, without := traffic{requests: 4000, ratio: 1.5}.records(), traffic{requests: 4000, ratio: 1}.records()
	want := 0.0
	for i := range with {
		want += with[i].TotalSeconds - without[i].TotalSeconds
	}
	if got := *analyse(t, with).CostSeconds; math.Abs(got/want-1) > 0.1 {
		t.Errorf("got %.0f s, want %.0f", got, want)
	}
}

func TestSideCannotGainByFailingItsSlowRequests(t *testing.T) {
	records := traffic{requests: 4000, ratio: 1}.records()
	for i := range records {
		if r := &records[i]; !r.Experiment.Control && r.TotalSeconds > 1 {
			r.Outcome = "queue_timeout"
		}
	}
	if r := analyse(t, records); r.Verdict != Slower || r.Draftgate.Failed == 0 || !strings.Contains(r.Notes[0], "Requests failed") {
		t.Errorf("got %+v", r)
	}
}

func TestBurstCountsAsOneRound(t *testing.T) {
	records := traffic{requests: 800, ratio: 2}.records()
	burst := records[slices.IndexFunc(records, func(r history.Record) bool { return r.Experiment.Control && !r.Experiment.Settling })]
	if r := analyse(t, append(records, slices.Repeat([]history.Record{burst}, 5000)...)); r.Verdict != TooLittle {
		t.Errorf("got %s", r.Summary)
	}
}

func TestNotesSayWhyTheRatioMayBeTooNearOne(t *testing.T) {
	records := traffic{requests: 2000, ratio: 10}.records()
	for i := range records {
		records[i].Experiment.Strayed = records[i].Experiment.Control && i%10 == 0
	}
	if notes := strings.Join(analyse(t, records).Notes, " "); !strings.Contains(notes, "no backend to choose") || !strings.Contains(notes, "Set experiment.block to") {
		t.Errorf("got %q", notes)
	}
	for i := range records {
		records[i].Experiment.Strayed = records[i].Experiment.Control
	}
	if r := analyse(t, records); r.Ratio != nil {
		t.Errorf("a control that was never followed gave %s", r.Summary)
	}
}

func TestManyRoundsAreMergedInAnyOrder(t *testing.T) {
	var records []history.Record
	for i, r := range (traffic{requests: 5 * maxRounds, ratio: 2}).records() {
		r.Experiment.Round = int64(i / 2)
		records = append(records, r)
	}
	forwards := analyse(t, records)
	slices.Reverse(records)
	if diff := cmp.Diff(forwards, analyse(t, records)); diff != "" || forwards.Rounds > maxRounds || math.Abs(forwards.Ratio.Value-2) > 0.05 {
		t.Errorf("got %+v, and backwards: %s", forwards, diff)
	}
}

func TestScheduleGivesTheControlItsShareInRandomOrder(t *testing.T) {
	settings := Settings{Against: "plain", Share: 0.2, Block: 10 * time.Second}
	var s, replica Schedule
	s.Set(settings)
	replica.Set(settings)
	const seconds = 20_000
	var controlled, settling float64
	controlFirst := map[int64]bool{}
	for i := range seconds {
		now := origin.Add(time.Duration(i) * time.Second)
		b := s.At(now)
		if i%77 == 76 && replica.At(now) != b {
			t.Fatalf("at %d s, a replica with other traffic has %+v, not %+v", i, replica.At(now), b)
		}
		if b.Settling {
			settling++
		}
		if b.Control {
			controlled++
			controlFirst[b.Round] = controlFirst[b.Round] || now.Unix()-b.Round < 5
		}
	}
	first := float64(len(slices.DeleteFunc(slices.Collect(maps.Values(controlFirst)), func(first bool) bool { return !first })))
	if math.Abs(controlled/seconds-0.2) > 0.005 || math.Abs(settling/seconds-0.16) > 0.005 || math.Abs(first/float64(len(controlFirst))-0.5) > 0.1 {
		t.Errorf("the control had %v s and went first %v times, and %v s were left to settle", controlled, first, settling)
	}
	if b := s.At(origin); b != new(Schedule).with(settings).At(origin) {
		t.Errorf("after the clock was set back, got %+v", b)
	}
	if s.Set(Settings{}); s.At(origin) != (history.Block{}) {
		t.Error("the experiment went on")
	}
}

func (s *Schedule) with(settings Settings) *Schedule {
	s.Set(settings)
	return s
}

func TestBlocksFollowTheSlowerSideAndGrow(t *testing.T) {
	s, now := new(Schedule).with(Settings{Against: "plain", Share: 0.5}), origin
	var lengths []float64
	for range 33 {
		for range 3 { // Rounds without a request change nothing.
			now = now.Add(24 * time.Hour)
			s.At(now)
		}
		lengths = append(lengths, math.Round(s.At(now).Seconds/stretch))
		s.Observe(&history.Record{TotalSeconds: 1, Experiment: history.Block{Against: "plain"}})
		s.Observe(&history.Record{TotalSeconds: 30, Experiment: history.Block{Against: "plain", Control: true}})
	}
	if !slices.Equal(lengths[:6], []float64{60, 120, 240, 480, 600, 600}) || lengths[32] != 1200 {
		t.Errorf("got blocks of %v s", lengths)
	}
}

func TestTrafficThatFollowsTheClockFavoursNoSide(t *testing.T) {
	s := new(Schedule).with(Settings{Against: "plain", Share: 0.2, Block: time.Minute})
	var records []history.Record
	for i := 0; i < 86_400; i += 2 {
		now := origin.Add(time.Duration(i) * time.Second)
		r := history.Record{Time: now, Outcome: history.OK, TotalSeconds: 1, Experiment: s.At(now)}
		if i%60 < 10 {
			r.TotalSeconds = 5
		}
		records = append(records, r)
	}
	if r := analyse(t, records); r.Ratio.Low > 1 || r.Ratio.High < 1 {
		t.Error(r.Summary)
	}
}

func TestSharesAreJudgedApart(t *testing.T) {
	var a Analysis
	for i, r := range (traffic{requests: 100}).records() {
		if i >= 50 {
			r.Experiment.Share = 0.5
		}
		a.Add(&r)
	}
	if results := a.Results(); len(results) != 2 || results[0].Share != 0.5 || results[1].Share != 0.25 {
		t.Errorf("got %+v", results)
	}
}

func TestFailuresWithholdTheVerdict(t *testing.T) {
	for name, fails := range map[string]func(*history.Record) bool{
		"draftgate refuses its long requests":   func(r *history.Record) bool { return !r.Experiment.Control && r.OutputTokens > 200 },
		"the control refuses its long requests": func(r *history.Record) bool { return r.Experiment.Control && r.OutputTokens > 200 },
		"all fail":                              func(*history.Record) bool { return true },
	} {
		records := traffic{requests: 2000, ratio: 1}.records()
		for i := range records {
			if r := &records[i]; fails(r) {
				r.Outcome, r.TotalSeconds = "queue_full", 0
			}
		}
		if r := analyse(t, records); r.Verdict != NoResult || r.Ratio != nil || r.Needs != nil || !strings.Contains(r.Summary, "failed under draftgate") {
			t.Errorf("%s: got %+v", name, r)
		}
	}
}

func TestTimesAreRoundedToTheNearestUnit(t *testing.T) {
	for seconds, want := range map[float64]string{0: "1 second", 86: "86 seconds", 170: "3 minutes", 9720: "3 hours", 4e5: "5 days"} {
		if got := roughly(seconds); got != want {
			t.Errorf("%v s: got %q, want %q", seconds, got, want)
		}
	}
}
