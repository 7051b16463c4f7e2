// Package profiles describes the ways to run a model with speculative decoding:
// the catalogue that lists them, their roles, the categories of text that they
// are measured on, and the arithmetic that relates acceptance, depth and speed.
package profiles

// Bounds that no real server reaches, so that a slip of the hand is caught.
const (
	MaxDepth   = 1024
	MaxSlots   = 65536
	MaxContext = 1 << 30
)

// A Profile is one way to run a model. It must not be changed once loaded.
type Profile struct {
	ID       string
	Status   string
	Artifact string     // the model file, as written
	Env      []Variable // command_env, in the file's order
	Measured Measured

	Role    Role // empty if unknown
	Depth   int  // or UnknownDepth
	Slots   int  // zero if unknown
	Context int  // tokens for each slot; zero if unknown
	Prior   Prior

	// Fingerprint changes with how the profile runs, and not with its name or
	// its measurements.
	Fingerprint string
	// Drafter is equal for profiles that draft the same tokens, to any depth. It
	// is empty for a profile that doesn't draft.
	Drafter string
	// Irregular is set where drafts stop early, so that one depth doesn't
	// predict another.
	Irregular bool
}

// A Variable is one entry of command_env.
type Variable struct{ Name, Value string }

// Measured holds a profile's benchmark results. Nil means unknown.
type Measured struct {
	TokensPerSecond       *float64  `json:"aggregate_output_tok_s"`
	TargetTokensPerSecond *float64  `json:"target_only_tok_s"`
	Speedup               *float64  `json:"speedup_vs_target_only"`
	Acceptance            *float64  `json:"draft_acceptance"`
	TokensPerStep         *float64  `json:"mean_accepted_length"`
	AcceptanceByPosition  []float64 `json:"acceptance_by_position"`
	Shape                 *string   `json:"benchmark_shape"`
}
