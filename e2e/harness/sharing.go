package harness

import (
	"encoding/json"
	"fmt"
	"testing"
)

// Sharing is the part of /api/status about replicas.
type Sharing struct {
	Connected  bool   `json:"connected"`
	Replicas   int    `json:"replicas"`
	RedisError string `json:"redis_error"`
}

// AwaitSharing waits until the gateway is connected or not, and counts that many
// replicas, itself included.
func (g *Gateway) AwaitSharing(t testing.TB, connected bool, replicas int) Sharing {
	t.Helper()
	var seen Sharing
	Eventually(t, fmt.Sprintf("%d replicas, connected %t", replicas, connected), func() error {
		var status struct{ State Sharing }
		body, err := Get(t.Context(), g.AdminURL+"/api/status")
		if err == nil {
			err = json.Unmarshal(body, &status)
		}
		if seen = status.State; err == nil && (seen.Connected != connected || seen.Replicas != replicas) {
			err = fmt.Errorf("it is %+v", seen)
		}
		return err
	})
	return seen
}
