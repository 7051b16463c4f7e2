package fleet

import (
	"context"
	"time"

	"github.com/draftgate/draftgate/backends"
	"github.com/draftgate/draftgate/internal/config"
	"github.com/draftgate/draftgate/internal/routermode"
)

// A driver reads and changes what one server runs. A fixed server needs none.
type driver interface {
	// look asks the server what it runs. It may be called during a load.
	look(ctx context.Context) (*listing, error)
	// load starts a profile, and returns once it serves. If it has to make room, it
	// spares the presets in keep.
	load(ctx context.Context, p *profile, keep []string) error
	// unload stops a profile, and returns once its memory is free.
	unload(ctx context.Context, p *profile) error
	// reach says how requests get to a profile that is loaded.
	reach(b config.Backend, p *profile) backends.Config
}

// A profile is one way in which a server can run a model.
type profile struct {
	name    string          // of a preset, of a llama-swap model, or a command's digest
	pool    string          // the first that runs it
	plain   bool            // it needs the least, so it is the likeliest to load and to last
	command *config.Command // nil on a server that isn't a child
}

// A listing is what a server says of its profiles. It doesn't change once returned.
type listing struct {
	presets routermode.Presets
	limit   int // on those that are loaded at once; zero for none
	// autoloads is set if the server would load a model for any request that names it.
	autoloads bool
	// onRequest is set if only such a request makes it load one; see llamaSwap.
	onRequest bool
	// others counts the models that it lists and doesn't load itself, such as a peer's.
	others int
	ended  error // how a child ended by itself, until the next is started
}

// lone reports whether the server has just one model, which any name may then stand for.
func (l *listing) lone() bool { return len(l.presets) == 1 && l.others == 0 }

// backendConfig says how to reach a backend at its configured address.
func backendConfig(b config.Backend, connect time.Duration) backends.Config {
	return backends.Config{
		ID: b.ID, URL: b.SecretURL, Engine: b.Engine, Model: b.Model, APIKey: b.APIKey, ConnectTimeout: connect, TLS: b.TLS,
	}
}

// controlClient returns a client for the routes that list and change a server's models.
func controlClient(c backends.Config) (*routermode.Client, error) {
	set, err := backends.NewFleet(nil, nil).Prepare([]backends.Config{c}) // It is never started, so it sends no probes.
	if err != nil {
		return nil, err
	}
	return set.Get(c.ID).Control(), nil
}

// pause reports whether ctx outlasted d.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// signal leaves a signal in a channel with room for one, unless one is there.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
