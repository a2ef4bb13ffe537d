"""The words of a word-level ensemble. The first `core` have ids in its networks; the rest are only known to exist."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .normaliser import Folds

WORD, SHAPE, FIRST_OPTION = range(3)  # the columns of the corrector's input
# Its output has two more after SHAPE: the likeliest other reading, and a state that is odd for a replaced word.
RIVAL, STATE = 2, 3
UNKNOWN, NUMBER, LINK, MENTION = range(1, 5)  # word ids; 0 pads
SPECIAL = ("<pad>", "<unknown>", "<number>", "<link>", "<mention>")
LANGUAGES = ("de", "en")  # the columns of `zipfs`
# What a word is among the seed terms. Those from MILD on can be abuse.
KINDS = ("", "harmless", "person", "nice", "mild", "noun", "adj", "curse")
CHINESE_SLANG = 1 << 31  # the bit of `foreign` for initials such as nmsl
MILD = KINDS.index("mild")


def pack_lines(lines: list[str]) -> np.ndarray:
    return np.frombuffer("\n".join(lines).encode(), np.uint8)


def _lines(packed: np.ndarray) -> list[str]:
    return packed.tobytes().decode().split("\n")


@dataclass(frozen=True)
class Lexicon(Folds):
    spellings: np.ndarray  # of all words, as UTF-8 lines
    zipfs: np.ndarray  # [words, LANGUAGES]: ten times log10 of a word's count in a billion words
    foreign: np.ndarray  # [words]: a bit for each other language that the word is typical of
    kinds: np.ndarray  # [core]: indices into KINDS
    outlines: np.ndarray  # of the core words, as UTF-8 lines; see spelling.outline
    bucket_sizes: np.ndarray  # a hash table from spelling.keys to word ids
    bucket_words: np.ndarray
    stand_ins: np.ndarray  # the outlines of known evasive spellings, as UTF-8 lines
    stood_for: np.ndarray  # and the word id of each
    near: np.ndarray  # [core, OPTIONS]: what a core word may be a misspelling of

    @property
    def core(self) -> int:
        return len(self.kinds)

    @property
    def sizes(self) -> tuple[int, int, int]:
        """How many word ids, languages and kinds there are."""
        return self.core, len(LANGUAGES), len(KINDS)

    @cached_property
    def words(self) -> list[str]:
        return _lines(self.spellings)

    @cached_property
    def ids(self) -> dict[str, int]:
        return dict(zip(self.words, range(len(self.words)), strict=True))

    @cached_property
    def zipf(self) -> list[int]:
        """Of each word, in the language where it is commonest."""
        return np.maximum(*self.zipfs.T).tolist()

    @cached_property
    def leans(self) -> list[int]:
        """How much commoner each word is in German than in English, within bounds."""
        return (self.zipfs[:, 0].astype(int) - self.zipfs[:, 1]).clip(-20, 20).tolist()

    @cached_property
    def foreign_masks(self) -> list[int]:
        return self.foreign.tolist()

    @cached_property
    def rude(self) -> bytes:
        return (self.kinds >= MILD).tobytes()

    @cached_property
    def outline_of(self) -> list[str]:
        return _lines(self.outlines)

    @cached_property
    def meant_by(self) -> dict[str, int]:
        return dict(zip(_lines(self.stand_ins), self.stood_for.tolist(), strict=False))
