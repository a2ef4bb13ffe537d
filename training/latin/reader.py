"""German and English text as tensors, and disguised text with what each of its words should be corrected to."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

import numpy as np
import torch
from torch import Tensor

from ...models import ragged
from ...models.lexicon import UNKNOWN, Lexicon
from ...models.normaliser import Folder
from ...models.words import Tokeniser, Words
from .disguises import any_bug, disguise, key_words


@dataclass(frozen=True)
class Disguised:
    text: str
    words: Sequence[tuple[int, int, str]] = ()  # where a word is hidden, and that word


def hide(text: str, words: Sequence[re.Match[str]], rng: Random) -> Disguised:
    """Each of the words, which are in order, in some disguise."""
    written, hidden, done = "", [], 0
    for word in words:
        written += text[done : word.start()]
        new, done = any_bug(word[0], rng), word.end()
        hidden.append((len(written), len(written) + len(new), word[0]))
        written += new
    return Disguised(written + text[done:], hidden)


def hide_some(text: str, rng: Random) -> Disguised:
    if rng.random() < 0.06:
        return Disguised(disguise(text, "run together", rng))
    words = key_words(text, rng, rng.choice((1, 1, 2, 3, 3, 5, 12)))
    return hide(text, [word for word in words if rng.random() < 0.85], rng)


class WordReader:
    def __init__(self, lexicon: Lexicon) -> None:
        self.lexicon, self._folder, self._tokeniser = lexicon, Folder(lexicon), Tokeniser(lexicon)

    def words(self, texts: Sequence[str]) -> Words:
        return self._tokeniser.encode(texts, self._folder.normalise(texts))

    def rows(self, texts: Sequence[str], longest: int) -> np.ndarray:
        """Padded ids of the start of each text, [texts, length, columns]."""
        words = self.words(texts)
        return _padded(words.ids, words, longest)

    def lesson(self, texts: Sequence[Disguised], longest: int) -> tuple[Tensor, Tensor]:
        """Rows, and for each place the id of the word that is hidden from there on: 0 for none, -1 if unclear."""
        written = [text.text for text in texts]
        source = self._folder.normalise(written)
        words = self._tokeniser.encode(written, source)
        starts, reaches = source.origins[words.starts], source.origins[words.reaches - 1] + 1
        aims, lexicon = np.zeros((len(starts), 1), np.int64), self.lexicon
        for text, offset in zip(texts, source.original_bounds.tolist(), strict=False):
            for start, end, word in text.words:
                first, last = np.searchsorted(starts, (offset + start, offset + end))
                aims[first:last] = -1
                # A disguise may end in a sign, which the tokeniser leaves outside the word.
                if first < last and starts[first] <= offset + start + 1 and 0 <= offset + end - reaches[first] <= 1:
                    id = lexicon.ids.get(self._folder.fold(word), UNKNOWN)
                    aims[first] = id if id < lexicon.core else UNKNOWN
                elif first and reaches[max(first - 6, 0) : first].max() > offset + start:
                    aims[max(first - 6, 0) : first] = -1
        return torch.from_numpy(_padded(words.ids, words, longest)), torch.from_numpy(_padded(aims, words, longest))[
            ..., 0
        ]


def _padded(values: np.ndarray, words: Words, longest: int) -> np.ndarray:
    if not len(values):
        return np.zeros((len(words.bounds) - 1, 1, values.shape[1]), values.dtype)
    return ragged.pad(values, words.bounds[:-1], np.minimum(np.diff(words.bounds), longest))
