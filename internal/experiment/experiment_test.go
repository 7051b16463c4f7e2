package experiment

import (
	"encoding/json"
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
	if notes := strings.Join(analyse(t, records).Notes, " "); !strings.Contains(notes, "no backend in service") || !strings.Contains(notes, "Set experiment.block to") {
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
	const rounds, length = 200, 50
	var controlled, settling, first int
	for i := range rounds * length {
		now := origin.Add(time.Duration(i) * time.Second)
		b := s.At(now)
		if i%77 == 76 && replica.At(now) != b {
			t.Fatalf("at %d s, a replica with other traffic has %+v, not %+v", i, replica.At(now), b)
		}
		if b.Settling {
			settling++
		}
		if b.Control {
			if controlled++; i%length == 0 {
				first++
			}
		}
	}
	if controlled != rounds*10 || settling != rounds*2*4 || first < rounds/3 || first > rounds*2/3 {
		t.Errorf("the control had %d s and went first %d times, and %d s were left to settle", controlled, first, settling)
	}
	if s.Set(Settings{}); s.At(origin) != (history.Block{}) {
		t.Error("the experiment went on")
	}
}

func TestBlocksFollowTheSlowerSideAndGrow(t *testing.T) {
	var s Schedule
	s.Set(Settings{Against: "plain", Share: 0.5})
	now := origin
	next := func() float64 {
		now = now.Add(24 * time.Hour)
		return s.At(now).Seconds
	}
	first := next()
	s.Observe(&history.Record{TotalSeconds: 1, Experiment: history.Block{Against: "plain"}})
	s.Observe(&history.Record{TotalSeconds: 30, Experiment: history.Block{Against: "plain", Control: true}})
	second := next()
	for range 30 {
		next()
	}
	if later := next(); first != 60 || second != 600 || later != 1200 {
		t.Errorf("got blocks of %v, %v and %v s", first, second, later)
	}
}
