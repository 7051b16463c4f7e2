package config

import (
	"fmt"
	"net"
	"reflect"
	"slices"
	"strings"

	"github.com/draftgate/draftgate/internal/certs"
	"github.com/draftgate/draftgate/profiles"
)

// Over returns s as it can take effect in a process that runs with other
// settings, and the keys whose new values have to wait for a restart.
func (s *Settings) Over(running *Settings) (_ *Settings, restart []string) {
	next := *s
	if s.Listen != running.Listen {
		next.Listen, restart = running.Listen, append(restart, "listen")
		if exposed(running.Listen) {
			next.Timeouts.Unready = max(s.Timeouts.Unready, running.Timeouts.Unready)
			if len(s.Keys) == 0 {
				next.Warnings = append(slices.Clone(s.Warnings), "listen: "+running.Listen+openToAll)
			}
		}
	}
	if s.Admin.Listen != running.Admin.Listen {
		next.Admin.Listen, restart = running.Admin.Listen, append(restart, "admin.listen")
		if exposed(running.Admin.Listen) && s.Admin.Token == "" {
			next.Admin.Token, restart = running.Admin.Token, append(restart, "admin.token")
		}
	}
	// A port can change its certificate, but its clients can't follow a change of protocol.
	if (s.TLS == nil) != (running.TLS == nil) {
		next.TLS, restart = running.TLS, append(restart, "tls")
	}
	if (s.Admin.TLS == nil) != (running.Admin.TLS == nil) {
		next.Admin.TLS, restart = running.Admin.TLS, append(restart, "admin.tls")
	}
	if s.State.File != running.State.File {
		restart = append(restart, "state.file")
	}
	if !s.State.Redis.equal(running.State.Redis) {
		restart = append(restart, "state.redis")
	}
	next.State = running.State
	return &next, restart
}

// exposed reports whether other machines can reach a listen address.
func exposed(addr string) bool {
	host, _, _ := net.SplitHostPort(addr) // It has been validated.
	return !loopback(host)
}

func (r *Redis) equal(other *Redis) bool {
	if r == nil || other == nil {
		return r == other
	}
	a, b := *r, *other
	a.TLS, b.TLS = nil, nil
	return certs.Equal(r.TLS, other.TLS) && reflect.DeepEqual(a, b)
}

// Changes says how s differs from old, a phrase for each difference. It shows
// no secret, and leaves out what Over holds back.
func (s *Settings) Changes(old *Settings) (changes []string) {
	before, after := old.outline(), s.outline()
	for _, name := range before.names {
		if after.parts[name] == nil {
			changes = append(changes, "removed "+name)
		}
	}
	for _, name := range after.names {
		was := before.parts[name]
		if was == nil {
			changes = append(changes, "added "+name)
			continue
		}
		for i, f := range after.parts[name] {
			if from := fmt.Sprint(was[i].value); from != fmt.Sprint(f.value) {
				change := fmt.Sprintf("%s: %s -> %v", f.key, from, f.value)
				if _, hidden := f.value.(unshown); hidden {
					change = f.key + " changed"
				}
				changes = append(changes, strings.TrimPrefix(name+": "+change, ": "))
			}
		}
	}
	return changes
}

// An outline lists the parts of a configuration that come and go, such as pools
// and keys. Parts of one kind have the same fields, in the same order.
type outline struct {
	names []string
	parts map[string][]field
}

type field struct {
	key   string
	value any
}

// unshown marks a value that is secret, or too bulky for a log.
type unshown string

func (o *outline) add(name string, fields ...field) {
	o.names = append(o.names, name)
	o.parts[name] = fields
}

