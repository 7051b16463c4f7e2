package experiment

import "github.com/draftgate/draftgate/internal/history"

// An Analysis compares the sides of the experiments in a history. It takes records in any
// order, and keeps sums for each round rather than the records. The zero Analysis is empty.
type Analysis struct{}

// Add takes a record, which need not be from an experiment.
func (a *Analysis) Add(r *history.Record) {}

// Results returns one for each model and control, in the order of their names.
func (a *Analysis) Results() []Result { return nil }
