"""Sort the disguises in real messages into the paper's six kinds, by rule, and see which a corrector undoes."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from ..confusions import Confusions
from ..evaluation import han
from ..folding import fold
from ..sounds import HAN, readings

KINDS = ("Insert", "PyConvert", "Split", "Sim2Trad", "GlyphSim", "PhoneticSim", "Other")


class Bug(NamedTuple):
    kind: str
    start: int  # of the normalised, restored text that must come out right
    end: int


def _swap_kind(written: str, plain: str, tables: Sequence[Confusions]) -> str:
    if set(readings().get(written, ())) & set(readings().get(plain, ())):
        return "PhoneticSim"
    if any(written in table.get(plain, "") for each in tables for table in (each.look_alikes, each.radicals)):
        return "GlyphSim"
    return "Other"


def _differences(written: str, plain: str) -> Iterator[tuple[str, int, int]]:
    """What was written for each stretch of the plain text that differs."""
    for equal, group in groupby(Levenshtein.opcodes(written, plain), lambda opcode: opcode.tag == "equal"):
        if not equal:
            opcodes = list(group)
            yield written[opcodes[0].src_start : opcodes[-1].src_end], opcodes[0].dest_start, opcodes[-1].dest_end


def find(written: str, restored: str, tables: Sequence[Confusions]) -> Iterator[Bug]:
    """The bugs in one message. Restorers also tidied punctuation and Latin, which is not counted."""
    plain = fold(restored)
    for character in HAN.findall(written):
        if (simple := fold(character)) != character and simple in plain:
            yield Bug("Sim2Trad", at := plain.index(simple), at + 1)
    for found, start, end in _differences(fold(written), plain):
        meant = han(plain[start:end])
        if not meant:
            if start == end > 0 and len(han(plain[start - 1 : end + 1])) == 2:
                yield Bug("Insert", start - 1, end + 1)
        elif any(len(sound) > 1 and sound in found for c in meant for sound in readings().get(c, ())):
            yield Bug("PyConvert", start, end)
        elif any(way in found for c in meant for way in tables[0].splits.get(c, ())):
            yield Bug("Split", start, end)
        elif len(han(found)) == len(meant):
            places = [i for i in range(start, end) if HAN.match(plain[i])]
            for character, i in zip(han(found), places, strict=True):
                if character != plain[i]:
                    yield Bug(_swap_kind(character, plain[i], tables), i, i + 1)
        elif found:
            yield Bug("Other", start, end)


def undone(bug: Bug, corrected: str, restored: str) -> bool:
    blocks = Levenshtein.opcodes(corrected, fold(restored)).as_matching_blocks()
    return any(block.b <= bug.start and bug.end <= block.b + block.size for block in blocks)
