package gateway

import "github.com/draftgate/draftgate/backends"

// Backends returns those of the Config in force.
func (g *Gateway) Backends() *backends.Set { return g.config.Load().Backends }
