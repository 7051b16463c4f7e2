package demo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/draftgate/draftgate/internal/admin"
)

// errManual ends a stage whose backends a visitor has taken over.
var errManual = errors.New("the dashboard has the controls")

// controls steer the backends: for the story, or from the first press of a
// dashboard button until "resume", for the visitor alone.
type controls struct {
	mu        sync.Mutex
	pools     []*pool
	manual    bool
	collapsed bool
	news      []string // for the terminal
}

// Status implements admin.Demo.
func (c *controls) Status() admin.DemoStatus {
	c.mu.Lock()
	defer c.mu.Unlock()
	status := admin.DemoStatus{Manual: c.manual, Collapsed: c.collapsed, Killed: []string{}}
	for _, p := range c.pools {
		if p.stop == nil {
			status.Killed = append(status.Killed, string(p.role))
		}
	}
	return status
}

// Act implements admin.Demo.
func (c *controls) Act(action, name string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch action {
	case "collapse", "recover":
		c.collapse(action == "collapse")
		name = hero.String()
	case "kill", "restore":
		at := slices.IndexFunc(c.pools, func(p *pool) bool { return string(p.role) == name })
		if at < 0 {
			return fmt.Errorf("the demo has no pool %q; choose speed, acceptance or baseline", name)
		}
		if action == "kill" {
			c.pools[at].kill()
		} else if err := c.pools[at].start(); err != nil {
			return err
		}
	case "resume":
		return c.resume()
	default:
		return fmt.Errorf("unknown action %q; choose collapse, recover, kill, restore or resume", action)
	}
	c.manual, c.news = true, append(c.news, action+" "+name)
	return nil
}

func (c *controls) resume() error {
	if !c.manual {
		return nil
	}
	for _, p := range c.pools {
		if err := p.start(); err != nil {
			return err
		}
	}
	c.collapse(false)
	c.manual = false
	return nil
}

// direct is the story's way to cause a collapse or end it.
func (c *controls) direct(collapsed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.manual {
		c.collapse(collapsed)
	}
}

func (c *controls) collapse(collapsed bool) {
	c.collapsed = collapsed
	for _, p := range c.pools {
		if collapsed {
			p.backend.Collapse(hero)
		} else {
			p.backend.Recover(hero)
		}
	}
}

// touched reports whether the story can no longer trust its stage.
func (c *controls) touched() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.manual || len(c.news) > 0
}

func (c *controls) takeNews() (news []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	news, c.news = c.news, nil
	return news
}

func (c *controls) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.pools {
		p.kill()
	}
}

// standBy keeps traffic going while a visitor has the controls, and then until
// the gateway has had time to see that all is well again.
func (s *story) standBy(ctx context.Context) error {
	s.heading("Over to you", `The dashboard has the controls. Traffic goes on, and the story waits until you
press "Resume the story" there.`)
	for calm := 0; calm < intermission; calm++ {
		if s.controls.touched() {
			calm = 0
		}
		for _, action := range s.controls.takeNews() {
			s.say("  %s", s.paint(bold, "> %s", action))
		}
		// The visitor may have killed every backend, so a failure is no reason to quit.
		if _, err := s.client.ask(ctx, s.prompts.next()); err != nil {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(250 * time.Millisecond):
			}
		}
		s.asides()
	}
	return nil
}
