// Package realmodel measures draftgate beside nginx on a real language model.
// It is written as a test so that the harness ends every server that it starts,
// but it reports figures and holds them to no target. Run e2e/realmodel/run.
//
// prompts.jsonl is model-written and model-labelled. Each ten lines hold one
// prompt of every category.
package realmodel
