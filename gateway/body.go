package gateway

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/draftgate/draftgate/internal/openai"
)

const (
	// maxPrealloc is how much memory a Content-Length gets on its word alone.
	maxPrealloc = 256 << 10
	// A body gets bodyGrace to arrive, and a second more for each slowestBody bytes
	// that have. A client that trickles would otherwise hold its memory for ever.
	bodyGrace   = time.Minute
	slowestBody = 8 << 10
)

// readRequest reads the request's body, and scans it into x.request.
func (x *exchange) readRequest(r *http.Request) error {
	body, err := x.readBody(r)
	if err != nil {
		return err
	}
	if x.endpoint.IsMedia() {
		x.request, err = openai.ScanForm(x.endpoint, r.Header.Get("Content-Type"), body)
	} else {
		x.request, err = openai.ScanRequest(x.endpoint, body)
	}
	return err
}

// readBody reads the request's body, and counts it against limits.waiting until
// dropBody is called.
func (x *exchange) readBody(r *http.Request) ([]byte, error) {
	if coding := r.Header.Get("Content-Encoding"); coding != "" && !strings.EqualFold(coding, "identity") {
		return nil, &openai.Error{Status: http.StatusUnsupportedMediaType, Code: "unsupported_encoding",
			Message: fmt.Sprintf("the Content-Encoding %.32q is not supported; send the body uncompressed", coding)}
	}
	limit, declared := x.config.MaxBody, r.ContentLength
	if limit == 0 {
		limit = math.MaxInt64 - 1
	}
	switch room := x.config.MaxWaitingBytes; {
	case declared > limit:
		return nil, tooLarge(limit)
	case declared == 0:
		return nil, nil
	case room > 0 && x.bodyBytes.Load()+declared > room:
		return nil, tooMuchWaiting(room)
	}

	var body []byte
	for {
		if len(body) == cap(body) {
			size := nextBodySize(int64(len(body)), declared, limit)
			if err := x.holdBytes(min(size, limit)); err != nil {
				return nil, err
			}
			body = append(make([]byte, 0, size), body...)
			// The time is for the whole of this buffer. net/http lifts it at the body's end.
			_ = x.client.control.SetReadDeadline(x.arrived.Add(bodyGrace + time.Duration(size/slowestBody)*time.Second))
		}
		n, err := r.Body.Read(body[len(body):cap(body)])
		body = body[:len(body)+n]
		switch {
		case int64(len(body)) > limit:
			return nil, tooLarge(limit)
		case errors.Is(err, io.EOF) || int64(len(body)) == declared:
			return body, nil
		case errors.Is(err, os.ErrDeadlineExceeded):
			return nil, &openai.Error{Status: http.StatusRequestTimeout, Code: "body_timeout", Message: "the request's body came too slowly"}
		case err != nil:
			return nil, &openai.Error{Status: http.StatusBadRequest, Code: "incomplete_body", Message: "the request's body did not arrive whole"}
		}
	}
}

// nextBodySize returns the capacity for a body that has filled its buffer. Without
// a declared length, a byte past the limit shows that the body is too large.
func nextBodySize(have, declared, limit int64) int64 {
	if declared > 0 {
		return min(max(16*have, maxPrealloc), declared)
	}
	return min(max(2*have, 4<<10), limit+1)
}

// holdBytes raises what the exchange counts against limits.waiting.
func (x *exchange) holdBytes(size int64) error {
	total := x.bodyBytes.Add(size - x.held)
	x.held = size
	if room := x.config.MaxWaitingBytes; room > 0 && total > room {
		x.dropBody()
		return tooMuchWaiting(room)
	}
	return nil
}

// dropBody lets go of the request, once no attempt can need it again.
func (x *exchange) dropBody() {
	x.request = nil
	if x.held > 0 {
		x.bodyBytes.Add(-x.held)
		x.held = 0
	}
}

func tooLarge(limit int64) error {
	return &openai.Error{Status: http.StatusRequestEntityTooLarge, Code: "request_too_large",
		Message: fmt.Sprintf("the request is larger than limits.body (%s)", humanize.IBytes(uint64(limit)))}
}

func tooMuchWaiting(limit int64) error {
	return &openai.Error{Status: http.StatusTooManyRequests, Code: "queue_full",
		Message: fmt.Sprintf("the requests that await their replies hold limits.waiting (%s) already", humanize.IBytes(uint64(limit)))}
}