func (s *Settings) outline() *outline {
	o := &outline{parts: map[string][]field{}}
	var catalog string
	if s.Catalog != nil {
		catalog = s.Catalog.Hash
	}
	o.add("",
		field{"tls", describeCertificate(s.TLS)},
		field{"admin.tls", describeCertificate(s.Admin.TLS)},
		field{"admin.token", unshown(s.Admin.Token)},
		field{"catalog", unshown(catalog)},
		field{"routing.policy", s.Routing.Policy},
		field{"routing.fallback.below", orWord(s.Routing.Fallback.Below, "auto")},
		field{"routing.fallback.probe_interval", s.Routing.Fallback.ProbeInterval},
		field{"routing.rules", unshown(fmt.Sprintf("%+v", s.Routing.Rules))},
		field{"autopilot.mode", s.Autopilot.Mode},
		field{"autopilot.min_dwell", orWord(s.Autopilot.MinDwell, "auto")},
		field{"autopilot.allow", s.Autopilot.Allow},
		field{"queue.max_waiting", s.Queue.MaxWaiting},
		field{"queue.max_wait", s.Queue.MaxWait},
		field{"timeouts.connect", s.Timeouts.Connect},
		field{"timeouts.first_byte", s.Timeouts.FirstByte},
		field{"timeouts.idle", s.Timeouts.Idle},
		field{"timeouts.keepalive", s.Timeouts.Keepalive},
		field{"timeouts.unready", s.Timeouts.Unready},
		field{"timeouts.drain", s.Timeouts.Drain},
		field{"timeouts.total", s.Timeouts.Total},
		field{"resume.enabled", s.Resume.Enabled},
		field{"resume.max_attempts", s.Resume.MaxAttempts},
		field{"agents.strip_markers", s.Agents.StripMarkers},
		field{"limits.body", s.Limits.Body},
		field{"limits.waiting", s.Limits.Waiting},
		field{"cors.origins", s.CORS.Origins},
		field{"history", s.History.state()},
		field{"history.dir", orWord(s.History.Dir, "default")},
		field{"history.keep", orWord(s.History.Keep, "for ever")},
		field{"history.max_file_size", s.History.MaxFileSize},
		field{"history.max_size", s.History.MaxSize},
	)
	if e := s.Experiment; e.Against != "" {
		o.add("experiment", field{"against", e.Against}, field{"share", e.Share}, field{"block", orWord(e.Block, "automatic")})
	}
	for _, m := range s.Models {
		o.add("model "+m.Name, field{"aliases", m.Aliases})
		for i := range m.Pools {
			o.addPool(m.Name, &m.Pools[i])
		}
		for i := range m.Switchable {
			o.addBackend("the switchable of "+m.Name, &m.Switchable[i])
		}
	}
	for _, d := range s.Devices {
		o.add("device "+d.Name,
			field{"max_loaded", d.MaxLoaded},
			field{"idle_unload", orWord(d.IdleUnload, "never")},
			field{"max_wait", orWord(d.MaxWait, "unbounded")},
		)
	}
	for _, k := range s.Keys {
		o.add("key "+k.Name,
			field{"key", unshown(k.Key)},
			field{"priority", k.Priority},
			field{"models", k.Models},
			field{"max_concurrent", orWord(k.MaxConcurrent, "unlimited")},
			field{"requests_per_minute", orWord(k.RequestsPerMinute, "unlimited")},
			field{"tokens_per_minute", orWord(k.TokensPerMinute, "unlimited")},
		)
	}
	return o
}

func (o *outline) addPool(model string, p *Pool) {
	name := model + "@" + p.Name
	var depth any = p.Depth
	if p.Depth == profiles.UnknownDepth {
		depth = "inferred"
	}
	var command Command
	if p.Command != nil {
		command = *p.Command
	}
	o.add("pool "+name,
		field{"role", orWord(p.Role, "none")},
		field{"draft_depth", depth},
		field{"profile", orWord(p.Profile, "none")},
		field{"preset", p.Preset},
		field{"request", unshown(p.Request)},
		field{"command", unshown(command.Digest())},
		field{"device", orWord(command.Backend.Device, "none")},
		field{"the draft setup", unshown(p.Fingerprint)},
		field{"priors", unshown(fmt.Sprint(p.Prior))},
	)
	for i := range p.Backends {
		o.addBackend(name, &p.Backends[i])
	}
}

func (o *outline) addBackend(pool string, b *Backend) {
	o.add("backend "+b.ID+" in "+pool,
		field{"the URL's user, password or query", unshown(b.SecretURL.String())},
		field{"api_key", unshown(b.APIKey)},
		field{"tls", unshown(b.TLSDigest)},
		field{"engine", orWord(b.Engine, "discovered")},
		field{"slots", orWord(b.Slots, "discovered")},
		field{"context", orWord(b.Context, "discovered")},
		field{"device", orWord(b.Device, "none")},
	)
}

func (h *History) state() string {
	switch {
	case h.Enabled:
		return "on"
	case h.Disabled:
		return "off"
	}
	return "default"
}

// orWord puts what a zero value means in its place.
func orWord[T comparable](value T, word string) any {
	if value == *new(T) {
		return word
	}
	return value
}
