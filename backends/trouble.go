package backends

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// This file keeps what an operator needs to know of a backend that passes its probes and
// yet fails requests. Nothing here changes where a request goes.

const (
	// silenceLookEvery is how often a backend's running requests are looked at.
	silenceLookEvery = 250 * time.Millisecond
	// silenceAskEvery is how often a silent engine is asked whether it is at work. Asking a
	// llama-server more often would keep it from noticing that a client has left.
	silenceAskEvery = checkPatience / 2
)

// Trouble is what has gone wrong with a backend's requests. It never quotes the backend,
// whose messages may quote a prompt.
type Trouble struct {
	LastError   string // empty if there has been none
	LastErrorAt time.Time

	// These two are of the server errors since its last success, which a client may have caused.
	OneRequest  bool // they were all for one request, which isn't the one that it last served
	PassedCheck bool // it has since answered a request of the gateway's own

	// SilentSince is set while it produces nothing, long after a request's reply was due.
	SilentSince time.Time
	// Hung is set if nothing explains that silence. It lasts until the backend produces
	// something, even if its clients have given up.
	Hung bool
}

type troubleLog struct {
	// awaited counts the requests for which the gateway is waiting on the backend, rather
	// than on a client that is slow to read.
	awaited atomic.Int32

	mu sync.Mutex
	Trouble
}

// Trouble returns what has gone wrong so far.
func (b *Backend) Trouble() Trouble {
	b.trouble.mu.Lock()
	t := b.trouble.Trouble
	b.trouble.mu.Unlock()

	e := &b.evidence
	e.mu.Lock()
	defer e.mu.Unlock()
	t.OneRequest = e.repeated != 0 && e.served != nil && e.served.Digest != e.repeated && !e.failedCheck
	t.PassedCheck = e.passedCheck
	return t
}

func (t *troubleLog) update(change func(*Trouble)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.Trouble)
}

// noteError keeps text, unless an error has been noted since the given time.
func (t *troubleLog) noteError(text string, unlessSince time.Time) {
	t.update(func(t *Trouble) {
		if unlessSince.IsZero() || t.LastErrorAt.Before(unlessSince) {
			t.LastError, t.LastErrorAt = text, time.Now()
		}
	})
}

// noteAnswer takes the start of a reply to a client's request.
func (t *troubleLog) noteAnswer(ctx context.Context, resp *http.Response, err error) {
	switch {
	case err != nil && (ctx.Err() != nil || errors.Is(err, ErrLocalLimit)):
	case err != nil:
		t.noteError("failed: "+err.Error(), time.Time{})
	case resp.StatusCode == http.StatusNotImplemented: // The client asked for a route that is switched off.
	case refusesKey(resp.StatusCode):
		t.noteError(answered(resp.StatusCode)+"; check its api_key", time.Time{})
	case resp.StatusCode/100 == 5, resp.StatusCode/100 == 3, resp.StatusCode == http.StatusTooManyRequests:
		t.noteError(answered(resp.StatusCode), time.Time{})
	default:
		if body, ok := resp.Body.(*replyBody); ok {
			body.awaited = &t.awaited
		}
	}
}

func answered(status int) string {
	if text := http.StatusText(status); text != "" {
		return fmt.Sprintf("answered %d %s", status, text)
	}
	return fmt.Sprintf("answered %d", status)
}

// noteEnd takes the end of a request. What noteAnswer has found says more than a verdict does.
func (t *troubleLog) noteEnd(f *flight, v Verdict) {
	switch v {
	case Faulty:
		t.noteError("broke off a reply", f.admitted)
	case Errored:
		t.noteError("reported an error in place of a reply", f.admitted)
	case Overdue:
		t.noteError("stayed silent long after a reply was due", f.admitted)
	case Healthy, Inconclusive:
	}
}

