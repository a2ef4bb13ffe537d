"""The sentences, and their words as ids."""

import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ...models.networks.paper_english import JOINED, SPELLING_BUCKETS
from ...models.normaliser import UNKNOWN
from ..corpora import Split, hash_split
from ..loop import device
from ..paper.batching import widen

LETTERS = ["", *map(chr, range(0x21, 0x7F))]  # any other is drawn as "?"
LONGEST_WORD, FEATURES = 14, 44

Sentence = tuple[str, int]  # with 1 for a positive one


def sentences(data: Path, split: Split) -> list[Sentence]:
    """The set has no splits of its own, so they are 80/10/10 by text hash."""
    files = [data / f"rt-polarity/rt-polarity.{name}" for name in ("neg", "pos")]
    lines = [(line, label) for label, f in enumerate(files) for line in f.read_text("utf-8", "replace").split("\n")]
    texts = {" ".join(line.split()): label for line, label in lines if line.strip()}
    return [(text, label) for text, label in texts.items() if hash_split(text, test=True) == split]


@cache
def _letters(word: str) -> list[int]:
    ids = [LETTERS.index(letter if letter in LETTERS else "?") for letter in word[:LONGEST_WORD]]
    return ids + [0] * (LONGEST_WORD - len(ids))


@cache
def _spelling(word: str) -> list[int]:
    """Hashes of its letters and of its pairs of letters up to two apart, most of which survive one bug."""
    marked = f"<{word[:LONGEST_WORD]}>"
    features = [*marked[1:-1], *(a + b for gap in (1, 2) for a, b in zip(marked, marked[gap:], strict=False))]
    ids = [1 + zlib.crc32(feature.encode()) % (SPELLING_BUCKETS - 1) for feature in features]
    return ids + [0] * (FEATURES - len(ids))


class Lexicon:
    """The words that occur twice in training, commonest first."""

    def __init__(self, texts: Iterable[str]) -> None:
        counted = Counter(word for text in texts for word in text.split()).most_common()
        self.words = ["", "", *(word for word, count in counted if count > 1)]  # after PAD and UNKNOWN
        self.counts = [0, 0, *(count for _, count in counted if count > 1)]
        self.ids = {word: i for i, word in enumerate(self.words) if word}

    def _rows(self, rows: Sequence[list[str]], columns: Callable[[str], list[int]], spare: int) -> np.ndarray:
        ids = np.zeros((len(rows), max(1, *map(len, rows)), 1 + len(columns(""))), np.int64)
        for row, words in zip(ids, rows, strict=True):
            if words:
                row[: len(words)] = [[self.ids.get(word, UNKNOWN), *columns(word)] for word in words]
        return widen(ids, spare)

    def for_classifier(self, rows: Sequence[list[str]]) -> Tensor:
        return torch.from_numpy(self._rows(rows, _letters, 0)).to(device())

    def for_nmt(self, rows: Sequence[list[str]]) -> Tensor:
        ids = self._rows(rows, lambda word: [0, *_spelling(word)], 1)
        for row, words in zip(ids, rows, strict=True):
            for place in range(len(words) - 1):
                row[place, JOINED] = self.ids.get(words[place] + words[place + 1], 0)
        return torch.from_numpy(ids).to(device())
