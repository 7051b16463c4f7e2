package backends

import (
	"context"

	"github.com/draftgate/draftgate/internal/openai"
)

// vllmMetering reads counters that move with every step. Those of speculation
// exist only where it is configured, so tokens without them mean that it is off.
var vllmMetering = metering{
	worker: "engine",
	names: map[string]metric{
		"vllm:generation_tokens_total":               metricTokens,
		"vllm:spec_decode_num_drafts_total":          metricSteps,
		"vllm:spec_decode_num_draft_tokens_total":    metricDrafted,
		"vllm:spec_decode_num_accepted_tokens_total": metricAccepted,
		"vllm:num_requests_running":                  metricRunning,
		"vllm:num_requests_waiting":                  metricWaiting,
	},
}

// describeVLLM leaves the slots unknown, as vLLM shows --max-num-seqs only in its
// development mode.
func describeVLLM(ctx context.Context, get getter, list modelList, f *facts) error {
	// A stream has its figures only in the chunk with the usage.
	f.extras, f.countsZero, f.metering = openai.StreamUsage, true, &vllmMetering
	return describeOpenAI(ctx, get, list, f)
}
