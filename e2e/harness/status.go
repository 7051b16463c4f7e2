package harness

import (
	"encoding/json"
	"slices"
	"testing"
)

// Status is a gateway's state. It is declared here, not imported, so that a
// renamed JSON field fails a test as it would fail a user's script.
type Status struct {
	Models []struct {
		Name  string       `json:"name"`
		Pools []PoolStatus `json:"pools"`
	} `json:"models"`
}

// PoolStatus is one pool's part of a [Status].
type PoolStatus struct {
	Name       string           `json:"name"`
	Role       string           `json:"role"`
	DraftDepth *int             `json:"draft_depth"`
	Backends   []BackendStatus  `json:"backends"`
	Categories []CategoryStatus `json:"categories"`
}

// BackendStatus is one backend's part of a [Status].
type BackendStatus struct {
	URL      string `json:"url"`
	State    string `json:"state"`
	Breaker  string `json:"breaker"`
	InFlight int    `json:"in_flight"`
	Slots    int    `json:"slots"`
}

// CategoryStatus is what a pool has learned of one category.
type CategoryStatus struct {
	Category   string  `json:"category"`
	State      string  `json:"state"`
	Samples    int     `json:"samples"`
	Acceptance float64 `json:"acceptance"` // favours recent replies
	Drafted    int     `json:"drafted"`    // over all replies, like Accepted
	Accepted   int     `json:"accepted"`
}

// Status reads /api/status.
func (g *Gateway) Status(t testing.TB) Status {
	t.Helper()
	body, err := Get(t.Context(), g.AdminURL+"/api/status")
	if err != nil {
		t.Fatal(err)
	}
	return ParseStatus(t, body)
}

// ParseStatus decodes the output of /api/status or `status --json`.
func ParseStatus(t testing.TB, body []byte) Status {
	t.Helper()
	var s Status
	if err := json.Unmarshal(body, &s); err != nil {
		t.Fatalf("decoding the status: %v\n%s", err, body)
	}
	return s
}

// Pools returns the pools of every model.
func (s Status) Pools() []PoolStatus {
	var pools []PoolStatus
	for _, m := range s.Models {
		pools = append(pools, m.Pools...)
	}
	return pools
}

// Backends returns the backends of every pool.
func (s Status) Backends() []BackendStatus {
	var backends []BackendStatus
	for _, p := range s.Pools() {
		backends = append(backends, p.Backends...)
	}
	return backends
}

// Pool returns the named pool, or a zero one.
func (s Status) Pool(name string) PoolStatus {
	return find(s.Pools(), func(p PoolStatus) bool { return p.Name == name })
}

// Backend returns the backend at url, or a zero one.
func (s Status) Backend(url string) BackendStatus {
	return find(s.Backends(), func(b BackendStatus) bool { return b.URL == url })
}

// Category returns the named category, or a zero one.
func (p PoolStatus) Category(name string) CategoryStatus {
	return find(p.Categories, func(c CategoryStatus) bool { return c.Category == name })
}

func find[T any](items []T, match func(T) bool) (item T) {
	if i := slices.IndexFunc(items, match); i >= 0 {
		item = items[i]
	}
	return item
}
