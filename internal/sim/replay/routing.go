package replay

import (
	"math"

	"github.com/draftgate/draftgate/internal/sim"
	"github.com/draftgate/draftgate/router"
)

// findRouting returns the gateway's settings. Without its plan, the queue has the limits that
// requests were seen to meet.
func (r *Replay) findRouting(plan *router.Plan) router.Plan {
	if plan == nil {
		plan = &router.Plan{ProbeInterval: sim.ProbeInterval, MaxWaiting: r.queueLength(), MaxWait: duration(r.usualEnd("queue_timeout"))}
		ruled := 0
		for q := range r.served {
			if q.Reason == string(router.ReasonRule) {
				ruled++
			}
		}
		r.noteIf(ruled > 0, "Rules routed %d of the requests. The replay follows rules only with --config.", ruled)
	}
	routing := *plan
	if patience := duration(r.clientsTimeout()); patience > 0 && (routing.MaxWait == 0 || patience < routing.MaxWait) {
		routing.MaxWait = patience
		r.noteIf(true, "Clients gave up after %.3g s in the queue, so that is its limit in the replay.", patience.Seconds())
	}
	return routing
}

// usualEnd returns the median time after which requests left the queue with an outcome, or zero.
func (r *Replay) usualEnd(outcome string) float64 {
	var times []float64
	for _, q := range r.requests {
		if q.Outcome == outcome && !served(q.Record) {
			times = append(times, q.TotalSeconds)
		}
	}
	if len(times) == 0 {
		return 0
	}
	return percentile(times, 0.5)
}

// clientsTimeout returns the time after which clients left the queue, or zero if any stayed for
// longer. Those that left had then merely changed their minds.
func (r *Replay) clientsTimeout() float64 {
	timeout := r.usualEnd("canceled")
	for q := range r.served {
		if q.WaitSeconds > timeout {
			return 0
		}
	}
	return timeout
}

// queueLength returns how many requests usually waited when the queue was found full.
func (r *Replay) queueLength() int {
	var waits intervals
	for _, q := range r.requests {
		if served(q.Record) {
			waits.add(q.arrived, q.arrived+q.WaitSeconds)
		} else if q.Outcome != "queue_full" {
			waits.add(q.arrived, q.ended())
		}
	}
	waits.sort()
	var lengths []float64
	for _, q := range r.requests {
		if q.Outcome == "queue_full" {
			lengths = append(lengths, float64(waits.count(q.arrived)))
		}
	}
	if len(lengths) == 0 {
		return math.MaxInt
	}
	return int(percentile(lengths, 0.5))
}
