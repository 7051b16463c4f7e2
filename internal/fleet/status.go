package fleet

import (
	"cmp"
	"slices"
	"time"

	"github.com/draftgate/draftgate/router"
)

// A DeviceStatus is a place where models take turns.
type DeviceStatus struct {
	Name      string        `json:"name"`
	MaxLoaded int           `json:"max_loaded"` // zero for no limit
	MaxWait   float64       `json:"max_wait_s"` // zero for no bound
	Models    []ModelStatus `json:"models"`
}

// A ModelStatus is one model's place on a device.
type ModelStatus struct {
	Model   string       `json:"model"`
	Backend string       `json:"backend"`
	Pool    string       `json:"pool"` // that it runs, or would load
	State   router.State `json:"state"`
	Waiting int          `json:"waiting"`
	Loads   int          `json:"loads"` // that this gateway has made
	// LoadSeconds is zero until a load has been timed.
	LoadSeconds float64 `json:"load_s"`
	Error       string  `json:"error,omitempty"` // of its last load, with a child's last lines
}

// Devices returns the devices on which the gateway orders loads.
func (f *Fleet) Devices() []DeviceStatus { return *f.devices.Load() }

// describeDevices takes the residency of each instance.
func (f *Fleet) describeDevices(residencies []router.Residency) (devices []DeviceStatus) {
	for _, d := range f.groupByDevice() {
		status := DeviceStatus{Name: d.name, MaxLoaded: d.limits.MaxLoaded, MaxWait: d.limits.MaxWait.Seconds()}
		for _, in := range d.instances {
			m := ModelStatus{
				Model: in.model, Backend: in.backend.ID, Pool: in.profile.pool, Waiting: in.demand.Waiting, Loads: in.loads,
				State:       cmp.Or(residencies[slices.Index(f.instances, in)].State, router.Down),
				LoadSeconds: in.measuredLoad().Round(time.Millisecond).Seconds(),
			}
			if in.loaded() && in.phase == leaving {
				m.State = router.Draining
			}
			if in.failure != nil {
				m.Error = explain(in.failure, true)
			}
			status.Models = append(status.Models, m)
		}
		devices = append(devices, status)
	}
	return devices
}
