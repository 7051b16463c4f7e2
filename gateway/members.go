package gateway

import (
	"time"

	"github.com/draftgate/draftgate/backends"
	"github.com/draftgate/draftgate/router"
)

// A member is a backend in its place in the plan.
type member struct {
	model, pool string
	router.Backend
}

func members(plan *router.Plan) (all []member) {
	for _, m := range plan.Models {
		for _, p := range m.Pools {
			for _, b := range p.Backends {
				all = append(all, member{m.Name, p.Name, b})
			}
		}
	}
	return all
}

// backendStatuses returns the router's status of each backend, by its ID.
func (g *Gateway) backendStatuses() map[string]router.BackendStatus {
	statuses := make(map[string]router.BackendStatus)
	for _, model := range g.dispatcher.router.Status(time.Now()).Models {
		for _, pool := range model.Pools {
			for _, b := range pool.Backends {
				statuses[b.ID] = b
			}
		}
	}
	return statuses
}

// descriptions are what backends said of themselves, by their IDs. They outlast the
// backends, so that a model can be described while it is unloaded.
type descriptions map[string]backends.Description

// description returns the last that a backend said of itself.
func (g *Gateway) description(id string) backends.Description {
	if b := g.config.Load().Backends.Get(id); b != nil {
		if d := b.Description(); d.Names != nil || d.Props != nil {
			return d
		}
	}
	return (*g.described.Load())[id]
}

// keepDescriptions is called before a new plan replaces the present one.
func (g *Gateway) keepDescriptions(next *router.Plan) {
	kept := descriptions{}
	for _, m := range members(next) {
		kept[m.ID] = g.description(m.ID)
	}
	g.described.Store(&kept)
}
