"""Download the target model and its drafter, and write a scrambled copy of the drafter."""

# These packages live only in the environment that e2e/realmodel/run makes.
# mypy: disable-error-code="import-not-found"

import argparse
import json
import shutil
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download

FILES = [
    "config.json",
    "generation_config.json",
    "model.safetensors",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
]


def scramble(weights: Path) -> None:
    """Shuffle the weights within each tensor, so the model costs the same and drafts nonsense."""
    # A safetensors file is the length of a JSON header, that header, and the tensors' bytes.
    with weights.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data = np.memmap(weights, offset=file.tell())
    header.pop("__metadata__", None)
    random = np.random.default_rng(1)
    for tensor in header.values():
        start, end = tensor["data_offsets"]
        random.shuffle(np.asarray(data[start:end]).view(np.uint16))  # bfloat16 has two bytes
    data.flush()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="gets target/, drafter/ and scrambled/")
    parser.add_argument("target", help="its name on the Hugging Face hub")
    parser.add_argument("drafter", help="its name on the Hugging Face hub")
    args = parser.parse_args()

    snapshot_download(args.drafter, allow_patterns=FILES, local_dir=args.folder / "drafter")
    shutil.copytree(args.folder / "drafter", args.folder / "scrambled")
    scramble(args.folder / "scrambled" / "model.safetensors")
    snapshot_download(args.target, allow_patterns=FILES, local_dir=args.folder / "target")


if __name__ == "__main__":
    main()
