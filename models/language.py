"""Which language a comment is judged as."""

from collections.abc import Sequence

import numpy as np

from . import ragged
from .normaliser import LETTERS, PINYIN
from .reading import Reading

UNDETERMINED = "und"
# Shorter text without a Han character is usually Chinese slang, a name or a number.
FOREIGN_LETTERS = 20
# Pinyin spells whole syllables. Other languages leave far more than this share of their letters over.
STRAY_SHARE = 0.2


def primary(tag: str) -> str:
    """ "zh" for zh, ZH, zh-CN and zh_Hant."""
    return tag.strip().lower().replace("_", "-").partition("-")[0]


def is_han(code_points: np.ndarray) -> np.ndarray:
    return ((code_points >= 0x3400) & (code_points < 0xA000)) | ((code_points >= 0x20000) & (code_points < 0x40000))


def languages(reading: Reading, given: Sequence[str | None] | None, served: str) -> list[str]:
    """The given language, else the served one, else UNDETERMINED for text that is plainly not Chinese."""
    source = reading.source
    langs = [served] * len(reading.scores)
    han = ragged.reduce(np.logical_or, is_han(source.code_points), source.bounds)
    for text in np.flatnonzero(~han & (np.diff(source.bounds) >= FOREIGN_LETTERS)).tolist():
        part = slice(*source.bounds[text : text + 2])
        code_points, sounds = source.code_points[part], reading.ids[part, PINYIN]
        letters = np.char.isalpha(code_points.view("U1"))
        stray = letters & ((code_points > 127) | ((sounds > 0) & (sounds <= LETTERS)))
        if letters.sum() >= FOREIGN_LETTERS and stray.sum() > STRAY_SHARE * letters.sum():
            langs[text] = UNDETERMINED
    if given is None:
        return langs
    return [(tag and primary(tag)) or guess for tag, guess in zip(given, langs, strict=True)]
