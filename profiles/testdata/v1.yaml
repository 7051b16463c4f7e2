# Format 1. Every later draftgate must read this file as it stands.
version: 1
owner: someone
profiles:
  - id: deep # kept
    status: recommended_single_user_tps
    artifact: models/it's a $model.gguf
    notes: {kept: true}
    command_env: &env
      CTX_SIZE: "8192"
      PARALLEL: 2
      SPEC_TYPE: draft-mtp
      SPEC_DRAFT_N_MAX: "3"
      SPEC_DRAFT_BACKEND_SAMPLING: "1"
      LLAMA_MTP_DRAFT_TOP_K: "1"
      CUDA_VISIBLE_DEVICES: 0,1
      MMAP: "off"
    measured:
      aggregate_output_tok_s: 250
      draft_acceptance: 0.5
      mean_accepted_length: 2.5
      benchmark_shape: c1_12x128_streaming_chat
  - id: plain
    artifact: models/plain.gguf
    command_env:
      <<: *env
      SPEC_DRAFT_N_MAX: "0"
    measured:
      aggregate_output_tok_s:
      acceptance_by_position: []
