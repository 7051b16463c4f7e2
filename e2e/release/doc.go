// Package release holds the working tree to two promises made to those who use
// the last release: a program written against it keeps working, and what it
// stored still opens.
//
// The tests build the release from git history. Most of them then ask the same
// questions of both versions, and write the answers down as facts, such as
// "draftgate serve has the flag --config". Every fact about the release must also
// be a fact about the working tree, which may have more. The questions come from
// the release's own source, schema and help, so no list has to be kept by hand.
package release
