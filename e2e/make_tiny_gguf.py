#!/usr/bin/env python3
"""Write tiny seeded GGUF models for testing speculative decoding in llama-server.

Standard library only. Three files share one vocabulary and a ChatML template:

  target.gguf  llama architecture
  draft.gguf   the target's one working layer with a noisy output head (draft-simple)
  mtp.gguf     qwen35 hybrid architecture with a noisy MTP head (draft-mtp)

With --split, split.gguf is mtp.gguf without its head, and mtp-split.gguf is the head.

One attention layer decides the text. All other weights are zero: they cost time
but change nothing, so --layers and --ff set the speed and --noise the acceptance.
The models emit only lower-case letters and spaces, and never stop by themselves.

For a speed-up from speculation on a CPU, use --layers 64 and start the server
with -ctk f32 -ctv f32.
"""

import argparse
import math
import random
import string
import struct
from pathlib import Path

Matrix = list[list[float]]
Tensor = tuple[tuple[int, ...], bytes | None]  # shape (innermost first), F32 data or zeros
Value = str | bool | int | float | list[str] | list[int]

DIM, HEADS, HEAD_DIM, ALIGN = 128, 2, 64, 32
UNKNOWN, CONTROL, BYTE, NORMAL = 2, 3, 6, 1  # token types
SPOKEN = [space + c for space in ("", "\u2581") for c in string.ascii_lowercase]
VOCAB = (
    [("<unk>", UNKNOWN), ("<s>", CONTROL), ("<|im_start|>", CONTROL), ("<|im_end|>", CONTROL)]
    + [(f"<0x{b:02X}>", BYTE) for b in range(256)]
    + [(piece, NORMAL) for piece in ["\u2581", *SPOKEN]]
)
CHATML = (
    "{% for m in messages %}"
    "{{ '<|im_start|>' + m['role'] + '\\n' + m['content'] + '<|im_end|>\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)


def encode(value: Value) -> tuple[int, bytes]:
    """Return the GGUF type id and bytes of a metadata value."""
    if isinstance(value, str):
        return 8, struct.pack("<Q", len(value.encode())) + value.encode()
    if isinstance(value, list):  # integer arrays are INT32, integer scalars UINT32
        items = [encode(v) for v in value]
        kind = 5 if items[0][0] == 4 else items[0][0]
        return 9, struct.pack("<IQ", kind, len(items)) + b"".join(raw for _, raw in items)
    kind, fmt = {bool: (7, "<?"), int: (4, "<I"), float: (6, "<f")}[type(value)]
    return kind, struct.pack(fmt, value)


def write(
    path: Path,
    arch: str,
    hparams: dict[str, Value],
    tensors: dict[str, Tensor],
    tokenizer: dict[str, Value] | None = None,
) -> None:
    common = {
        "context_length": 32768,
        "embedding_length": DIM,
        "attention.head_count": HEADS,
        "attention.head_count_kv": HEADS,
        "attention.layer_norm_rms_epsilon": 1e-5,
        "rope.dimension_count": HEAD_DIM,
    }
    meta: dict[str, Value] = {
        "general.architecture": arch,
        "general.name": path.stem,
        **{f"{arch}.{key}": value for key, value in (common | hparams).items()},
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": [piece for piece, _ in VOCAB],
        "tokenizer.ggml.token_type": [kind for _, kind in VOCAB],
        "tokenizer.ggml.eos_token_id": 3,
        "tokenizer.ggml.add_space_prefix": False,
        "tokenizer.chat_template": CHATML,
        **{f"tokenizer.ggml.{key}": value for key, value in (tokenizer or {}).items()},
    }
    head = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(meta))
    for key, value in meta.items():
        kind, raw = encode(value)
        head += encode(key)[1] + struct.pack("<I", kind) + raw
    sizes = [math.ceil(4 * math.prod(shape) / ALIGN) * ALIGN for shape, _ in tensors.values()]
    for i, (name, (shape, _)) in enumerate(tensors.items()):
        info = struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, 0, sum(sizes[:i]))
        head += encode(name)[1] + info
    with path.open("wb") as out:
        out.write(head + bytes(-len(head) % ALIGN))
        for (_, data), size in zip(tensors.values(), sizes, strict=True):
            out.write((data or b"").ljust(size, b"\0"))


def dense(rows: Matrix) -> Tensor:
    return (len(rows[0]), len(rows)), b"".join(struct.pack(f"<{len(r)}f", *r) for r in rows)


def fill(n: int, value: float = 1.0) -> Tensor:
    return (n,), struct.pack("<f", value) * n


def zeros(*shape: int) -> Tensor:
    return shape, None


