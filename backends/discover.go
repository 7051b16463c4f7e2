package backends

import (
	"context"
	"net/http"

	"github.com/draftgate/draftgate/internal/openai"
)

// facts are what a server has told of itself. They don't change once stored.
type facts struct {
	engine

	models     []string
	adapters   []string // those of the models that are LoRA adapters
	lacks      openai.Needs
	anyName    bool // it ignores the model that a request names
	slots      int  // zero if unknown
	context    int  // for each slot; zero if unknown
	healthPath string
	weights    string // see Backend.Weights

	neverDrafts  bool // it says that it has no draft
	draftWidth   int  // tokens drafted in each step; zero if unknown
	adaptive     bool // it changes its draft depth by itself
	reportsCache bool // a reply without a count of cached tokens had none
	partial      bool // it didn't tell these, or its slots, this time
}

// factsOf returns what is known of a server from the name of its engine alone.
func factsOf(name string) *facts {
	e, _ := engineNamed(name)
	return &facts{engine: e}
}

// discover asks a server what it is and what it serves. It returns an error
// unless the server is ready for requests.
func discover(ctx context.Context, get getter, configured string) (*facts, error) {
	list, err := listModels(ctx, get)
	// Some small servers have no such list, but a refused key is no such case.
	if err != nil && (!lacksPath(err) || refusesKey(statusOf(err))) {
		return nil, err
	}
	list.missing = err
	if statusOf(err) == http.StatusTooManyRequests {
		list.missing = nil // It has the route, and is only busy.
	}
	f := &facts{engine: identify(ctx, get, list, configured), models: list.names(), adapters: list.adapters()}
	if err := f.describe(ctx, get, list, f); err != nil {
		return nil, err
	}
	return f, nil
}

// identify returns a server's engine. A configured name wins over the server's own
// word, but for the routes that are safe to probe.
func identify(ctx context.Context, get getter, list modelList, configured string) engine {
	signer, signed := engineSigning(list)
	e, _ := engineNamed(configured)
	switch {
	case configured != "" && signer.swapsModels:
		return e.behind(signer)
	case configured != "":
		e.avoidHealth = e.avoidHealth || signer.avoidHealth
	case signed:
		e = signer
	case isLlamaCpp(ctx, get):
		e, _ = engineNamed(engineLlamaCpp)
	}
	return e
}
