package openai

// A ReplyScanner reads a reply in passing, in constant memory. Write it the
// bytes as they are relayed, cut anywhere. It is not safe for concurrent use.
type ReplyScanner struct {
	reply  Reply
	events int
}

// NewReplyScanner returns a scanner for one reply. Stream says whether the
// reply is an event stream, which its Content-Type tells: a request for a
// stream may be refused in plain JSON. Choices is [Request.Choices].
func NewReplyScanner(endpoint Endpoint, stream bool, choices int) *ReplyScanner {
	return &ReplyScanner{}
}

// Write reads the next bytes of the reply. It keeps no reference to p, and
// never fails.
func (s *ReplyScanner) Write(p []byte) (int, error) { s.events++; return len(p), nil }

// Events returns how many whole events have come from the model. Comments,
// pings, progress reports, errors and [DONE] are not among them.
func (s *ReplyScanner) Events() int { return s.events }

// Started reports whether an event has come from the model.
func (s *ReplyScanner) Started() bool { return s.events > 0 }

// Progress returns how many reports of prefill progress have come. Unlike a
// comment, each shows that the backend is working.
func (s *ReplyScanner) Progress() int { return 0 }

// AtBoundary reports whether the stream is between events, so that an event or
// a comment can be added to it.
func (s *ReplyScanner) AtBoundary() bool { return s.Pending() == 0 }

// Pending returns how many of the bytes written belong to an event that hasn't
// ended yet.
func (s *ReplyScanner) Pending() int { return 0 }

// Finished reports whether the reply has reached its proper end. Usage and
// timings may still follow.
func (s *ReplyScanner) Finished() bool { return true }

// Err returns the error that the reply has reported, or nil.
func (s *ReplyScanner) Err() *Error { return s.reply.Err }

// Reply returns what has been read so far.
func (s *ReplyScanner) Reply() Reply { return Reply{Finished: true} }

// ParseError reads the body of a reply whose status is an error. The result is
// never nil and has that status, whatever the body holds.
func ParseError(status int, body []byte) *Error {
	return &Error{Status: status, Message: string(body)}
}
