#!/usr/bin/env python3
"""Write two tiny seeded BERT models into a folder: embed.gguf and rerank.gguf.

Their outputs mean nothing, but differ from one input to another.
"""

import random
import sys
from pathlib import Path

from make_tiny_gguf import DIM, VOCAB, Tensor, Value, dense, fill, write, zeros

CONTEXT = 1024  # more than llama-server's default batch, which an input must fit
POOL_MEAN = 1
HPARAMS: dict[str, Value] = {
    "block_count": 1,
    "context_length": CONTEXT,
    "feed_forward_length": DIM,
    "attention.causal": False,
    "attention.layer_norm_epsilon": 1e-12,
}
TOKENIZER: dict[str, Value] = {"token_type_count": 1}


def generate(out: Path) -> None:
    rng = random.Random(1)

    def matrix(rows: int) -> Tensor:
        return dense([[rng.gauss(0, DIM**-0.5) for _ in range(DIM)] for _ in range(rows)])

    def linear(name: str, rows: int = DIM) -> dict[str, Tensor]:
        return {f"{name}.weight": matrix(rows), f"{name}.bias": zeros(rows)}

    def norm(name: str) -> dict[str, Tensor]:
        return {f"{name}.weight": fill(DIM), f"{name}.bias": zeros(DIM)}

    tensors = {
        "token_embd.weight": matrix(len(VOCAB)),
        "position_embd.weight": zeros(DIM, CONTEXT),
        **norm("token_embd_norm"),
        **norm("blk.0.attn_output_norm"),
        **norm("blk.0.layer_output_norm"),
    }
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_up", "ffn_down"):
        tensors |= linear(f"blk.0.{name}")

    out.mkdir(parents=True, exist_ok=True)
    write(out / "embed.gguf", "bert", HPARAMS | {"pooling_type": POOL_MEAN}, tensors, TOKENIZER)
    classifier = linear("cls") | linear("cls.output", 1)
    write(out / "rerank.gguf", "bert", HPARAMS, tensors | classifier, TOKENIZER)


if __name__ == "__main__":
    generate(Path(sys.argv[1]))
