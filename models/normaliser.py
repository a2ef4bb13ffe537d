"""Text to plain code points, and those to character, pinyin and glyph ids, by look-ups over a whole batch."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Self, cast
from zipfile import BadZipFile

import numpy as np

from ..schemas.errors import RepositoryError
from . import ragged

CHARACTER, PINYIN, GLYPH = range(3)  # the columns of an ids array
PAD, UNKNOWN = 0, 1  # character ids
SILENT, LETTERS = 0, 26  # pinyin ids: none, then a to z, then the syllables
LONGEST_SYLLABLE = 6
CODE_POINTS = 0x110000


def _letter_set(letters: str) -> np.ndarray:
    return np.isin(np.arange(LETTERS + 1), [ord(letter) - ord("a") + 1 for letter in letters])


_VOWELS, _NEVER_INITIAL, _FINAL_OR_INITIAL = _letter_set("aeiouv"), _letter_set("iuv"), _letter_set("ngr")
_PLACES = (LETTERS + 1) ** np.arange(LONGEST_SYLLABLE)


@dataclass(frozen=True)
class Folds:
    """What every ensemble's tables begin with."""

    fold_from: np.ndarray  # [folds]: the code points that normalising changes
    fold_to: np.ndarray  # [folds, longest]: what each becomes, padded with 0

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with np.load(path, allow_pickle=False) as arrays:
                return cls(*(arrays[field.name] for field in fields(cls)))
        except (OSError, KeyError, ValueError, EOFError, BadZipFile) as error:
            raise RepositoryError(f"cannot load {path}: {error}") from error

    def save(self, path: Path) -> None:
        np.savez_compressed(path, **cast(dict[str, Any], self.arrays))

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


@dataclass(frozen=True)
class Tables(Folds):
    ids: np.ndarray  # [code points, 3]; the last row stands for all higher ones
    characters: np.ndarray  # the code point of each character id
    syllables: np.ndarray  # the spelling of each pinyin id above LETTERS

    @property
    def sizes(self) -> tuple[int, int, int]:
        """How many character, pinyin and glyph ids there are."""
        return len(self.characters), 1 + LETTERS + len(self.syllables), int(self.ids[:, GLYPH].max()) + 1


@dataclass(frozen=True)
class Normalised:
    """A batch of normalised texts, flat."""

    code_points: np.ndarray
    origins: np.ndarray  # for each position, its offset in the concatenation of the original texts
    bounds: np.ndarray
    original_bounds: np.ndarray

    def texts(self) -> list[str]:
        joined = ragged.to_text(self.code_points)
        return [joined[start:end] for start, end in pairwise(self.bounds.tolist())]

    def original_spans(self, owners: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Non-empty flat ranges as [start, end) offsets into their own original texts, [ranges, 2]."""
        return np.stack([self.origins[starts], self.origins[ends - 1] + 1], 1) - self.original_bounds[owners, None]


class Folder:
    def __init__(self, tables: Folds) -> None:
        self._folds = tables
        self._width = np.ones(CODE_POINTS, np.uint8)
        self._width[tables.fold_from] = np.count_nonzero(tables.fold_to, axis=1)
        self._first = np.arange(CODE_POINTS, dtype=np.int32)
        self._first[tables.fold_from] = tables.fold_to[:, 0]

    def normalise(self, texts: Sequence[str]) -> Normalised:
        raw = ragged.to_code_points("".join(texts))
        original_bounds = ragged.bounds_of(np.fromiter(map(len, texts), np.intp, len(texts)))
        width = self._width.take(raw)
        origins = np.repeat(np.arange(len(raw)), width)
        code_points = self._first.take(raw).take(origins)
        if len(wide := np.flatnonzero(width > 1)):
            expansions = self._folds.fold_to[np.searchsorted(self._folds.fold_from, raw[wide])]
            places = ragged.ranges(np.searchsorted(origins, wide), width[wide].astype(np.intp))
            code_points[places] = expansions[expansions > 0]
        return Normalised(code_points, origins, np.searchsorted(origins, original_bounds), original_bounds)

    @cached_property
    def _translation(self) -> dict[int, str]:
        folded = np.ascontiguousarray(self._folds.fold_to).view(f"U{self._folds.fold_to.shape[1]}")[:, 0]
        return dict(zip(self._folds.fold_from.tolist(), folded.tolist(), strict=True))

    def fold(self, text: str) -> str:
        """One text, without offsets."""
        return text.translate(self._translation)


class Normaliser(Folder):
    def __init__(self, tables: Tables) -> None:
        super().__init__(tables)
        self.tables = tables
        self._ids = tables.ids.astype(np.int32)
        letters = tables.syllables.astype(f"U{LONGEST_SYLLABLE}").view(np.int32).reshape(-1, LONGEST_SYLLABLE)
        keys = np.maximum(letters - ord("a") + 1, 0) @ _PLACES
        self._syllable_order = np.argsort(keys)
        self._syllable_keys = keys[self._syllable_order]

    def encode(self, code_points: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        """Ids for normalised code points, [positions, 3]."""
        ids = self._ids.take(code_points, axis=0, mode="clip")
        self._read_pinyin(ids[:, PINYIN], bounds)
        return ids

    def rows(self, texts: Sequence[str], longest: int) -> np.ndarray:
        """Padded ids of the start of each text, [texts, length, 3], for training."""
        batch = self.normalise(texts)
        lengths = np.minimum(np.diff(batch.bounds), longest)
        return ragged.pad(self.encode(batch.code_points, batch.bounds), batch.bounds[:-1], lengths)

    def _read_pinyin(self, sounds: np.ndarray, bounds: np.ndarray) -> None:
        """Where letters spell a syllable, give its sound to the first and silence the rest: "sha" sounds like 傻."""
        positions = np.flatnonzero((sounds > SILENT) & (sounds <= LETTERS))
        if not len(positions):
            return
        _, starts, ends = ragged.runs(positions, bounds)
        remaining = np.repeat(ends, ends - starts) - positions
        steps = np.arange(LONGEST_SYLLABLE + 1)
        ahead = sounds.take(positions[:, None] + steps, mode="clip") * (steps < remaining[:, None])
        spelt, following = ahead[:, :-1], ahead[:, 1:]
        keys = np.cumsum(spelt * _PLACES, axis=1)
        found = np.minimum(np.searchsorted(self._syllable_keys, keys), len(self._syllable_keys) - 1)
        # A syllable leaves its last letter to the next one if that would lack an initial: qu-ni, not qun-i.
        greedy = _NEVER_INITIAL[following] | (_FINAL_OR_INITIAL[spelt] & _VOWELS[following])
        lengths = ((self._syllable_keys[found] == keys) & (spelt > 0) & ~greedy) * steps[1:]
        longest = lengths.max(axis=1)
        syllables = 1 + LETTERS + self._syllable_order[found[np.arange(len(found)), longest - 1]]

        # Walk each run from its first letter. Doubling the stride keeps the number of rounds logarithmic.
        reached = np.append(ragged.bounds_of(ends - starts)[:-1], len(positions))
        begins = np.zeros(len(positions) + 1, bool)
        begins[reached] = True
        jump = np.append(np.arange(len(positions)) + np.maximum(longest, 1), len(positions))
        for _ in range(int(remaining.max()).bit_length()):
            begins[jump[begins]] = True
            jump = jump[jump]
        sounds[positions] = np.where(longest > 0, syllables, spelt[:, 0]) * begins[:-1]
