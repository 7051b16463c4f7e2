package backends

// vllmMetering reads counters that move with every step. Those of speculation
// exist only where it is configured, so tokens without them mean that it is off.
var vllmMetering = metering{
	worker: "engine",
	names: map[string]metric{
		"vllm:generation_tokens_total":                       metricTokens,
		"vllm:spec_decode_num_drafts_total":                  metricSteps,
		"vllm:spec_decode_num_draft_tokens_total":            metricDrafted,
		"vllm:spec_decode_num_accepted_tokens_total":         metricAccepted,
		"vllm:spec_decode_num_accepted_tokens_per_pos_total": metricPosition,
		"vllm:engine_sleep_state":                            metricSleepState,
		"vllm:num_requests_running":                          metricRunning,
		"vllm:num_requests_waiting":                          metricWaiting,
	},
}