// noteCheck takes the result of a request of the gateway's own.
func (b *Backend) noteCheck(err error) {
	if errors.Is(err, errDeclined) {
		return
	}
	b.evidence.mu.Lock()
	if b.evidence.failed > 0 { // Else a request has succeeded meanwhile.
		b.evidence.passedCheck, b.evidence.failedCheck = err == nil, err != nil
	}
	b.evidence.mu.Unlock()
	b.trouble.update(func(t *Trouble) {
		if t.Hung = errors.Is(err, errUnanswered); !t.Hung {
			t.SilentSince = time.Time{}
		} else if t.SilentSince.IsZero() {
			t.SilentSince = time.Now().Add(-checkPatience)
		}
	})
}

// watchForSilence keeps SilentSince and Hung up to date until ctx ends. It samples the
// backend's output, so that a token costs nothing more.
func (b *Backend) watchForSilence(ctx context.Context) {
	work, lastOutput := b.workDone(), time.Now()
	var asked time.Time
	for sleep(ctx, silenceLookEvery, nil) {
		now, before := time.Now(), work
		if work = b.workDone(); work != before || !b.isUp() {
			lastOutput = now
			b.trouble.update(func(t *Trouble) { t.SilentSince, t.Hung = time.Time{}, false })
			continue
		}
		late, since := b.evidence.longestOverdue(now, lastOutput, int(b.trouble.awaited.Load()))
		if late == nil {
			b.trouble.update(func(t *Trouble) {
				if !t.Hung {
					t.SilentSince = time.Time{}
				}
			})
		} else if now.Sub(asked) >= silenceAskEvery {
			asked = now
			hung := !b.explainsSilence(ctx, late, since) && b.workDone() == work
			b.trouble.update(func(t *Trouble) {
				if !t.Hung || hung && since.Before(t.SilentSince) {
					t.SilentSince = since
				}
				t.Hung = t.Hung || hung
			})
		}
	}
}

// longestOverdue returns a running request that has heard nothing for longer than it should,
// and since when. It returns nil if the silence may be another request's or a client's doing.
func (e *evidence) longestOverdue(now, lastOutput time.Time, awaited int) (late *Call, since time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if awaited < len(e.flights) {
		return nil, since
	}
	var firstOnTime time.Time // the earliest admission of those that aren't overdue
	for f := range e.flights {
		silent := f.admitted
		if lastOutput.After(silent) {
			silent = lastOutput
		}
		switch {
		case f.call == nil || f.call.Due.IsZero() || now.Sub(silent) <= f.call.Due.Sub(f.admitted):
			if firstOnTime.IsZero() || f.admitted.Before(firstOnTime) {
				firstOnTime = f.admitted
			}
		case late == nil || silent.Before(since):
			late, since = f.call, silent
		}
	}
	// A long prefill stalls every slot, so a request that came before the silence may be its cause.
	if late == nil || !firstOnTime.IsZero() && !firstOnTime.After(since.Add(silenceLookEvery)) {
		return nil, time.Time{}
	}
	return late, since
}

// explainsSilence reports whether a late request may be waiting for a slot or for its model,
// or be growing unseen.
func (b *Backend) explainsSilence(ctx context.Context, late *Call, since time.Time) bool {
	f := b.facts.Load()
	if _, queues := b.meter.others(); queues || b.MustLoad(ctx, late.Model) {
		return true
	}
	// Until a backend has served, the time that a reply is due is only a guess.
	b.evidence.mu.Lock()
	guessed := b.evidence.served == nil
	b.evidence.mu.Unlock()
	if f.working == nil {
		// An engine's own count of tokens is in workDone. Without one, only a stream shows work.
		return guessed && time.Since(since) < lastCheckPatience || !late.Stream && b.meter.last().totals[metricTokens] == 0
	}
	ctx, cancel := context.WithTimeout(ctx, meterTimeout)
	defer cancel()
	// The engine answers between two steps, so no answer may be one long step of a prefill.
	return f.working(ctx, b.get, late.Model) || guessed && ctx.Err() != nil
}
