package demo

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/draftgate/draftgate/internal/app"
	"github.com/draftgate/draftgate/profiles"
	"github.com/draftgate/draftgate/router"
)

// The story follows one category on one pool.
const (
	hero     = profiles.Code
	heroPool = string(profiles.Speed)
)

// The stages' lengths, in requests.
const (
	learning     = 40
	afterwards   = 12 // shown after a fallback or a recovery
	intermission = 60
	patience     = 240 // before a stage counts as not having happened
)

// errStage means that the gateway worked, but didn't do what the story expects.
var errStage = errors.New("a stage of the demo didn't happen")

type story struct {
	screen
	controls controls
	speed    float64
	gateway  *app.App
	client   client
	prompts  prompter
	events   eventLog
}

func (s *story) run(ctx context.Context, once bool) error {
	if err := s.awaitBackends(ctx); err != nil {
		return err
	}
	s.introduce()
	s.invite()
	for {
		err := s.tell(ctx)
		if !once {
			err = s.intermit(ctx, err)
		}
		if errors.Is(err, errManual) {
			err = s.standBy(ctx)
		} else if once {
			return err
		}
		if err != nil {
			return err
		}
	}
}

// intermit fills the time between two tellings, given how the first one ended.
func (s *story) intermit(ctx context.Context, told error) error {
	// A visitor's own traffic can upset a stage, which is no reason to quit.
	if errors.Is(told, errStage) {
		s.say("\n%s", s.paint(red, "%v", told))
	} else if told != nil {
		return told
	}
	s.invite()
	s.say("\nTraffic goes on, and the story repeats shortly. Ctrl-C stops it.")
	return s.send(ctx, intermission, func(reply) bool { return false })
}

func (s *story) tell(ctx context.Context) error {
	defer s.setCollapsed(false)
	for _, stage := range []func(context.Context) error{s.healthy, s.collapse, s.recovery} {
		if err := stage(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *story) healthy(ctx context.Context) error {
	s.heading("1. Healthy routing", `A deep draft wins on text that is easy to predict, and loses on the rest. The
gateway has no rules: it classifies each prompt, and learns from the replies.`)
	s.replyHeader()
	var sent, home int
	err := s.send(ctx, learning, func(r reply) bool {
		// One in three is a readable pace, and meets each place in the round.
		if sent%3 == 0 {
			s.reply(r)
		}
		if sent++; sent > learning/2 && atHome(r) {
			home++
		}
		return false
	})
	if err != nil {
		return err
	}
	s.say("\nThose were a third of %d requests. What the gateway has learned:\n", sent)
	s.estimates()
	if home == 0 {
		return fmt.Errorf("%w: %s never settled on the %s pool", errStage, hero, heroPool)
	}
	return nil
}

func (s *story) collapse(ctx context.Context) error {
	s.heading("2. Collapse", `Now the drafter stops predicting code, as if users had turned to a language that
it never saw. No request fails and no health check notices. Replies just slow.`)
	s.replyHeader()
	s.setCollapsed(true)
	event, replies, err := s.await(ctx, router.EventFallback, func(r reply) bool { return r.category == hero.String() })
	if err != nil {
		return err
	}
	s.say("\n%s", s.paint(red, "3. Fallback, after %s", count(replies, "slow reply", "slow replies")))
	s.say("%s on %s: %s of drafts accepted, against a usual %s; break-even is %s.",
		hero, event.Pool, percent(event.Acceptance), percent(event.UsualAcceptance), percent(event.Threshold))
	s.say("It gives %.0f tok/s there, and %.0f on %s.\n",
		event.TokensPerSecond, event.AlternativeTokensPerSecond, event.Alternative)
	return s.follow(ctx, "stayed on", func(r reply) bool {
		return r.category == hero.String() && r.pool != heroPool && r.reason == router.ReasonFallback
	})
}

func (s *story) recovery(ctx context.Context) error {
	s.heading("4. Recovery", `The drafter predicts code again, but nobody tells the gateway. It finds out from
probes: the few real requests that it still sends to the fallen pools.`)
	s.replyHeader()
	s.setCollapsed(false)
	event, replies, err := s.await(ctx, router.EventRecovery, func(r reply) bool {
		return r.category == hero.String() && r.pool != string(profiles.Baseline)
	})
	if err != nil {
		return err
	}
	s.say("\n%s", s.paint(green, "Recovered, after %s", count(replies, "good reply", "good replies")))
	s.say("%s on %s: %s of drafts accepted, %.0f tok/s. Its traffic returns.\n",
		hero, event.Pool, percent(event.Acceptance), event.TokensPerSecond)
	return s.follow(ctx, "didn't return to", atHome)
}

func atHome(r reply) bool {
	return r.category == hero.String() && r.pool == heroPool && r.reason != router.ReasonProbe
}

func (s *story) setCollapsed(collapsed bool) {
	s.asides()
	s.controls.direct(collapsed)
}

// send makes up to n requests, one at a time, until done returns true.
func (s *story) send(ctx context.Context, n int, done func(reply) bool) error {
	for range n {
		r, err := s.client.ask(ctx, s.prompts.next())
		if s.controls.touched() {
			return errManual
		}
		if err != nil || done(r) {
			return err
		}
	}
	return nil
}

// await sends traffic until the gateway announces that kind of event for the
// hero. It also returns how many of the hero's replies its pool gave till then.
func (s *story) await(ctx context.Context, kind router.EventKind, show func(reply) bool) (router.Event, int, error) {
	var found router.Event
	var replies int
	err := s.send(ctx, patience, func(r reply) bool {
		if r.category == hero.String() && r.pool == heroPool {
			replies++
		}
		if show(r) {
			s.reply(r)
		}
		for _, event := range s.events.take() {
			if event.Kind == kind && event.Category == hero && event.Pool == heroPool {
				found = event
			} else {
				s.aside(event)
			}
		}
		return found.Kind != ""
	})
	if err == nil && found.Kind == "" {
		err = fmt.Errorf("%w: no %s of %s on the %s pool in %d requests", errStage, kind, hero, heroPool, patience)
	}
	return found, replies, err
}

// follow shows the traffic after an event, and checks that it really moved.
func (s *story) follow(ctx context.Context, failure string, moved func(reply) bool) error {
	var sent int
	var seen bool
	err := s.send(ctx, patience, func(r reply) bool {
		s.reply(r)
		s.asides()
		sent, seen = sent+1, seen || moved(r)
		return seen && sent >= afterwards
	})
	if err != nil {
		return err
	}
	s.say("")
	s.estimates()
	if !seen {
		return fmt.Errorf("%w: %s %s the %s pool", errStage, hero, failure, heroPool)
	}
	return nil
}

func (s *story) asides() {
	for _, event := range s.events.take() {
		s.aside(event)
	}
}

// aside mentions an event that the story wasn't waiting for.
func (s *story) aside(e router.Event) {
	s.say("  %s", s.paint(yellow, "* %s of %s on %s, at %s accepted", e.Kind, e.Category, e.Pool, percent(e.Acceptance)))
}

func (s *story) awaitBackends(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for !s.allUp() {
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for the simulated backends: %w", ctx.Err())
		case <-time.After(10 * time.Millisecond):
		}
	}
	return nil
}

// An eventLog carries events from the gateway's goroutines to the story's.
type eventLog struct {
	mu     sync.Mutex
	events []router.Event
}

func (l *eventLog) add(e router.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.events = append(l.events, e)
}

func (l *eventLog) take() []router.Event {
	l.mu.Lock()
	defer l.mu.Unlock()
	events := l.events
	l.events = nil
	return events
}
