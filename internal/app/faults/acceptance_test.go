package faults

import (
	"strings"
	"testing"

	"github.com/draftgate/draftgate/router"
)

// collapsed is deep with nothing accepted: its steps take as long as before.
var collapsed = drafting(2, 0, 40)

// untilCode sends requests one by one until holds, and fails if that takes more
// than limit.
func (g *gateway) untilCode(limit int, what string, holds func() bool) {
	g.t.Helper()
	for sent := 0; !holds(); sent++ {
		if sent == limit {
			g.t.Fatalf("%d requests were not enough until %s", limit, what)
		}
		g.traffic(1)
	}
}

func TestAcceptanceCollapseOverTime(t *testing.T) {
	each(t, map[string]string{
		"auto":             "",
		"threshold":        "routing: {fallback: {below: 0.55}}",
		"threshold prefer": "routing: {fallback: {below: 0.55}, rules: [{when: {category: code}, prefer: speed}]}",
	}, func(t *testing.T, settings string) {
		a, b := newMock(t, deep.serve), newMock(t, shallow.serve)
		g := start(t, settings, fast(a), steady(b))
		g.untilCode(40, "the speed pool has 30 replies", func() bool { return hits(a) == 30 })
		wantFigure(t, "healthy acceptance", g.code("fast").Acceptance, 0.75)

		a.play(collapsed.serve)
		g.untilCode(10, "it falls back", func() bool { return g.code("fast").State == router.CategoryFallback })
		wantBetween(t, "recent acceptance", *g.code("fast").Acceptance, 0, 0.1)
		want(t, "reason", g.must(g.fresh(), category("code")).reason, "fallback")
		wantBetween(t, "probes in 60 requests", g.traffic(60)["fast"], 1, 5)
		want(t, "state under bad probes", g.code("fast").State, router.CategoryFallback)
		g.wantIdle(a)

		a.play(deep.serve)
		g.untilCode(40, "it recovers", func() bool { return g.code("fast").State == router.CategoryOK })
		wantBetween(t, "requests back on the speed pool", g.traffic(20)["fast"], 18, 20)
	})
}

func TestAcceptanceCollapseMovesOnlyItsCategory(t *testing.T) {
	t.Parallel()
	a, b := newMock(t, deep.serve), newMock(t, shallow.serve)
	g := start(t, "", fast(a), steady(b))
	g.traffic(30)
	g.traffic(10, category("math"))
	a.play(collapsed.serve)
	g.untilCode(10, "it falls back", func() bool { return g.code("fast").State == router.CategoryFallback })
	a.play(deep.serve)
	wantBetween(t, "math on the speed pool", g.traffic(20, category("math"))["fast"], 18, 20)
}

func TestAcceptanceCollapseMovesOnlyItsBackend(t *testing.T) {
	t.Parallel()
	bad, good, b := newMock(t, deep.serve), newMock(t, deep.serve), newMock(t, shallow.serve)
	g := start(t, "", fast(bad, good), steady(b))
	g.traffic(30)
	bad.play(collapsed.serve)
	before := hits(bad)
	g.traffic(20)
	wantBetween(t, "replies from the collapsed backend", hits(bad)-before, 1, 10)
	before = hits(good)
	g.traffic(40)
	wantBetween(t, "replies from its peer", hits(good)-before, 35, 40)
	want(t, "the category's state", g.code("fast").State, router.CategoryOK)
}

func TestAcceptanceCollapseUnderLoad(t *testing.T) {
	t.Parallel()
	a := newMock(t, deep.serve, withSlots(4))
	g := start(t, "", fast(a), steady(newMock(t, shallow.serve)))
	g.traffic(30)

	release := make(chan struct{})
	a.play(func(c *call) {
		if await(c, release) {
			reply{tokens: 7, drafted: 12, speed: 40}.serve(c)
		}
	})
	var pending []<-chan result
	for range 3 {
		pending = append(pending, g.background(t.Context(), g.fresh(), pin("fast"), category("code")))
	}
	eventually(t, "three run at once", func() bool { return a.running.Load() == 3 })
	close(release)
	for _, p := range pending {
		want(t, "status", (<-p).status, 200)
	}
	b := g.backend(a)
	want(t, "empty replies", b.Empty, 3)
	if b.SlotLimit == nil || *b.SlotLimit != 2 {
		t.Errorf("the backend isn't held to the 2 slots at which it works: %+v", b)
	}
	// The load did it, so lone requests stay where they were.
	a.play(deep.serve)
	want(t, "state", g.code("fast").State, router.CategoryOK)
	wantBetween(t, "lone requests on the speed pool", g.traffic(20)["fast"], 18, 20)
}

