// Package e2e tests the draftgate binary as its users run it: against real
// llama-servers, and through the official OpenAI SDKs. Run it with e2e/run.
package e2e