def block(index: int, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Prefix the names with the layer, and add ".weight" where a name has no suffix."""
    bare = ("ssm_a", "ssm_dt.bias")
    return {f"blk.{index}.{k}{'' if k in bare else '.weight'}": v for k, v in tensors.items()}


def generate(out: Path, seed: int, noise: float, layers: int, ff: int, split: bool) -> None:
    rng = random.Random(seed)

    def gauss(rows: int, gain: float) -> Matrix:
        return [[rng.gauss(0, gain / math.sqrt(DIM)) for _ in range(DIM)] for _ in range(rows)]

    # Channel 0 of the hidden state stays constant and pushes down all but SPOKEN tokens.
    embedding = [[1.0, *row[1:]] for row in gauss(len(VOCAB), math.sqrt(DIM))]
    q, k, v = gauss(DIM, 2), gauss(DIM, 2), gauss(DIM, 1)
    o = [[0.0] * DIM, *gauss(DIM - 1, 2)]
    logits, jitter = gauss(len(SPOKEN), 6), gauss(len(SPOKEN), 6)

    def head(level: float) -> Tensor:
        muted = [[-100.0] + [0.0] * (DIM - 1)] * (len(VOCAB) - len(SPOKEN))
        rows = [
            [a + level * b for a, b in zip(*pair, strict=True)]
            for pair in zip(logits, jitter, strict=True)
        ]
        return dense(muted + [[0.0, *row[1:]] for row in rows])

    def trunk(level: float) -> dict[str, Tensor]:
        return {
            "token_embd.weight": dense(embedding),
            "output_norm.weight": fill(DIM),
            "output.weight": head(level),
        }

    def ffn(width: int, norm: str) -> dict[str, Tensor]:
        return {
            "attn_norm": fill(DIM),
            norm: fill(DIM),
            "ffn_gate": zeros(DIM, width),
            "ffn_up": zeros(DIM, width),
            "ffn_down": zeros(width, DIM),
        }

    working = {"attn_q": dense(q), "attn_k": dense(k), "attn_v": dense(v), "attn_output": dense(o)}
    idle = {"attn_output": zeros(DIM, DIM)}

    for name, level, count, width in (("target", 0.0, layers, ff), ("draft", noise, 1, 32)):
        tensors = trunk(level)
        for i in range(count):
            tensors |= block(i, ffn(width, "ffn_norm") | working | (idle if i else {}))
        write(
            out / f"{name}.gguf",
            "llama",
            {"block_count": count, "feed_forward_length": width},
            tensors,
        )

    # qwen35: even layers are recurrent; odd layers attend, with a gate after each query head.
    gate = [[0.0] * DIM] * HEAD_DIM
    gated = working | {
        "attn_q": dense(q[:HEAD_DIM] + gate + q[HEAD_DIM:] + gate),
        "attn_output": dense([[2 * x for x in row] for row in o]),  # the gate passes one half
        "attn_q_norm": fill(HEAD_DIM, 2),
        "attn_k_norm": fill(HEAD_DIM, 2),
    }
    recurrent = {
        "attn_qkv": zeros(DIM, 3 * DIM),
        "attn_gate": zeros(DIM, DIM),
        "ssm_out": zeros(DIM, DIM),
        "ssm_conv1d": zeros(4, 3 * DIM),
        "ssm_dt.bias": zeros(HEADS),
        "ssm_a": fill(HEADS, -1),
        "ssm_alpha": zeros(DIM, HEADS),
        "ssm_beta": zeros(DIM, HEADS),
        "ssm_norm": fill(HEAD_DIM),
    }
    nextn = {  # eh_proj keeps the token embedding and drops the hidden state
        "nextn.eh_proj": dense([[float(i == j) for j in range(2 * DIM)] for i in range(DIM)]),
        "nextn.enorm": fill(DIM),
        "nextn.hnorm": fill(DIM),
        "nextn.shared_head_norm": fill(DIM),
        "nextn.shared_head_head": head(noise),
    }
    tensors, mlp = trunk(0.0), ffn(ff, "post_attention_norm")
    for i in range(layers):
        tensors |= block(i, mlp | (gated | (idle if i > 1 else {}) if i % 2 else recurrent))
    mtp_head = block(layers, mlp | gated | nextn)
    headless: dict[str, Value] = {
        "block_count": layers,
        "feed_forward_length": ff,
        "full_attention_interval": 2,
        "rope.dimension_sections": [11, 11, 10, 0],
        "ssm.conv_kernel": 4,
        "ssm.inner_size": DIM,
        "ssm.state_size": HEAD_DIM,
        "ssm.time_step_rank": HEADS,
        "ssm.group_count": HEADS,
    }
    headed = headless | {"block_count": layers + 1, "nextn_predict_layers": 1}
    write(out / "mtp.gguf", "qwen35", headed, tensors | mtp_head)
    if split:
        write(out / "split.gguf", "qwen35", headless, tensors)
        write(out / "mtp-split.gguf", "qwen35", headed, trunk(0.0) | mtp_head)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path, help="directory to write the models to")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--noise", type=float, default=0.2, help="0 gives acceptance near 1")
    parser.add_argument("--layers", type=int, default=2, help="target layers, at least 2")
    parser.add_argument("--ff", type=int, default=32, help="feed-forward width; larger is slower")
    parser.add_argument("--split", action="store_true", help="also write mtp.gguf as two files")
    args = parser.parse_args()
    if args.layers < 2:
        parser.error("--layers must be at least 2")
    args.out.mkdir(parents=True, exist_ok=True)
    generate(args.out, args.seed, args.noise, args.layers, args.ff, args.split)


if __name__ == "__main__":
    main()
