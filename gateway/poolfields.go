package gateway

import (
	"regexp"
	"strconv"

	"github.com/draftgate/draftgate/backends"
	"github.com/draftgate/draftgate/internal/openai"
)

// bodyWithPoolFields returns the request's body for b, with the fields that the lease's
// pool adds to it.
func (a *attempt) bodyWithPoolFields(b *backends.Backend) []byte {
	body := a.bodyFor(b)
	if a.lease.Request != "" && a.endpoint.Generates() {
		body, a.ownDrafts = openai.AddDefaults(body, a.lease.Request)
	}
	return body
}

// startupLimit finds the depth in ik_llama.cpp's refusal of a deeper one. On a recurrent
// model it reserves memory for the depth that it starts with, and can't go beyond that.
var startupLimit = regexp.MustCompile(`speculative startup limit of ([1-9]\d{0,2})\b`)

// depthLimit returns the deepest draft that the backend takes, if the attempt failed
// because its pool asked for more. Otherwise it returns zero.
func (a *attempt) depthLimit() (limit int) {
	if a.lease.Request == "" || a.ownDrafts || a.failure.said == nil {
		return 0
	}
	if found := startupLimit.FindStringSubmatch(a.failure.said.Message); found != nil {
		limit, _ = strconv.Atoi(found[1]) // The pattern admits only small numbers.
	}
	return limit
}
