package state

import (
	"maps"
	"time"

	"github.com/draftgate/draftgate/router"
)

// An order is an operator's last word on a backend. The latest wins everywhere,
// so replicas agree in whatever sequence they hear them.
type order struct {
	Drained bool  `json:"drained"`
	At      int64 `json:"at"` // Unix milliseconds, or later if a clock lags
}

func (o order) replaces(old order) bool {
	return o.At > old.At || o.At == old.At && o.Drained && !old.Drained
}

// drains holds the orders in force, by backend. Its methods are called within
// Dispatcher.Do, which keeps it in step with the router.
type drains map[string]order

// give carries out this replica's own operator's order.
func (d drains) give(now time.Time, r *router.Router, backend string, drained bool) ([]router.Grant, error) {
	grants, err := r.Drain(now, backend, drained)
	if err == nil {
		d[backend] = order{drained, max(now.UnixMilli(), d[backend].At+1)}
	}
	return grants, err
}

// follow carries out others' orders. It skips a backend that isn't in the plan
// yet, whose order will be heard again.
func (d drains) follow(now time.Time, r *router.Router, orders map[string]order) (all []router.Grant) {
	for backend, o := range orders {
		if !o.replaces(d[backend]) {
			continue
		}
		if grants, err := r.Drain(now, backend, o.Drained); err == nil {
			d[backend] = o
			all = append(all, grants...)
		}
	}
	return all
}

// current returns a copy, after it forgets the backends that have left the plan.
func (d drains) current(now time.Time, r *router.Router) (orders map[string]order, all []router.Grant) {
	for backend, o := range d {
		grants, err := r.Drain(now, backend, o.Drained)
		if err != nil {
			delete(d, backend)
		}
		all = append(all, grants...)
	}
	return maps.Clone(d), all
}
