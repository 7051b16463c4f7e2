# NVIDIA GPUs, through the NVIDIA Container Toolkit. Goes after compose.yml.
services:
  speed:
    image: ghcr.io/ggml-org/llama.cpp:server-cuda-${LLAMA_BUILD:-b11146}
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, device_ids: ["${SPEED_GPU:-0}"], capabilities: [gpu]}
  acceptance:
    image: ghcr.io/ggml-org/llama.cpp:server-cuda-${LLAMA_BUILD:-b11146}
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, device_ids: ["${ACCEPTANCE_GPU:-0}"], capabilities: [gpu]}
  baseline:
    image: ghcr.io/ggml-org/llama.cpp:server-cuda-${LLAMA_BUILD:-b11146}
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, device_ids: ["${BASELINE_GPU:-0}"], capabilities: [gpu]}
