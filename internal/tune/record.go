package tune

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/draftgate/draftgate/internal/bench"
	"github.com/draftgate/draftgate/internal/tune/search"
	"github.com/draftgate/draftgate/profiles"
)

// The statuses that tune gives. A catalogue reads a role from their words.
const (
	statusUnmeasured = "available_unbenchmarked"
	statusMeasured   = "measured"
	statusSingle     = "recommended_single_user_tps"
	statusBatched    = "recommended_concurrent_tps"
	statusFallback   = "high_acceptance_fallback"
	statusSlower     = "slower_than_recommended"
	statusLosing     = "slower_than_target_only"
	statusUnclear    = "no_clear_gain"
	statusDropped    = "dropped_early"
	statusIdle       = "never_drafted"
	statusBaseline   = "target_only_baseline"
	statusBestPlain  = "recommended_baseline"
)

// A tally is what one preset did on the suite.
type tally struct {
	rate              float64 // output tokens for each second of wall time
	tokensPerStep     float64
	drafted, accepted int
	positions         []float64         // from the engine's counters
	outputs           map[string]string // the hash of each reply, by its prompt's name
	shape             string
}

func newTally(runs []bench.Run, concurrency, maxTokens int, positions []float64) tally {
	sum := bench.Summarize(runs)
	t := tally{
		rate: sum.TokensPerSecond, tokensPerStep: max(sum.TokensPerStep, 1), drafted: sum.Drafted, accepted: sum.Accepted,
		positions: positions, outputs: map[string]string{},
		shape: fmt.Sprintf("c%d_%dx%d_streaming_chat", concurrency, len(runs), maxTokens),
	}
	if concurrency > 1 {
		t.rate = sum.Throughput
	}
	for _, run := range runs {
		t.outputs[run.Name] += run.OutputSHA256
	}
	return t
}

// hadPromptsOf reports whether two presets answered the same prompts, as their tokens per step
// can't be subtracted otherwise.
func (t tally) hadPromptsOf(other tally) bool {
	return maps.EqualFunc(t.outputs, other.outputs, func(_, _ string) bool { return true })
}

// repliedLike reports whether two presets gave the same replies to the prompts that both had.
func (t tally) repliedLike(other tally) bool {
	for name, own := range t.outputs {
		if theirs := other.outputs[name]; !strings.HasPrefix(own, theirs) && !strings.HasPrefix(theirs, own) {
			return false
		}
	}
	return true
}

// A Row is what was found of one profile. Nil is unknown.
type Row struct {
	ID             string            `json:"id"`
	Status         string            `json:"status"`
	Depth          *int              `json:"draft_depth"`
	Measured       profiles.Measured `json:"measured"`
	PositionSource string            `json:"acceptance_by_position_source"`
	OutputsMatch   bool              `json:"outputs_match_target_only"`

	// Sweep holds the speed of the profile's drafter at each depth that was measured.
	Sweep map[int]float64 `json:"tok_s_by_depth"`

	// Gain is over the baseline, for whole requests. A search has Confirmed it if it comes
	// from fresh prompts, and also gives it for each kind of work.
	Gain       *search.Gain           `json:"gain,omitempty"`
	Confirmed  bool                   `json:"confirmed,omitempty"`
	GainByKind map[string]search.Gain `json:"gain_by_kind,omitempty"`

	profile profiles.Profile
	index   int // in the catalogue
}

// rows returns the profiles that were measured together with their baseline.
func (s *schedule) rows(catalog *profiles.Catalog, tallies map[string]tally) (rows []Row) {
	for i, p := range catalog.Profiles {
		own, measured := tallies[s.preset[p.ID]]
		base, compared := tallies[s.baseline[p.ID]]
		if !measured || !compared {
			continue
		}
		row := Row{
			ID: p.ID, profile: p, index: i, PositionSource: fromNowhere,
			OutputsMatch: own.repliedLike(base), Sweep: map[int]float64{0: *rounded(base.rate, 2)},
			Measured: profiles.Measured{
				TokensPerSecond:       rounded(own.rate, 2),
				TargetTokensPerSecond: rounded(base.rate, 2),
				Speedup:               rounded(own.rate/base.rate, 4),
				TokensPerStep:         rounded(own.tokensPerStep, 3),
				AcceptanceByPosition:  []float64{},
				Shape:                 &own.shape,
			},
		}
		if p.Depth != profiles.UnknownDepth {
			row.Depth = &p.Depth
		}
		if own.drafted > 0 {
			row.Measured.Acceptance = rounded(float64(own.accepted)/float64(own.drafted), 4)
		}
		var yields []float64 // at depths 1, 2 and so on, as far as none is missing
		for depth, name := range s.ladder[p.ID] {
			if rung, ok := tallies[name]; ok && depth > 0 {
				row.Sweep[depth] = *rounded(rung.rate, 2)
			}
		}
		for depth := 1; depth <= p.Depth && own.hadPromptsOf(tallies[s.ladder[p.ID][depth]]); depth++ {
			yields = append(yields, tallies[s.ladder[p.ID][depth]].tokensPerStep)
		}
		var shares []float64
		switch {
		case own.drafted == 0:
		case len(own.positions) > 0:
			shares, row.PositionSource = own.positions, fromCounters
			if p.Depth > 0 && !p.Irregular {
				shares = shares[:min(len(shares), p.Depth)]
			}
		case len(yields) == p.Depth && own.tokensPerStep <= float64(p.Depth+1):
			shares, row.PositionSource = sweptPositions(yields), fromSweep
		}
		for _, share := range shares {
			row.Measured.AcceptanceByPosition = append(row.Measured.AcceptanceByPosition, *rounded(share, 3))
		}
		rows = append(rows, row)
	}
	return rows
}

