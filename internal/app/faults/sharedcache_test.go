package faults

import "testing"

func TestSharedCacheIsLearnedFromItsFirstOverflow(t *testing.T) {
	each(t, bothModes, func(t *testing.T, mode string) {
		const slots = 4
		overflow := llamaError("Context size has been exceeded.")
		full := make(chan struct{})
		a := newMock(t, func(c *call) {
			if !c.streams() && await(c, full) {
				c.json(500, overflow)
				return
			}
			if c.send(delta("Well, ")); await(c, full) {
				c.send(event(overflow))
			}
		}, withSlots(slots), withContext(1024))
		g := start(t, "", fast(a))
		first := g.together(t.Context(), slots, mode, `"max_tokens":700`)
		eventually(t, "they run together", func() bool { return a.running.Load() == slots })

		queued := make(chan struct{})
		a.play(func(c *call) {
			if await(c, queued) {
				deep.serve(c)
			}
		})
		close(full)
		again := first // Those that had sent nothing start over by themselves.
		if mode == streamed {
			for _, p := range first {
				wantText(t, (<-p).body, "Context size has been exceeded.")
			}
			again = g.together(t.Context(), slots, mode, `"max_tokens":700`)
		}
		eventually(t, "one runs and the others wait", func() bool { return g.model().Queued == slots-1 && hits(a) == slots+1 })
		close(queued)
		for _, p := range again {
			want(t, "success", (<-p).ok(), true)
		}
		want(t, "checks", a.checks.Load(), 0)
		g.wantIdle(a)
	})
}
