package history

// Status is how the writing goes. Its counts are of records and events, since the start.
type Status struct {
	Dir     string `json:"dir"`
	Written int64  `json:"written"`
	Dropped int64  `json:"dropped"`
	// Error is why the last of them were dropped. It is empty again once a write succeeds.
	Error string `json:"error,omitempty"`
}
