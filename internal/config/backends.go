package config

import (
	"github.com/draftgate/draftgate/internal/textfile/yamldoc"
	"github.com/draftgate/draftgate/profiles"
)

// A listing is the first place that names a backend.
type listing struct {
	Backend
	path string
}

// readBackend reads a backend of a pool that adds those fields to its requests.
func (l *loader) readBackend(v yamldoc.Value, profile profiles.Profile, request string) Backend {
	b, f := readBackendKeys(v, profile)
	l.list(&b, v, f, request)
	return b
}

func (l *loader) readSwitchable(v yamldoc.Value) Backend {
	b, f := readBackendKeys(v, noProfile)
	if b.Model != "" {
		f.Get("model").Warnf("is ignored, as requests to a switchable backend name its preset; set each pool's preset instead")
	}
	if b.Engine != "" && b.Engine != "llamacpp" {
		f.Get("engine").Warnf("is ignored, as only llama-server can switch; remove it, or move the server to a pool's backends")
	}
	b.Model, b.Engine = "", ""
	l.list(&b, v, f, "")
	return b
}

// readBackendKeys reads all but the URL. The mapping is empty for a bare URL.
func readBackendKeys(v yamldoc.Value, profile profiles.Profile) (Backend, yamldoc.Mapping) {
	var f yamldoc.Mapping
	if v.IsMapping() {
		f = v.SecretFields("url", "engine", "slots", "context", "model", "api_key", "device", "tls")
	}
	return Backend{
		Engine:  f.Get("engine").Choice("engine", "", "llamacpp", "vllm", "sglang", "openai"),
		Slots:   f.Get("slots").Int(profile.Slots, 1, profiles.MaxSlots),
		Context: f.Get("context").Int(profile.Context, 1, profiles.MaxContext),
		Model:   f.Get("model").Line(),
		APIKey:  f.Get("api_key").Line(),
		Device:  f.Get("device").Line(),
	}, f
}

// list gives a backend its address, and holds it against those listed before.
func (l *loader) list(b *Backend, address yamldoc.Value, f yamldoc.Mapping, request string) {
	at := address.Path()
	if address.IsMapping() {
		address = f.Get("url")
	}
	l.setURL(b, address, f.Get("tls"))
	if b.ID != "" {
		claim(l.backendIDs, b.ID+request, address, "list a backend once for each model")
	}

	first, shared := l.listings[b.ID]
	if !shared || b.ID == "" {
		l.listings[b.ID] = listing{*b, at}
		return
	}
	for _, key := range []struct {
		name    string
		differs bool
	}{
		{"engine", b.Engine != first.Engine && b.Engine != ""},
		{"slots", b.Slots != first.Slots},
		{"context", b.Context != first.Context},
		{"api_key", b.APIKey != first.APIKey},
		{"device", b.Device != first.Device},
		{"tls", b.TLSDigest != first.TLSDigest},
	} {
		if v := f.Get(key.name); key.differs && (v.IsMapping() || v.Text() != "") {
			v.Warnf("differs from %s, and one server gets only one of them; make them the same", first.path)
		}
	}
}
