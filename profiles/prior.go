package profiles

import "time"

// A Prior is what was measured of a profile before it took traffic. A zero
// field is unknown.
type Prior struct {
	StepTime      time.Duration // of one request alone
	StepSlope     time.Duration // added to it by each further request
	PrefillRate   float64       // prompt tokens per second
	TokensPerStep float64       // over all categories
	Acceptance    float64       // accepted / drafted, over all categories

	// ByCategory holds tokens per step where a category was measured apart.
	ByCategory [NumCategories]float64
}