// rank gives each row its status among the profiles of the same model and slots.
// Where some of those weren't measured, a recommendation would be a guess.
func rank(rows []Row, catalog *profiles.Catalog, concurrent bool) {
	for i := range rows {
		var best *Row
		complete := true
		for _, peer := range catalog.Profiles {
			at := slices.IndexFunc(rows, func(r Row) bool { return r.ID == peer.ID })
			switch p := rows[i].profile; {
			case peer.Artifact != p.Artifact || peer.Slots != p.Slots:
			case at < 0:
				complete = complete && peer.Depth == 0
			case peer.Depth != 0 && !rows[at].pays():
			case best == nil || rows[at].rate() > best.rate():
				best = &rows[at]
			}
		}
		if !complete {
			best = nil
		}
		rows[i].Status = rows[i].status(best, concurrent)
	}
}

// status returns a row's status beside the recommended one, which is nil if it isn't known.
func (r Row) status(best *Row, concurrent bool) string {
	p := r.profile
	switch {
	case p.Depth == 0 && best != nil && best.ID == r.ID:
		return statusBestPlain
	case p.Depth == 0:
		return statusBaseline
	case r.idle():
		return statusIdle
	case r.Gain != nil && r.Gain.Slower():
		return statusLosing
	case !r.pays():
		return statusUnclear
	case best == nil && (slices.Contains([]string{"", statusLosing, statusIdle, statusUnclear, statusDropped}, p.Status) || strings.Contains(p.Status, "unbenchmarked")):
		return statusMeasured
	case best == nil:
		return p.Status
	case best.ID == r.ID && concurrent:
		return statusBatched
	case best.ID == r.ID:
		return statusSingle
	case p.Depth > 0 && p.Depth < best.profile.Depth:
		return statusFallback
	}
	return statusSlower
}

// pays reports a draft whose gain over the baseline is not noise.
func (r Row) pays() bool { return !r.idle() && r.Gain != nil && r.Gain.Faster() }

func (r Row) rate() float64 { return *r.Measured.TokensPerSecond }

// idle reports an n-gram drafter that found no match, and so leads only by noise.
func (r Row) idle() bool { return r.profile.Depth != 0 && r.Measured.Acceptance == nil }

// changes returns what a row writes into its profile, after which comes the
// evidence that all rows share.
func (r Row) changes(evidence []change) []change {
	m := r.Measured
	var acceptance any
	if m.Acceptance != nil {
		acceptance = *m.Acceptance
	}
	changes := append([]change{
		{key: "status", value: r.Status},
		{section: "measured", key: "aggregate_output_tok_s", value: *m.TokensPerSecond},
		{section: "measured", key: "target_only_tok_s", value: *m.TargetTokensPerSecond},
		{section: "measured", key: "speedup_vs_target_only", value: *m.Speedup},
		{section: "measured", key: "draft_acceptance", value: acceptance},
		{section: "measured", key: "mean_accepted_length", value: *m.TokensPerStep},
		{section: "measured", key: "acceptance_by_position", value: m.AcceptanceByPosition},
		{section: "measured", key: "benchmark_shape", value: *m.Shape},
		{section: "evidence", key: "acceptance_by_position_source", value: r.PositionSource},
		{section: "evidence", key: "outputs_match_target_only", value: r.OutputsMatch},
	}, evidence...)
	if g := r.Gain; g != nil {
		changes = append(changes,
			change{section: "evidence", key: "request_speedup", value: g.Ratio},
			change{section: "evidence", key: "request_speedup_interval", value: []float64{g.Low, g.High}})
	}
	for i := range changes {
		changes[i].profile = r.index
	}
	return changes
}

func rounded(x float64, places int) *float64 {
	scale := math.Pow10(places)
	x = math.Round(x*scale) / scale
	return &x
}
