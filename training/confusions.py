"""Which characters can stand for which: by sound, by shape, or split into parts."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path
from typing import Self

from .corpora import read_lines
from .folding import fold
from .sounds import HAN, SIGNS, emoji_words, near_syllables, readings

HELD_OUT_ONE_IN = 8
# A part that stands in more characters than this is a radical. The other part carries the look and the sound.
RADICAL_USES = 90

Table = dict[str, str]  # a character's stand-ins; the likelier ones are repeated


def held_out(one: str, other: str) -> bool:
    """Whether training never swaps these two, so that attacks and evaluation have unseen pairs."""
    return zlib.crc32("".join(sorted((one, other))).encode()) % HELD_OUT_ONE_IN == 0


def read_splits(data: Path) -> dict[str, list[str]]:
    rows = (line.rstrip().split("\t") for line in read_lines(data / "chaizi/chaizi-jt.txt"))
    splits = {row[0]: [way.replace(" ", "") for way in row[1:] if "□" not in way] for row in rows}
    return {character: ways for character, found in splits.items() if (ways := [w for w in found if 2 <= len(w) <= 3])}


def _listed(path: Path) -> Iterator[tuple[str, str]]:
    for character, *others in map(str.split, read_lines(path)):
        yield from ((character, other) for other in "".join(others))


def cores(splits: dict[str, list[str]]) -> dict[str, list[str]]:
    """The rarest part in each way to split a character. That of a way with two parts comes first."""
    uses = Counter(part for ways in splits.values() for part in set("".join(ways)))
    return {
        character: list(dict.fromkeys(min(way, key=uses.__getitem__) for way in sorted(ways, key=len)))
        for character, ways in splits.items()
    }


def _families(splits: dict[str, list[str]]) -> Iterator[tuple[str, str]]:
    """Characters that differ by a radical: 贱, 溅, 践 and 戋."""
    uses = Counter(part for ways in splits.values() for part in set("".join(ways)))
    families: dict[str, set[str]] = defaultdict(set)
    for character, ways in splits.items():
        for way in ways:
            if len(way) == 2:
                families[min(way, key=uses.__getitem__)].add(character)
    for core, members in sorted(families.items()):
        if uses[core] <= RADICAL_USES:
            yield from permutations(sorted(members | {core}), 2)
        else:
            yield from ((core, member) for member in sorted(members))


@dataclass(frozen=True)
class Confusions:
    look_alikes: Table
    radicals: Table
    martian: Table
    sound_alikes: Table
    near_sounds: Table
    pictures: Table  # emoji, digits and signs with the same sound
    splits: dict[str, list[str]]
    noise: str

    @classmethod
    def load(cls, data: Path, counts: Counter[str], *, unseen: bool = False, seen: Iterable[str] = ()) -> Self:
        """`build`, from the public lists."""
        similar = sorted((data / "similar-character").glob("形近字*.txt"))
        look_alikes = (pair for path in similar for a, b in _listed(path) for pair in ((a, b), (b, a)))
        martian = _listed(data / "martian-script/简体-火星文词典.txt")
        symbols = map(str.strip, read_lines(data / "martian-script/无意义符号.txt"))
        noise = "".join(symbol for symbol in symbols if len(symbol) == 1 and not HAN.match(symbol))
        return cls.build(counts, look_alikes, martian, read_splits(data), noise, unseen=unseen, seen=seen)

    @classmethod
    def build(
        cls,
        counts: Counter[str],
        look_alikes: Iterable[tuple[str, str]],
        martian: Iterable[tuple[str, str]],
        splits: dict[str, list[str]],
        noise: str,
        *,
        unseen: bool = False,
        seen: Iterable[str] = (),
    ) -> Self:
        """The training share of each table for the characters in `counts`, or with `unseen` the rest.

        `seen` lists two-character pairs that training meets elsewhere, which are then not unseen.
        Splits, pictures and noise are not shared out: no model can read a split that it was never shown.
        """
        met = {frozenset(pair) for pair in seen}

        def weight(character: str) -> int:
            return 1 + round(counts[character] ** 0.25)

        def table(pairs: Iterable[tuple[str, str]]) -> Table:
            found: dict[str, dict[str, int]] = defaultdict(dict)
            for character, other in pairs:
                if counts[character] and (plain := fold(other)) != character:
                    held = held_out(character, plain)
                    if held == unseen and not (held and frozenset((character, plain)) in met):
                        found[character][other] = weight(other)
            return {key: "".join(other * n for other, n in others.items()) for key, others in found.items()}

        spoken: dict[str, list[str]] = defaultdict(list)
        for character, syllables in readings().items():
            # Other characters that have the sound: the common ones, and every fourth rare one.
            if counts[character] or ("一" <= character <= "龥" and ord(character) % 4 == 0):
                for syllable in syllables[: 2 if counts[character] > 500 else 1]:
                    spoken[syllable].append(character)
        sounds = {character: readings()[character] for character in counts if character in readings()}
        pictures: Table = defaultdict(str)
        for symbol, word in (emoji_words() | SIGNS).items():
            if len(word) == 1 and word in readings():
                pictures[readings()[word][0]] += symbol

        return cls(
            look_alikes=table(look_alikes),
            radicals=table(_families(splits)),
            martian=table(martian),
            sound_alikes=table(
                (character, other)
                for character, syllables in sounds.items()
                for syllable in syllables[: 2 if counts[character] > 500 else 1]
                for other in spoken[syllable]
                if syllable in (syllables[0], readings()[other][0])
            ),
            near_sounds=table(
                (character, other)
                for character, syllables in sounds.items()
                for syllable in near_syllables(syllables[0])
                for other in spoken.get(syllable, ())
                if counts[other] > 50
            ),
            pictures={character: found for character, s in sounds.items() if (found := pictures[s[0]])},
            splits=splits,
            noise=noise,
        )
