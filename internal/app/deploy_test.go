package app

import (
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/draftgate/draftgate/internal/config"
)

func TestSupervisorsOutwaitAShutdown(t *testing.T) {
	t.Setenv("ADMIN_TOKEN", "an-admin-token-for-this-test")
	t.Setenv("CLIENT_KEY", "a-client-key-for-this-test")
	// Compose's configs can't be loaded without its volume, so they must leave the
	// timeouts as Kubernetes's does, which listens beyond loopback too.
	for _, file := range []string{"deploy/config/draftgate.yaml", "deploy/config/llama.yaml", "deploy/config/router.yaml"} {
		if regexp.MustCompile(`(?m)^timeouts:`).Match(readRoot(t, file)) {
			t.Errorf("%s sets timeouts that this test doesn't read", file)
		}
	}
	for _, c := range []struct{ supervisor, grace, unit, config string }{
		{"docker-compose.yml", `stop_grace_period: (\w+)`, "", "deploy/kubernetes/draftgate.yaml"},
		{"deploy/kubernetes/gateway.yaml", `terminationGracePeriodSeconds: (\d+)`, "s", "deploy/kubernetes/draftgate.yaml"},
		{"deploy/systemd/draftgate.service", `TimeoutStopSec=(\d+)`, "s", "deploy/systemd/draftgate.yaml"},
	} {
		settings, err := config.Load("../../" + c.config)
		if err != nil {
			t.Fatal(err)
		}
		const lastSaves = 10 * time.Second // of the state and the telemetry
		need := settings.Timeouts.Unready + settings.Timeouts.Drain + lastSaves
		found := regexp.MustCompile(c.grace).FindAllSubmatch(readRoot(t, c.supervisor), -1)
		if len(found) == 0 {
			t.Errorf("%s sets no grace period", c.supervisor)
		}
		for _, match := range found {
			if grace, err := time.ParseDuration(string(match[1]) + c.unit); err != nil || grace < need {
				t.Errorf("%s has %s, want %v or more", c.supervisor, match[0], need)
			}
		}
	}
}

func readRoot(t *testing.T, file string) []byte {
	t.Helper()
	data, err := os.ReadFile("../../" + file)
	if err != nil {
		t.Fatal(err)
	}
	return data
}
