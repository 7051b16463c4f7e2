"""Writes the word vectors that the classifier's trainer starts from.

    pip install numpy "tokenizers>=1" safetensors huggingface_hub
    python internal/classify/train/teacher.py vectors.txt

A multilingual sentence encoder, the teacher, embeds each word alone, so words of
like meaning get like vectors in every language. Each line of the output is a word
and then its vector, commonest first.
"""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

TEACHER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# The teacher splits most technical words, so this model's word list adds them.
ENGLISH_WORDS = "google-bert/bert-base-uncased"
LAYERS = HEADS = 12
DIMENSIONS = 128
BATCH = 256

# Which of the teacher's tokens are words of our languages, and how many to take.
SCRIPTS = [
    (r"▁([A-ZÄÖÜÉ]?[a-zäöüßáéíóúñàâçèêëîïôùû]{2,})", 70_000),
    (r"▁([\u0410-\u044f]{3,})", 8_000),  # Cyrillic
    (r"([\u3040-\u30ff\u4e00-\u9fff]{1,6})", 20_000),  # kana and Han
]

Array = Any  # a NumPy array; the type checker runs without NumPy


def tokens_of(model: str) -> list[str]:
    """Lists a model's tokens, commonest first."""
    file = Path(hf_hub_download(model, "tokenizer.json"))
    vocabulary = json.loads(file.read_bytes())["model"]["vocab"]
    return [entry if isinstance(entry, str) else entry[0] for entry in vocabulary]


def choose_words() -> list[str]:
    tokens = tokens_of(TEACHER)
    lists = [[word for word in tokens_of(ENGLISH_WORDS) if re.fullmatch("[a-z]{2,}", word)]]
    for pattern, limit in SCRIPTS:
        matches = filter(None, map(re.compile(pattern).fullmatch, tokens))
        lists.append([match[1] for match in matches][:limit])
    # A word's rank is how far down its own list it stands.
    ranked = sorted((i / len(words), word) for words in lists for i, word in enumerate(words))
    spellings: dict[str, str] = {}
    for _, word in ranked:
        spellings.setdefault(word.lower(), word)
    return list(spellings.values())


def encode(weights: dict[str, Array], ids: Array) -> Array:
    """Runs the BERT encoder on texts of equal length, and averages over each text."""
    texts, length = ids.shape

    def dense(x: Array, name: str) -> Array:
        return x @ weights[name + ".weight"].T + weights[name + ".bias"]

    def norm(x: Array, name: str) -> Array:
        x = x - x.mean(-1, keepdims=True)
        x /= np.sqrt((x * x).mean(-1, keepdims=True) + 1e-12)
        return x * weights[name + ".LayerNorm.weight"] + weights[name + ".LayerNorm.bias"]

    x = (
        weights["embeddings.word_embeddings.weight"][ids]
        + weights["embeddings.position_embeddings.weight"][:length]
        + weights["embeddings.token_type_embeddings.weight"][0]
    )
    x = norm(x.reshape(texts * length, -1), "embeddings")
    for i in range(LAYERS):
        layer = f"encoder.layer.{i}."
        query, key, value = (
            dense(x, layer + "attention.self." + name)
            .reshape(texts, length, HEADS, -1)
            .swapaxes(1, 2)
            for name in ("query", "key", "value")
        )
        scores = query @ key.swapaxes(2, 3) / query.shape[-1] ** 0.5
        scores = np.exp(scores - scores.max(-1, keepdims=True))
        mixed = (scores / scores.sum(-1, keepdims=True) @ value).swapaxes(1, 2).reshape(x.shape)
        x = norm(x + dense(mixed, layer + "attention.output.dense"), layer + "attention.output")
        hidden = dense(x, layer + "intermediate.dense")
        hidden *= 0.5 + 0.5 * np.tanh(hidden * (0.7978846 + 0.0356774 * hidden * hidden))  # GELU
        x = norm(x + dense(hidden, layer + "output.dense"), layer + "output")
    return x.reshape(texts, length, -1).mean(1)


def embed(words: list[str]) -> Array:
    tokenizer = Tokenizer.from_file(hf_hub_download(TEACHER, "tokenizer.json")).compile()
    weights = load_file(hf_hub_download(TEACHER, "model.safetensors"))
    ids = [tokenizer.encode(word).ids for word in words]
    by_length = defaultdict(list)
    for i, word_ids in enumerate(ids):
        by_length[len(word_ids)].append(i)
    vectors = np.zeros((len(words), len(weights["embeddings.LayerNorm.bias"])), np.float32)
    for group in by_length.values():
        for start in range(0, len(group), BATCH):
            batch = group[start : start + BATCH]
            vectors[batch] = encode(weights, np.array([ids[i] for i in batch]))
    return vectors


def reduce(vectors: Array) -> Array:
    """Keeps the principal components, evens out their spread, and scales to length 1."""
    vectors = vectors - vectors.mean(0)
    variances, axes = np.linalg.eigh(vectors.T @ vectors)
    vectors = vectors @ axes[:, -DIMENSIONS:] / variances[-DIMENSIONS:] ** 0.25
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def write(path: Path, words: list[str], vectors: Array) -> None:
    with path.open("w", encoding="utf-8") as file:
        for word, vector in zip(words, vectors, strict=True):
            print(word, *(f"{x:.3f}" for x in vector.tolist()), file=file)


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    chosen = choose_words()
    write(Path(sys.argv[1]), chosen, reduce(embed(chosen)))
