package report

import "github.com/draftgate/draftgate/internal/history"

// Latency is how long the answered requests took, from their arrival.
type Latency struct {
	Name       string `json:"name,omitempty"` // the model's
	Total      Times  `json:"total"`
	FirstToken Times  `json:"first_token"` // of the requests for which that is known
	QueueWait  Times  `json:"queue_wait"`
}

// Times describes a set of durations. Its percentiles are within 2% of the exact ones.
type Times struct {
	Count  int64   `json:"count"`
	Mean   float64 `json:"mean_s"`
	Median float64 `json:"median_s"`
	P95    float64 `json:"p95_s"`
	Max    float64 `json:"max_s"`
}

type latencySums struct{ total, firstToken, wait histogram }

func (l *latencySums) add(r *history.Record) {
	l.total.add(r.TotalSeconds)
	l.wait.add(r.WaitSeconds)
	if r.FirstTokenSeconds > 0 {
		l.firstToken.add(r.FirstTokenSeconds)
	}
}

func (l *latencySums) merge(more *latencySums) {
	l.total.merge(&more.total)
	l.firstToken.merge(&more.firstToken)
	l.wait.merge(&more.wait)
}

func (l *latencySums) report(name string) Latency {
	return Latency{name, l.total.times(), l.firstToken.times(), l.wait.times()}
}
