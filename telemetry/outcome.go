package telemetry

// An Outcome is how a request or an attempt ended.
type Outcome uint8

// The outcomes. The zero one is that of a request that was never given another.
const (
	InternalError Outcome = iota
	OK
	Canceled
	BadRequest
	Unauthorized
	RateLimited
	QueueFull
	QueueTimeout
	NoBackend
	BackendError
	ConnectTimeout
	FirstByteTimeout
	IdleTimeout
	TotalTimeout
	numOutcomes
)

var outcomeNames = [numOutcomes]string{
	InternalError: "internal_error", OK: "ok", Canceled: "canceled",
	BadRequest: "bad_request", Unauthorized: "unauthorized", RateLimited: "rate_limited",
	QueueFull: "queue_full", QueueTimeout: "queue_timeout", NoBackend: "no_backend", BackendError: "backend_error",
	ConnectTimeout: "connect_timeout", FirstByteTimeout: "first_byte_timeout", IdleTimeout: "idle_timeout", TotalTimeout: "total_timeout",
}

// attemptFailures are the outcomes that a backend can have a part in.
var attemptFailures = []Outcome{BadRequest, NoBackend, BackendError, ConnectTimeout, FirstByteTimeout, IdleTimeout, TotalTimeout}

func (o Outcome) String() string { return outcomeNames[o] }

// blamesService reports whether the client would have been right to expect better.
func (o Outcome) blamesService() bool {
	switch o {
	case OK, Canceled, BadRequest, Unauthorized, RateLimited:
		return false
	}
	return true
}
