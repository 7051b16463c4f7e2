// Package estimate holds everything that is learned from replies: how fast each
// backend is, how well each kind of text drafts, and how long replies get. The
// router and the planner both decide on these estimates.
//
// Real servers are noisy, so whatever tells one backend from another is a [Mean]:
// a value with a variance. Its doubt grows with time and shrinks with evidence.
// One reply moves it by a bounded amount, and a run of surprising replies is a
// change, which a [Detector] finds.
//
//   - model.go is the way in: a [Model] has Pools, and those have Backends.
//   - learn.go takes a reply apart, and speed.go and acceptance.go predict.
//   - variant.go and traits.go tell requests of one category apart.
//   - machine.go has what a server's pools share, and askeddepth.go notices a server
//     that doesn't draft at the depth that a request asks for.
//   - fallback.go decides when traffic falls back, and when it returns. twins.go
//     has pools on the same servers do so together.
//   - explore.go decides when a backend that isn't the best choice is tried.
//   - tuning.go has every tuned number, with its reason.
//
// Nothing here reads a clock or is safe for concurrent use. Times are in seconds.
package estimate
