package tune

import (
	"math"
	"strings"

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
	statusIdle       = "never_drafted"
	statusBaseline   = "target_only_baseline"
	statusBestPlain  = "recommended_baseline"
)

// A tally is what one preset did on the suite.
type tally struct {
	rate              float64 // output tokens for each second of wall time
	tokensPerStep     float64
	drafted, accepted int
	positions         []float64 // from the engine's counters
	outputs           string    // equal where every reply was
	shape             string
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
			OutputsMatch: own.outputs == base.outputs, Sweep: map[int]float64{0: *rounded(base.rate, 2)},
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
		for depth := 1; depth <= p.Depth && row.Sweep[depth] > 0; depth++ {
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
	byID := map[string]Row{}
	for _, row := range rows {
		byID[row.ID] = row
	}
	for i := range rows {
		row, p := &rows[i], rows[i].profile
		best, complete := *row, true
		for _, peer := range catalog.Profiles {
			other, measured := byID[peer.ID]
			switch {
			case peer.Artifact != p.Artifact || peer.Slots != p.Slots:
			case !measured:
				complete = complete && peer.Depth == 0
			case other.idle():
			case best.idle(), other.rate() > best.rate(), other.rate() == best.rate() && other.index < best.index:
				best = other
			}
		}
		switch {
		case p.Depth == 0 && best.ID == p.ID && complete:
			row.Status = statusBestPlain
		case p.Depth == 0:
			row.Status = statusBaseline
		case row.idle():
			row.Status = statusIdle
		case *row.Measured.Speedup <= 1:
			row.Status = statusLosing
		case !complete && (p.Status == "" || p.Status == statusLosing || p.Status == statusIdle || strings.Contains(p.Status, "unbenchmarked")):
			row.Status = statusMeasured
		case !complete:
			row.Status = p.Status
		case best.ID == p.ID && concurrent:
			row.Status = statusBatched
		case best.ID == p.ID:
			row.Status = statusSingle
		case p.Depth > 0 && p.Depth < best.profile.Depth:
			row.Status = statusFallback
		default:
			row.Status = statusSlower
		}
	}
}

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
