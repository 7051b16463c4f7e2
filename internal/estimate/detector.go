package estimate

// A Detector finds a change in a run of replies, by a cumulative sum test. Its
// value is the evidence so far; the zero Detector has none.
//
// No reply counts for more than 1, so one reply alone never raises the alarm,
// however odd it is.
type Detector float64

// Add takes what a reply says: from 1 or more if it clearly speaks for the change,
// to below zero if it speaks against. Weight, up to 1, is how much of a reply it
// is.
func (d *Detector) Add(evidence, weight float64) {
	*d = Detector(clamp(float64(*d)+weight*clamp(evidence, -dissent, 1), 0, alarm))
}

// Alarmed reports whether the evidence shows a change.
func (d Detector) Alarmed() bool { return d >= alarm }

// Expect is for a change that was seen nearby. One clear reply then confirms it.
func (d *Detector) Expect() { *d = max(*d, alarm-dissent) }
