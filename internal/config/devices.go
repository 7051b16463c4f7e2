package config

import (
	"slices"
	"time"

	"github.com/draftgate/draftgate/internal/textfile/yamldoc"
)

// A Device is a GPU, or anything else on which models take turns.
type Device struct {
	Name       string
	MaxLoaded  int           // models at once; at least one
	IdleUnload time.Duration // zero never unloads
	// MaxWait bounds a request's wait for its model's turn. Zero turns that bound off.
	MaxWait time.Duration
}

// DefaultDevice returns the limits of a device that the settings don't list.
func DefaultDevice(name string) Device {
	return Device{Name: name, MaxLoaded: 1, MaxWait: 2 * time.Minute}
}

// Device returns the limits of a device, and whether the settings list it.
func (s *Settings) Device(name string) (Device, bool) {
	if at := slices.IndexFunc(s.Devices, func(d Device) bool { return d.Name == name }); at >= 0 {
		return s.Devices[at], true
	}
	return DefaultDevice(name), false
}

// readDevices needs the models to have been read.
func (l *loader) readDevices(v yamldoc.Value) {
	var used []string
	for _, m := range l.Models {
		for _, b := range m.Servers() {
			if b.Device != "" && !slices.Contains(used, b.Device) {
				used = append(used, b.Device)
			}
		}
	}
	names := map[string]string{}
	for _, item := range v.List() {
		f := item.Fields("name", "max_loaded", "idle_unload", "max_wait")
		d := DefaultDevice(required(f.Get("name"), "write the name that pools and backends give as their device"))
		claim(names, d.Name, f.Get("name"), "list each device once")
		d.MaxLoaded = f.Get("max_loaded").Int(d.MaxLoaded, 1, 1024)
		readDuration(f.Get("idle_unload"), &d.IdleUnload)
		readDuration(f.Get("max_wait"), &d.MaxWait)
		switch {
		case d.Name == "" || slices.Contains(used, d.Name):
		case len(used) > 0:
			f.Get("name").Warnf("no pool or backend is on this device; %s", yamldoc.Suggest(d.Name, used))
		default:
			f.Get("name").Warnf(`no pool or backend is on this device; add "device: NAME" to a pool with a command, or to a switchable backend`)
		}
		l.Devices = append(l.Devices, d)
	}
}
