#!/usr/bin/env python3
"""Write a projector with which llama-server takes images for make_tiny_gguf.py's models.

Its weights are zero, so every image looks the same to the model.
"""

import math
import struct
import sys
from pathlib import Path

from make_tiny_gguf import ALIGN, DIM, Value, encode

WIDTH, PATCH, PATCHES_PER_SIDE = 32, 4, 4
ARRAY, FLOAT32 = 9, 6  # GGUF's type ids

META: dict[str, Value] = {
    "general.architecture": "clip",
    "clip.has_vision_encoder": True,
    "clip.projector_type": "gemma3",
    "clip.use_gelu": True,
    "clip.vision.image_size": PATCH * PATCHES_PER_SIDE,
    "clip.vision.patch_size": PATCH,
    "clip.vision.embedding_length": WIDTH,
    "clip.vision.feed_forward_length": WIDTH,
    "clip.vision.projection_dim": DIM,
    "clip.vision.block_count": 1,
    "clip.vision.attention.head_count": 1,
    "clip.vision.attention.layer_norm_epsilon": 1e-6,
}
PER_CHANNEL = ("clip.vision.image_mean", "clip.vision.image_std")
MATRICES = ("attn_q", "attn_k", "attn_v", "attn_out", "ffn_up", "ffn_down")
SHAPES: dict[str, tuple[int, ...]] = {
    "v.patch_embd.weight": (PATCH, PATCH, 3, WIDTH),
    "v.position_embd.weight": (WIDTH, PATCHES_PER_SIDE**2),
    **{f"v.blk.0.{name}.weight": (WIDTH, WIDTH) for name in MATRICES},
    "mm.input_projection.weight": (DIM, WIDTH),
    "mm.soft_emb_norm.weight": (WIDTH,),
}


def write(path: Path) -> None:
    head = b"GGUF" + struct.pack("<IQQ", 3, len(SHAPES), len(META) + len(PER_CHANNEL))
    for key, value in META.items():
        kind, raw = encode(value)
        head += encode(key)[1] + struct.pack("<I", kind) + raw
    for key in PER_CHANNEL:
        head += encode(key)[1] + struct.pack("<IIQ3f", ARRAY, FLOAT32, 3, 0.5, 0.5, 0.5)
    offset = 0
    for name, shape in SHAPES.items():
        head += encode(name)[1] + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, 0, offset)
        offset += math.ceil(4 * math.prod(shape) / ALIGN) * ALIGN
    path.write_bytes(head + bytes(-len(head) % ALIGN + offset))


if __name__ == "__main__":
    write(Path(sys.argv[1]))
