"""The explicit defence: a Siamese character encoder, and a speller that moves unknown words into a vocabulary."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from random import Random

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .. import metrics
from ..attack.candidates import cased_like
from ..corpora import hash_split, read_lines
from ..loop import fit
from ..memo import memoised

LEAST_COSINE, SAME = 0.7, 1 - 1e-5  # Algorithm 1 replaces between 0.7 and 1
WORD = re.compile(r"[^\W\d_]+")
LONGEST_WORD = 40
BATCH_PAIRS, BATCH_WORDS, BATCH_QUERIES = 128, 2048, 128

Pairs = list[tuple[str, str]]


def birkbeck(data: Path, split: str) -> Pairs:
    """(misspelt, right), split by the right word."""
    pairs, right = [], ""
    for line in read_lines(data / "birkbeck/missp.dat"):
        if line.startswith("$"):
            right = _letters(line[1:])
        elif right and (wrong := _letters(line)) and hash_split(right) == split:
            pairs.append((wrong, right))
    return pairs


def _letters(word: str) -> str:
    """Birkbeck has only a to z, so accents and umlauts are dropped."""
    return re.sub("[^a-z]", "", unicodedata.normalize("NFKD", word.casefold()))[:LONGEST_WORD]


class CharacterEncoder(nn.Module):
    """Convolutions over a word's letters, then Sentence-BERT's mean pooling."""

    def __init__(self, width: int = 96) -> None:
        super().__init__()
        self.letters = nn.Embedding(128, 24, padding_idx=0)
        self.first, self.second = nn.Conv1d(24, 128, 3, padding=1), nn.Conv1d(128, width, 3, padding=1)

    def forward(self, words: Sequence[str]) -> Tensor:
        """Unit vectors, [words, width]."""
        marked = np.array([f"^{_letters(word)}$" for word in words], "S")
        ids = torch.from_numpy(marked.view(np.uint8).reshape(len(words), -1)).long()
        real = (ids > 0)[:, None]
        states = self.first(self.letters(ids).transpose(1, 2)).relu() * real
        return functional.normalize((self.second(states) * real).sum(2).float())


def train_encoder(pairs: Pairs, steps: int, checkpoint: Path) -> CharacterEncoder:
    """The cosine of two words learns their Levenshtein similarity.

    Every word of a batch is paired with every other too. On misspellings alone, all words would end up close.
    """
    from rapidfuzz.distance import Levenshtein
    from rapidfuzz.process import cdist

    torch.manual_seed(0)
    encoder, ordered = CharacterEncoder(), sorted(pairs, key=lambda pair: pair[1])

    def loss(step: int) -> Tensor:
        # Runs of neighbours in the alphabet give pairs that are alike without being the same word.
        rng = Random(step)
        starts = [rng.randrange(len(ordered)) for _ in range(BATCH_PAIRS // 4)]
        wrong, right = zip(*(ordered[(at + rng.randrange(200)) % len(ordered)] for at in starts * 4), strict=True)
        wanted = torch.from_numpy(cdist(wrong, right, scorer=Levenshtein.normalized_similarity))
        errors = (encoder(wrong) @ encoder(right).T - wanted).square()
        return errors.diagonal().mean() + errors.mean()

    fit(encoder, loss, steps, 5e-3, checkpoint)
    return encoder.requires_grad_(False)


def fit_of(encoder: CharacterEncoder, pairs: Pairs) -> metrics.Estimate:
    """The correlation between the cosines and the labels."""
    wrong, right = zip(*pairs, strict=True)
    cosines = (encoder(wrong) * encoder(right)).sum(1).tolist()
    return metrics.correlation(cosines, [*map(metrics.edit_similarity, wrong, right)])


def words_of(texts: Iterable[str]) -> list[str]:
    return [word for text in texts for word in WORD.findall(text)]


class Speller:
    """Algorithm 1 of the paper. Words are compared without case, and a replacement takes the written word's."""

    def __init__(self, encoder: CharacterEncoder, vocabulary: Iterable[str]) -> None:
        """Of words with the same letters, such as schon and schön, the earlier in `vocabulary` is the replacement."""
        spellings: dict[str, str] = {}
        self.known: set[str] = set()
        for word in filter(WORD.fullmatch, vocabulary):
            self.known.add(word.casefold())
            spellings.setdefault(_letters(word), word.lower())
        self._encoder, self._words = encoder, [spellings[key] for key in sorted(filter(None, spellings), key=len)]
        self._vectors = torch.cat([encoder(part) for part in _parts(self._words, BATCH_WORDS)])
        self._replacements = memoised(self.nearest)

    def nearest(self, words: list[str], *, unseen: bool = False) -> list[str | None]:
        """Each word's replacement, if it has one. `unseen` answers as if the vocabulary lacked the word itself."""
        found = []
        for part in _parts(words, BATCH_QUERIES):
            cosines = self._encoder(part) @ self._vectors.T
            cosines, places = (cosines.masked_fill_(cosines > SAME, 0) if unseen else cosines).max(1)
            for word, cosine, place in zip(part, cosines.tolist(), places.tolist(), strict=True):
                found.append(self._words[place] if _letters(word) and LEAST_COSINE < cosine < SAME else None)
        return found

    def correct(self, texts: Sequence[str]) -> list[str]:
        unknown = [word for word in words_of(texts) if word.casefold() not in self.known]
        pairs = zip(unknown, self._replacements(unknown), strict=True)
        new = {word: cased_like(nearest, word) for word, nearest in pairs if nearest}
        return [WORD.sub(lambda word: new.get(word[0], word[0]), text) for text in texts]


def _parts(words: list[str], size: int) -> list[list[str]]:
    return [words[start : start + size] for start in range(0, len(words), size)]