func TestAcceptanceCollapseNeedsASample(t *testing.T) {
	each(t, map[string]string{"auto": "", "threshold": "routing: {fallback: {below: 0.55}}"}, func(t *testing.T, settings string) {
		a := newMock(t, deep.serve)
		g := start(t, settings, fast(a), steady(newMock(t, shallow.serve)))
		g.traffic(30)
		a.play(reply{text: "Yes.", tokens: 4, drafted: 2, speed: 40}.serve)
		g.traffic(5, pin("fast"))
		a.play(deep.serve)
		want(t, "state", g.code("fast").State, router.CategoryOK)
		wantBetween(t, "requests on the speed pool", g.traffic(20)["fast"], 18, 20)
	})
}

func TestSpeculationSlower(t *testing.T) {
	each(t, map[string]reply{
		"80% accepted at 30 tok/s":    drafting(2, 160, 30),
		"100% accepted at half speed": drafting(2, 200, 25),
	}, func(t *testing.T, slow reply) {
		g := start(t, "", fast(newMock(t, slow.serve)), base(newMock(t, plain.serve)))
		g.traffic(25)
		wantBetween(t, "requests on the plain backend", g.traffic(40)["base"], 37, 40)
		wantFigure(t, "speculative speed", g.code("fast").TokensPerSecond, slow.speed)
		wantFigure(t, "plain speed", g.code("base").TokensPerSecond, 50)
		want(t, "state of a pool that is merely slower", g.code("fast").State, router.CategoryOK)
	})
}

func TestLoopInflatesAcceptance(t *testing.T) {
	each(t, bothModes, func(t *testing.T, mode string) {
		a := newMock(t, deep.serve)
		g := start(t, "", fast(a))
		g.traffic(3)
		loop := reply{text: strings.Repeat("ha ho ", 225), finish: "length", tokens: 450, drafted: 300, accepted: 299, speed: 120}
		a.play(loop.serve)
		for range 10 {
			wantText(t, g.must(g.fresh(mode), category("code")).body, loop.text)
		}
		want(t, "samples", g.code("fast").Samples, 3)
		wantFigure(t, "acceptance", g.code("fast").Acceptance, 0.75)
		want(t, "looping replies", g.backend(a).Looping, 10)
	})
}

func TestWrongCounters(t *testing.T) {
	each(t, map[string]reply{
		"more accepted than drafted":   {tokens: 300, drafted: 100, accepted: 150, speed: 500},
		"more accepted than generated": {tokens: 20, drafted: 200, accepted: 150, speed: 500},
		"stop string inside a draft":   {tokens: 2, drafted: 3, accepted: 3, speed: 500},
		"one token in no time":         {tokens: 1, speed: 1e6},
		"zero of zero":                 {tokens: 101, zeroCounts: true, speed: 40},
		"negative":                     {tokens: 101, drafted: -200, accepted: -150, speed: 40},
		"all zero":                     {zeroCounts: true, speed: 1},
	}, func(t *testing.T, wrong reply) {
		a := newMock(t, deep.serve)
		g := start(t, "", fast(a))
		g.traffic(5)
		wrong.text = answer
		a.play(wrong.serve)
		g.traffic(2)
		wantFigure(t, "acceptance", g.code("fast").Acceptance, 0.75)
		wantFigure(t, "speed", g.code("fast").TokensPerSecond, 100)
	})
}

func TestMissingCounters(t *testing.T) {
	each(t, bothModes, func(t *testing.T, mode string) {
		silent := newMock(t, reply{text: answer, tokens: 100}.serve, generic)
		g := start(t, "routing: {fallback: {below: 0.55}}", fast(silent), steady(newMock(t, shallow.serve)))
		for range 12 {
			g.must(g.fresh(mode), pin("fast"), category("code"))
			g.must(g.fresh(mode), pin("steady"), category("code"))
		}
		wantFigure(t, "llama-server's acceptance", g.code("steady").Acceptance, 0.85)
		want(t, "acceptance without counters", g.code("fast").Acceptance, nil)
		want(t, "fallen back without counters", g.code("fast").State == router.CategoryFallback, false)
	})
}

func TestSilentMisconfiguration(t *testing.T) {
	type race struct {
		speed  float64
		winner string
	}
	each(t, map[string]race{"slower": {50, "steady"}, "faster all the same": {90, "fast"}}, func(t *testing.T, c race) {
		a := newMock(t, drafting(0, 0, c.speed).serve)
		b := newMock(t, reply{text: answer, tokens: 101, drafted: 54, accepted: 46, speed: 70}.serve)
		g := start(t, "", pool("name: fast, role: speed, draft_depth: 3", []*mock{a}), steady(b))
		g.traffic(45)
		wantBetween(t, "requests on "+c.winner, g.traffic(40)[c.winner], 37, 40)
		want(t, "not_drafting", g.backend(a).NotDrafting, true)
		want(t, "warnings", strings.Count(g.log.String(), "speculation is off"), 1)
		wantFigure(t, "speed", g.code("fast").TokensPerSecond, c.speed)
	})
}
