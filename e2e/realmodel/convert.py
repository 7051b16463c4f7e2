"""Convert a Llama-architecture chat model with SmolLM's tokenizer to GGUF.

llama.cpp's own converter needs torch, a download many times the size of the model.
"""

# These packages live only in the environment that e2e/realmodel/run makes.
# mypy: disable-error-code="import-not-found"

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import safetensors
from huggingface_hub import snapshot_download

FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]


def read_json(path: Path) -> Any:  # noqa: ANN401
    return json.loads(path.read_text(encoding="utf-8"))


def add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_vocab_size(config["vocab_size"])


def add_tokenizer(writer: gguf.GGUFWriter, source: Path) -> None:
    tokenizer = read_json(source / "tokenizer.json")
    settings = read_json(source / "tokenizer_config.json")
    ids: dict[str, int] = tokenizer["model"]["vocab"]
    special = {added["content"] for added in tokenizer["added_tokens"] if added["special"]}
    tokens = sorted(ids, key=ids.__getitem__)

    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens]
    )
    merges = tokenizer["model"]["merges"]
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    writer.add_bos_token_id(ids[settings["bos_token"]])
    writer.add_eos_token_id(ids[settings["eos_token"]])
    writer.add_add_bos_token(False)  # the chat template writes it
    writer.add_chat_template(settings["chat_template"])


def add_weights(writer: gguf.GGUFWriter, source: Path, config: dict[str, Any]) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    tensors = dict(safetensors.deserialize((source / "model.safetensors").read_bytes()))
    for name, tensor in sorted(tensors.items()):
        if tensor["dtype"] != "BF16":
            sys.exit(f"error: {name} is {tensor['dtype']}, and only BF16 weights are supported")
        # numpy has no bfloat16, which is the top half of a float32.
        bits = np.frombuffer(tensor["data"], dtype="<u2").astype("<u4") << 16
        weights = bits.view("<f4").reshape(tensor["shape"])
        if count := heads.get(name.split(".")[-2]):
            # Rotary embedding pairs a head's two halves there, and neighbouring rows here.
            halves = weights.reshape(count, 2, -1, weights.shape[1])
            weights = halves.swapaxes(1, 2).reshape(weights.shape)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), weights)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="example: convert.py HuggingFaceTB/SmolLM2-135M-Instruct model.gguf",
    )
    parser.add_argument("model", help="its name on the Hugging Face hub")
    parser.add_argument("output", type=Path, help="the GGUF file; the download goes beside it")
    args = parser.parse_args()

    source = args.output.parent / "source"
    snapshot_download(args.model, allow_patterns=FILES, local_dir=source)
    config = read_json(source / "config.json")
    if config["model_type"] != "llama":
        sys.exit(f"error: {args.model} is a {config['model_type']} model, not a llama one")

    writer = gguf.GGUFWriter(args.output, "llama")
    writer.add_name(args.model)
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    add_shape(writer, config)
    add_tokenizer(writer, source)
    add_weights(writer, source, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
