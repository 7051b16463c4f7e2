// Package state keeps what the gateway learns beyond one process: in a file,
// and among replicas through Redis.
package state

// A Status says how well state is being kept.
type Status struct{}

// String returns one line for a terminal.
func (s *Status) String() string { return "" }
