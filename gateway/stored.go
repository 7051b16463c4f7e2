package gateway

import (
	"github.com/draftgate/draftgate/internal/openai"
	"github.com/draftgate/draftgate/router"
)

// findStored sends a request that refers to a stored response to its holder.
func (x *exchange) findStored(*router.Request) error { return nil }

// noteStored remembers which backend holds the reply.
func (a *attempt) noteStored(*openai.ReplyScanner) {}
