package replay

import (
	"fmt"
	"slices"
	"time"

	"github.com/draftgate/draftgate/internal/history"
	"github.com/draftgate/draftgate/internal/sim"
	"github.com/draftgate/draftgate/profiles"
	"github.com/draftgate/draftgate/router"
)

// fewestRequests is how many it takes to show a pattern of arrivals.
const fewestRequests = 20

// A Replay is one model's requests, and what they show of its backends.
type Replay struct {
	Model    string
	From, To time.Time // the first and the last arrival
	Requests int
	// Recorded is what their clients saw.
	Recorded Latency
	// Today is the fleet as the history last knew it.
	Today Fleet
	// Notes say what had to be assumed or left out, each in a sentence.
	Notes []string
	// Doubts are those of the Notes that hold for a plan from Status too.
	Doubts []string

	requests   []request // in order of arrival
	acceptance [profiles.NumCategories]float64
	drafted    bool // some request has shown its acceptance
	speeds     *speeds
	routing    router.Plan
	workload   *sim.Workload
}

// A request is a record, and what has been worked out from it.
type request struct {
	*history.Record
	arrived    float64 // seconds after the first
	category   profiles.Category
	depth      int     // never unknown
	acceptance float64 // for each drafted token
	// last is its conversation's turn before it, if that was served.
	last *request
	// slowness is the time that it took over what its backend usually takes for as much work.
	slowness float64
}

func (q *request) ended() float64 { return q.arrived + q.TotalSeconds }

// New prepares the replay of a log. The plan, which may be nil, is the gateway's own; the
// replay follows its rules and its queue's limits.
func New(log *Log, plan *router.Plan) (*Replay, error) {
	// Requests that were all given up with nothing written show a hang, not a speed.
	answered := func(r history.Record) bool { return served(&r) && (r.Outcome == history.OK || r.OutputTokens > 0) }
	if !slices.ContainsFunc(log.records, answered) {
		return nil, fmt.Errorf("none of its %d requests got a reply, so nothing is known of its backends' speed", len(log.records)+log.failed)
	}
	r := &Replay{Model: log.Model, From: log.records[0].Time, To: log.records[len(log.records)-1].Time, Requests: len(log.records)}
	var recorded tally
	for i := range log.records {
		record := &log.records[i]
		category, _ := profiles.ParseCategory(record.Category) // One that is unknown counts as the default.
		r.requests = append(r.requests, request{Record: record, arrived: record.Time.Sub(r.From).Seconds(), category: category})
		recorded.add(record)
	}
	r.Recorded = recorded.latency()
	r.noteIf(log.Requests > r.Requests, "These are the latest %d of %d requests; --requests takes more.", r.Requests, log.Requests)
	r.doubtIf(r.Requests < fewestRequests, "With fewer than %d requests, these figures say little about your traffic.", fewestRequests)
	r.noteIf(log.failed > 0, "Left out: %d that failed for another reason than a busy fleet.", log.failed)

	r.linkTurns()
	r.findDepths()
	r.findAcceptance()
	r.Today = r.findFleet(&log.fleet)
	r.speeds = r.findSpeeds(log.fleet.Pools)
	r.routing = r.findRouting(plan)
	r.workload = r.newWorkload()
	return r, nil
}

func (r *Replay) noteIf(applies bool, format string, args ...any) {
	if applies {
		r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
	}
}

func (r *Replay) doubtIf(applies bool, format string, args ...any) {
	if r.noteIf(applies, format, args...); applies {
		r.Doubts = append(r.Doubts, r.Notes[len(r.Notes)-1])
	}
}

// served yields the requests that a backend worked on, in order of arrival.
func (r *Replay) served(yield func(*request) bool) {
	for i := range r.requests {
		if q := &r.requests[i]; served(q.Record) && !yield(q) {
			return
		}
	}
}

// Run serves the requests on a simulated fleet. Runs may overlap.
func (r *Replay) Run(fleet Fleet, seed uint64) (Latency, error) {
	var simulated tally
	_, err := sim.RunRecorded(r.workload, r.simulated(fleet), sim.Experiment{}, seed, simulated.add)
	return simulated.latency(), err
}

// A Latency sums up what clients saw. Its times are in seconds, and leave out those refused.
type Latency struct {
	Mean    float64 `json:"mean_s"`
	P95     float64 `json:"p95_s"`
	Wait    float64 `json:"mean_wait_s"` // in the gateway's queue
	Refused float64 `json:"refused"`     // a share of all requests
}

// A tally works out a Latency, in the same way for real records and simulated ones.
type tally struct {
	totals, waits []float64
	refused       int
}

func (t *tally) add(r *history.Record) {
	if !served(r) {
		t.refused++
		return
	}
	t.totals, t.waits = append(t.totals, r.TotalSeconds), append(t.waits, r.WaitSeconds)
}

func (t *tally) latency() Latency {
	if len(t.totals) == 0 {
		return Latency{Refused: 1}
	}
	return Latency{
		Mean: mean(t.totals), P95: percentile(t.totals, 0.95), Wait: mean(t.waits),
		Refused: float64(t.refused) / float64(t.refused+len(t.totals)),
	}
}

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }
