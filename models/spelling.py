"""What an odd token may stand for: the words near it in spelling or sound, and the words that it is made of."""

import math
import re
from collections.abc import Sequence
from functools import cached_property
from zlib import crc32

import numpy as np
from rapidfuzz.distance import OSA

from .lexicon import SPECIAL, Lexicon

OPTIONS = 6
LONGEST_WORD = 30
# An option is a word id, plus WORD_IDS times a number whose digits, in these bases, say how the word differs from
# the token: edits between outlines, edits between letters, longer or shorter, same first letter, last letter, sound,
# set of letters, and how it was found.
WORD_IDS = 1 << 16
DIFFERENCES = (4, 4, 3, 2, 2, 2, 2, 3)
BY_SPELLING, BY_MASK, BY_STAND_IN = range(3)

_LEET = str.maketrans("4@83€691!|¡05$§7+2¢£(", "aabeeggiiiiosssttzclc")
_PLAIN = str.maketrans("äöüv", "aouu")
_TALL = str.maketrans("1!|", "lll")
_SOUNDS = str.maketrans({"c": "k", "q": "k", "x": "ks", "z": "s", "w": "u", "y": "i"})
_NOT_LETTERS, _REPEATS = re.compile("[^a-zäöü]+"), re.compile(r"(.)\1+")
_UNSOUNDED, _MASK = re.compile("(?<=.)[aeiouh]+"), re.compile("[*#%?_&@$!.-]*[*#%?_][*#%?_&@$!.-]*|[-.]{2,}")
_ENDINGS = frozenset(("s", "e", "n", "en", "er", "es", "em", "ed", "ing", "in", "innen"))
LONGEST_PIECE = 20


def unleet(token: str) -> str:
    """As long as the token."""
    return token.translate(_LEET)


def letters(token: str) -> str:
    return token if token.isalpha() else _NOT_LETTERS.sub("", unleet(token))


def outline(token: str) -> str:
    """The same for a word and its leetspeak, with or without noise, repeats and umlauts."""
    return _REPEATS.sub(lambda run: run[1], letters(token).translate(_PLAIN))


def sound(shape: str) -> str:
    """The consonants of an outline."""
    return _UNSOUNDED.sub("", shape.replace("ph", "f").replace("ck", "k").translate(_SOUNDS))


def keys(shape: str) -> set[str]:
    """Two outlines share a key if they sound alike, or are one insertion, deletion, swap or replacement apart."""
    return {shape, sound(shape).upper(), *(shape[:i] + shape[i + 1 :] for i in range(len(shape)))} - {""}


def bucket(key: str, buckets: int) -> int:
    return crc32(key.encode()) % buckets


def pack_digits(values: Sequence[int], bases: Sequence[int]) -> int:
    """The first value is the lowest digit. A value that is too large counts as the largest."""
    number = 0
    for value, base in zip(reversed(values), reversed(bases), strict=True):
        number = number * base + (value if value < base else base - 1)
    return number


def edits(option: int) -> int:
    return option // WORD_IDS % DIFFERENCES[0]


def changes(option: int) -> int:
    return option // WORD_IDS // DIFFERENCES[0] % DIFFERENCES[1]


class Speller:
    def __init__(self, lexicon: Lexicon) -> None:
        self._lexicon = lexicon
        self._starts = np.append(np.int32(0), lexicon.bucket_sizes.cumsum(dtype=np.int32)).data  # quick to index
        self._entries = lexicon.bucket_words.data

    @cached_property
    def _maskable(self) -> dict[str, str]:
        """By first letter, as lines."""
        found: dict[str, list[str]] = {}
        for word in self._lexicon.words[len(SPECIAL) : self._lexicon.core]:
            found.setdefault(word[0], []).append(word)
        return {first: "\n".join(words) for first, words in found.items()}

    def _masked(self, token: str) -> dict[int, int]:
        """The words that fit "f**k", and whether their length is off."""
        parts = [re.escape(unleet(part)) for part in _MASK.split(token)]
        if not 1 < len(parts) <= 5 or not parts[0]:
            return {}
        fitting = re.findall(f"^{'.+'.join(parts)}$", self._maskable.get(parts[0][0], ""), re.MULTILINE)
        ids, rude = self._lexicon.ids, self._lexicon.rude
        misses = {ids[word]: abs(len(word) - len(token)) for word in fitting}
        return {id: min(miss, 1) for id, miss in misses.items() if miss <= 2 * rude[id]}

    def options(self, token: str) -> list[int]:
        """The likeliest words, best first."""
        shape = outline(token)
        if not 0 < len(shape) <= LONGEST_WORD:
            return []
        lexicon, starts, found = self._lexicon, self._starts, {}
        outlines, spoken = lexicon.outline_of, sound(shape)
        # A deletion can bring two equal letters together, and the outline would take them for a repeat.
        other = token.translate(_PLAIN) if token.isalpha() else outline(token.translate(_TALL))
        for form in {shape, other} if len(other) <= len(shape) + 1 else {shape}:
            near: set[int] = set()
            # A letter put between two equal ones keeps them apart in the outline.
            parted = {form[:i] + form[i + 2 :] for i in range(1, len(form) - 1) if form[i - 1] == form[i + 1]}
            for key in keys(form) | parted:
                place = bucket(key, len(starts) - 1)
                near.update(self._entries[starts[place] : starts[place + 1]])
            for id in near:
                edits = 1 if outlines[id] in parted else OSA.distance(form, outlines[id])
                if edits <= 1 + (len(form) > 5) or (edits <= 3 and sound(outlines[id]) == spoken):
                    found[id] = min(found.get(id, (4, 0)), (edits, BY_SPELLING))
        if not token.isalpha() and len(token) <= LONGEST_WORD:
            found |= {id: (miss, BY_MASK) for id, miss in self._masked(token).items()}
        umlauts = lexicon.ids.get(token.replace("ae", "ä").replace("oe", "ö").replace("ue", "ü"), lexicon.core)
        if id := umlauts if umlauts < lexicon.core else lexicon.meant_by.get(shape):
            found[id] = 0, BY_STAND_IN

        # A capital I passes for an l.
        written, words, ranked = letters(token).replace("l", "i"), lexicon.words, []
        for id, (edits, way) in found.items():
            if words[id] != token:
                changes = (
                    OSA.distance(written, words[id].replace("l", "i"), score_cutoff=2) if way == BY_SPELLING else 0
                )
                cost = 16 * edits + 12 * changes - lexicon.zipf[id] - 15 * lexicon.rude[id]
                ranked.append((cost, id, edits, changes, way))
        options = []
        for _, id, edits, changes, way in sorted(ranked)[:OPTIONS]:
            word, other = words[id], outlines[id]
            longer = (len(word) >= len(written)) + (len(word) > len(written))
            alike = other[:1] == shape[0], other[-1:] == shape[-1], sound(other) == spoken, set(other) == set(shape)
            options.append(id + WORD_IDS * pack_digits((edits, changes, longer, *alike, way), DIFFERENCES))
        return options

    def is_near(self, token: str) -> bool:
        return any(edits(option) <= 1 for option in self.options(token))

    def split(self, word: str, cost_per_letter: float = 15.5) -> list[tuple[int, int, int]]:
        """The likeliest (word id, start, end) pieces of a compound or of words run together, if they are likely enough.

        All of it must be accounted for, so a rude word is never found inside a harmless one.
        """
        lexicon = self._lexicon
        ids, zipf, core = lexicon.ids, lexicon.zipf, lexicon.core
        costs, last = [0.0] + [math.inf] * len(word), [(0, 0)] * (len(word) + 1)
        for start in range(len(word)):
            if (before := costs[start]) == math.inf:
                continue
            for end in range(start + 1, min(start + LONGEST_PIECE, len(word)) + 1):
                if (id := ids.get(word[start:end], core)) >= core:
                    continue
                if (zipf[id] >= (58, 55, 40, 0)[min(end - start, 4) - 1]) or (end - start > 2 and lexicon.rude[id]):
                    cost = before + 100 - zipf[id] - 8 * lexicon.rude[id]
                    tails = [n for n in (1, 2, 3, 5) if word[end : end + n] in _ENDINGS] if end - start > 3 else []
                    for reach, total in [(end, cost), *((end + n, cost + 25) for n in tails if end + n <= len(word))]:
                        if total < costs[reach]:
                            costs[reach], last[reach] = total, (id, start)
        if costs[-1] > cost_per_letter * len(word) + 10:
            return []
        pieces, end = [], len(word)
        while end:
            pieces.append((*last[end], end))
            end = last[end][1]
        return pieces[::-1]
