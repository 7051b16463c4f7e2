package estimate

import "github.com/draftgate/draftgate/profiles"

// Dropped reports whether a category's acceptance has dropped in the pool, whether or not
// another pool is faster.
func (p *Pool) Dropped(c profiles.Category) bool { return p.poolDrop(c).active }
