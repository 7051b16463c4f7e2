package gateway

import "github.com/draftgate/draftgate/backends"

// reports is what an attempt's backend says of its drafts, and how.
type reports struct {
	drafts bool // see backends.Backend.ReportsDrafts
}

// askForReports returns the body to send to b.
func (a *attempt) askForReports(b *backends.Backend, body []byte) []byte {
	a.reports.drafts = b.ReportsDrafts()
	return body
}

// unasked takes out of whole events, or of a whole reply, what only the gateway
// asked for.
func (a *attempt) unasked(data []byte) []byte { return data }
