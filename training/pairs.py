"""Disguised text aligned with its plain form, character by character."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from ..models import ragged
from ..models.normaliser import CHARACTER, Normaliser
from . import seed_data
from .corpora import Split, hash_split, read_table
from .folding import fold
from .sounds import HAN, readings

# Marks in a pair's aim: the written character is noise, is part of the one before it, or teaches nothing.
NOISE, PART, UNCLEAR = "\x01", "\x02", "\x03"
# Stands in the written text where a plain character is missing. The normaliser drops it.
GAP = "\u200b"
_NOT_PLAIN = dict.fromkeys(map(ord, NOISE + PART + UNCLEAR))


class Pair(NamedTuple):
    written: str
    aim: str  # as long as `written`: the plain character that each one stands for, or a mark

    @property
    def text(self) -> str:
        return self.written.replace(GAP, "")

    @property
    def plain(self) -> str:
        aim = (written if aim == UNCLEAR else aim for written, aim in zip(*self, strict=True))
        return "".join(aim).translate(_NOT_PLAIN)


def same(text: str) -> Pair:
    return Pair(text, text)


def stand_for(written: str, character: str) -> Pair:
    return Pair(written, character + PART * (len(written) - 1))


def join(pairs: Iterable[Pair]) -> Pair:
    pairs = list(pairs)
    return Pair("".join([pair.written for pair in pairs]), "".join([pair.aim for pair in pairs]))


def _units(written: str, plain: str) -> list[str]:
    """Characters, except that a spelt-out syllable of the plain text is one unit."""
    syllables = {syllable for character in plain for syllable in readings().get(character, ())}
    syllables |= {syllable.rstrip("g") for syllable in syllables} | {"zh", "ch", "sh"}
    spelt = "".join(f"{syllable}|" for syllable in sorted(syllables, key=len, reverse=True) if syllable not in plain)
    return re.findall(f"{spelt}.", written, re.DOTALL)


def align_word(written: str, plain: str) -> Pair:
    """Align a word with its stand-in: 傻逼 with 煞笔, shabi or 傻波一."""
    units = _units(fold(written), plain)
    if len(units) == len(plain):
        return join(map(stand_for, units, plain))
    pieces = []
    for edit in Levenshtein.opcodes(units, list(plain)):
        here, meant = units[edit.src_start : edit.src_end], plain[edit.dest_start : edit.dest_end]
        pieces += map(stand_for, here, meant)
        pieces += [Pair(unit, NOISE * len(unit)) for unit in here[len(meant) :]]
        pieces += [Pair(GAP, character) for character in meant[len(here) :]]
    written, aim = join(pieces)
    # An insertion follows a character, so a gap at the start changes places with the first unit.
    if written.startswith(GAP) and len(written) > 1 and PART not in aim:
        written = written.lstrip(GAP).ljust(len(written), GAP)
    return Pair(written, aim)


def marked(comment: str) -> Pair:
    """From a seed comment with `{as written|plain}` marks."""
    parts = seed_data.MARK.split(comment)
    pieces = [same(fold(parts[0]))]
    for written, plain, rest in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        pieces += [align_word(written, fold(plain)), same(fold(rest))]
    return join(pieces)


def align_message(written: str, plain: str) -> Pair:
    """Align a real message with its restored form. Restorers also tidied punctuation and Latin, which is unclear."""
    written, plain = fold(written), fold(plain)

    def counts(character: str) -> bool:
        return unicodedata.category(character)[0] not in "PZ"

    places = [i for i, character in enumerate(written) if counts(character)]
    meant = "".join(filter(counts, plain))
    aim = [UNCLEAR] * len(written)
    kept = "".join(written[i] for i in places)
    for edit in Levenshtein.opcodes(kept, meant):
        for at, i in enumerate(places[edit.src_start : edit.src_end], edit.dest_start):
            if edit.tag == "equal" or (edit.tag == "replace" and HAN.match(meant[at])):
                aim[i] = meant[at]
            elif edit.tag == "delete" and HAN.match(written[i]):
                aim[i] = NOISE
    return Pair(written, "".join(aim))


def real_messages(data: Path, split: Split) -> list[tuple[str, str]]:
    """(disguised, restored) from variant-sms."""
    rows = read_table(data / "variant-sms/train_data.csv")
    return [(row["raw_data"], row["right_data"]) for row in rows if hash_split(row["right_data"]) == split]


def swaps(pairs: Iterable[Pair]) -> set[str]:
    """Each written character that stands for another one, followed by that one."""
    return {written + aim for pair in pairs for written, aim in zip(*pair, strict=True) if written != aim}


@dataclass(frozen=True)
class Batch:
    """Padded rows of a batch of pairs."""

    ids: np.ndarray  # [rows, length, 3]
    aims: np.ndarray  # [rows, length]: code points, marks among them; 0 where the character is right as it is
    insertions: np.ndarray  # [rows, length]: the code point that is missing after each, or 0


def encode(pairs: Sequence[Pair], normaliser: Normaliser, longest: int) -> Batch:
    whole = join(pairs)
    batch = normaliser.normalise([pair.written for pair in pairs])
    written, aim = ragged.to_code_points(whole.written + " "), ragged.to_code_points(whole.aim + " ")
    aims = np.where(aim[batch.origins] == batch.code_points, 0, aim[batch.origins])
    aims[1:][batch.origins[1:] == batch.origins[:-1]] = ord(UNCLEAR)  # the rest of an expanded character
    insertions = np.where(written[batch.origins + 1] == ord(GAP), aim[batch.origins + 1], 0)
    columns = np.column_stack([normaliser.encode(batch.code_points, batch.bounds), aims, insertions])
    rows = ragged.pad(columns, batch.bounds[:-1], np.minimum(np.diff(batch.bounds), longest))
    return Batch(np.ascontiguousarray(rows[:, :, :3]), rows[:, :, 3], rows[:, :, 4])


def character_ids(code_points: np.ndarray, normaliser: Normaliser) -> np.ndarray:
    return normaliser.tables.ids[:, CHARACTER].take(code_points, mode="clip").astype(np.int64)
