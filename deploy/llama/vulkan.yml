# AMD and Intel GPUs, through Vulkan. Goes after compose.yml.
services:
  speed:
    image: ghcr.io/ggml-org/llama.cpp:server-vulkan-${LLAMA_BUILD:-b11146}
    devices: [/dev/dri]
    environment:
      GGML_VK_VISIBLE_DEVICES: ${SPEED_GPU:-0}
  acceptance:
    image: ghcr.io/ggml-org/llama.cpp:server-vulkan-${LLAMA_BUILD:-b11146}
    devices: [/dev/dri]
    environment:
      GGML_VK_VISIBLE_DEVICES: ${ACCEPTANCE_GPU:-0}
  baseline:
    image: ghcr.io/ggml-org/llama.cpp:server-vulkan-${LLAMA_BUILD:-b11146}
    devices: [/dev/dri]
    environment:
      GGML_VK_VISIBLE_DEVICES: ${BASELINE_GPU:-0}
