"""Normalised German and English as rows of words, each with the words that it may be a disguise of.

A token that is no core word is laid out as its pieces. The first piece carries the options for the whole token, and
the corrector either leaves the pieces or writes one option in place of them all.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from . import ragged
from .language import HAN
from .lexicon import FIRST_OPTION, LINK, MENTION, NUMBER, SHAPE, UNKNOWN, WORD, Lexicon
from .normaliser import Normalised
from .spelling import OPTIONS, WORD_IDS, Speller, edits, pack_digits, unleet

COLUMNS = FIRST_OPTION + OPTIONS
# The digits of a shape: case, whether the piece follows another, form, pieces, how common as written, length, repeats.
SHAPES = (4, 2, 8, 4, 8, 8, 2)
LOWER, TITLE, CAPITALS, MIXED_CASE = range(4)
CORE, LETTERS, DIGITS, SIGNS, AT, HASHTAG, SPACED, BROKEN = range(8)
FOLLOWS = pack_digits((0, 1), SHAPES[:2])
# Neighbours are offered as one word where that is this much likelier than chance, in tenths of a power of ten.
JOIN = 22

_LETTER = rf"[^\W_{HAN}]"
_PART = rf"(?:{_LETTER}|[@$*€])"
_SIGN = r"(?:[^\w ]|_)"
_LINK = r"(?:https?://|www\.)[!-~]+"
_SINGLE = rf"(?:ss|{_PART}|[!|])"  # ß is folded to ss
_GAPS = rf"(?:[ ._-]{_SINGLE}){{4,}}|(?P<gap>(?:{_SIGN}| ){{1,3}}){_SINGLE}(?:(?P=gap){_SINGLE})+"
_SPACED = rf"(?<![a-z]'){_PART}(?:{_GAPS})(?!{_PART}|'[a-z])"
_TOKEN = re.compile(
    rf"[a-zäöü]{{2,}}+(?= |$)|(?P<link>{_LINK})|(?P<spaced>{_SPACED})"
    rf"|(?:#|(?<!\S)[!|](?=[a-z]{{2}}))?{_PART}++(?:{_SIGN}{{1,4}}(?!{_LINK}){_PART}++)*+|(?P<sign>{_SIGN})(?P=sign)*"
)
_PARTS = re.compile(rf"{_LETTER}+(?:'[a-z]{{1,2}}\b)?|({_SIGN})\1*")
_RUNS = re.compile("[a-zäöü]+")
_NUMBER = re.compile(r"[\W_]*\d[\W\d_]*")
_STARRED = re.compile(r"([a-zäöü]{3,})[*:_](?:in|innen|r|n)|([a-zäöü]{5,})\*")  # for gender, or a footnote
_TRIPLE = re.compile(r"(.)\1\1")


class Piece(NamedTuple):
    id: int
    start: int
    end: int
    shape: int = 0
    reach: int = 0  # the end of the token that the options are for
    options: Sequence[int] = ()


@dataclass(frozen=True)
class Words:
    ids: np.ndarray  # [words, COLUMNS]
    starts: np.ndarray  # in the flat normalised text
    ends: np.ndarray
    reaches: np.ndarray
    bounds: np.ndarray


def _moved(pieces: Sequence[Piece], by: int) -> Iterator[Piece]:
    for id, start, end, shape, reach, options in pieces:
        yield Piece(id, start + by, end + by, shape, reach + by, options)


class Tokeniser:
    def __init__(self, lexicon: Lexicon) -> None:
        self._lexicon, self.speller = lexicon, Speller(lexicon)

    def encode(self, texts: Sequence[str], source: Normalised) -> Words:
        ids, core = self._lexicon.ids, self._lexicon.core
        lay_out = cache(self._lay_out)
        plain: list[int] = []  # id, start and end of each word
        odd: list[int] = []  # row, shape, reach and options of each word that is no core word on its own
        counts, nothing = [0], [0] * OPTIONS
        raw = ragged.to_code_points("".join(texts))[source.origins]
        for text, offset in zip(_with_flags(source, raw).texts(), source.bounds.tolist(), strict=False):
            for token, start, form in self._tokens(text):
                start += offset
                if (id := ids.get(token, core)) < core:
                    plain += id, start, start + len(token)
                    continue
                for id, first, last, shape, reach, options in lay_out(token, form):
                    odd += len(plain) // 3, shape, start + reach, *options, *nothing[len(options) :]
                    plain += id, start + first, start + last
            counts.append(len(plain) // 3)

        words, starts, ends = np.array(plain, np.intp).reshape(-1, 3).T
        rows = np.zeros((len(words), COLUMNS), np.int32)
        rows[:, WORD], rows[:, FIRST_OPTION:], reaches = words, self._lexicon.near[words], ends.copy()
        special = np.array(odd, np.intp).reshape(-1, 3 + OPTIONS)
        special = special[special[:, 1] > 0]
        at = special[:, 0]
        rows[at, SHAPE], reaches[at], rows[at, FIRST_OPTION:] = special[:, 1], special[:, 2], special[:, 3:]
        rows[:, SHAPE] += _cases(raw, starts, ends)
        return Words(rows, starts, ends, reaches, np.array(counts))

    def has_rude_word(self, text: str, *, perhaps: bool) -> bool:
        """In one normalised text. With `perhaps`, an option for a token that is no word counts too."""
        rude = self._lexicon.rude
        for token, _, form in self._tokens(text):
            for piece in self._lay_out(token, form):
                if rude[piece.id] and piece.end - piece.start > 2:
                    return True
                if perhaps and any(rude[option % WORD_IDS] and edits(option) <= 1 for option in piece.options):
                    return True
        return False

    def _tokens(self, text: str) -> Iterator[tuple[str, int, str | None]]:
        """Token, start and form. A word that spaces have broken is one token."""
        ids, zipf, core = self._lexicon.ids, self._lexicon.zipf, self._lexicon.core
        matches = list(_TOKEN.finditer(text))
        tokens, done = [match[0] for match in matches] + ["", "", ""], 0
        for i, match in enumerate(matches):
            if i < done:
                continue
            token, start = tokens[i], match.start()
            for count in (3, 2) if len(token) < 4 else (2,):
                if (id := ids.get("".join(parts := tokens[i : i + count]), core)) < core and parts[-1]:
                    apart = sum((zipf[ids[part]] if part in ids else 0) - 90 + JOIN for part in parts)
                    broken = " ".join(parts)
                    if zipf[id] - 90 + JOIN >= apart and text.startswith(broken, start):
                        yield broken, start, "broken"
                        done = i + count
                        break
            else:
                yield token, start, match.lastgroup

    def _lay_out(self, token: str, form: str | None = None) -> list[Piece]:
        lexicon = self._lexicon
        if (id := lexicon.ids.get(token, lexicon.core)) < lexicon.core:
            return [Piece(id, 0, len(token))]
        if form == "link":
            return [Piece(LINK, 0, len(token)), *self._rude_pieces(token)]
        if _NUMBER.fullmatch(token):
            return [Piece(NUMBER, 0, len(token))]
        if form == "spaced":
            return self._spaced(token)
        if form == "sign" or len(set(token)) == 1:
            id = lexicon.ids.get(token[:2], lexicon.ids.get(token[0], UNKNOWN))
            return [Piece(id if id < lexicon.core else UNKNOWN, 0, len(token))]
        if form == "broken":
            exact = [option for option in self.speller.options(token) if not edits(option)]
            return self._group(token, BROKEN, self._parts(token, self._whole), exact)
        if token[0] == "#" and token[1:].isalpha():
            return [*self._whole("#"), *_moved(self._lay_out(token[1:]), 1)]
        if (starred := _STARRED.fullmatch(token)) and (starred[1] or starred[2]) in lexicon.ids:
            return self._parts(token, self._whole)
        if token.isalpha():
            return self._letters(token, self.speller.options(token))
        if token[0] == "@":  # a name, or a short word with @ for its a
            name = len(token) > 12 or "_" in token or token[1:] in lexicon.ids
            options = [] if name else self.speller.options(token)
            return self._group(token, AT, [Piece(MENTION, 0, len(token)), *self._rude_pieces(token)], options)
        options = self.speller.options(token)
        kind = HASHTAG if token[0] == "#" else DIGITS if token.isalnum() else SIGNS
        if token.isalnum():
            pieces = [Piece(*piece) for piece in self.speller.split(unleet(token))] if not token[-1].isdigit() else []
            runs = [piece for run in _RUNS.finditer(token) for piece in _moved(self._pieces(run[0]), run.start())]
            return self._group(token, kind, pieces or runs or self._whole(token), options)
        parts = self._parts(token, self._whole)
        strange = any(
            piece.id == UNKNOWN or (piece.end - piece.start < 3 and token[piece.start].isalpha()) for piece in parts
        )
        if options and min(map(edits, options)) <= (strange and kind != HASHTAG):
            return self._group(token, kind, parts, options)
        parts = self._parts(token, self._lay_out)
        return parts if parts and parts[0].end < len(token) else self._group(token, kind, self._whole(token), options)

    def _parts(self, token: str, lay_out: Callable[[str], list[Piece]]) -> list[Piece]:
        """What lies between a token's signs, and the signs."""
        pieces = []
        for part in _PARTS.finditer(token):
            if part[0] == token:  # a contraction that the lexicon lacks
                stem = token.partition("'")[0]
                return [*lay_out(stem), *_moved(self._whole(token[len(stem) :]), len(stem))]
            pieces += _moved(lay_out(part[0]), part.start())
        return pieces

    def _whole(self, token: str) -> list[Piece]:
        id = self._lexicon.ids.get(token, UNKNOWN)
        return [Piece(id if id < self._lexicon.core else UNKNOWN, 0, len(token))]

    def _pieces(self, token: str) -> list[Piece]:
        lexicon = self._lexicon
        id = lexicon.ids.get(token)
        if id is not None and id < lexicon.core:
            return self._whole(token)
        pieces = [Piece(*piece) for piece in self.speller.split(token)]
        # English writes compounds apart, so one of its rare words is a name or a term, whatever it seems to hold.
        english = id is not None and lexicon.zipfs[id, 1] > lexicon.zipfs[id, 0]
        hidden = english and len(pieces) > 1 and any(lexicon.rude[piece.id] for piece in pieces)
        return pieces if pieces and not hidden else self._whole(token)

    def _letters(self, token: str, options: list[int], halve: bool = True) -> list[Piece]:
        pieces = self._pieces(token)
        strange = pieces[0].id == UNKNOWN and not options and token not in self._lexicon.ids
        return (strange and halve and self._halves(token)) or self._group(token, LETTERS, pieces, options)

    def _halves(self, token: str) -> list[Piece]:
        """A compound with a fault in one half: the longest word at either end, and the rest with its options."""
        ids, core = self._lexicon.ids, self._lexicon.core
        for size in range(min(len(token) - 4, 20), 4, -1):
            for cut, known in ((size, token[:size]), (len(token) - size, token[-size:])):
                if ids.get(known, core) < core:
                    first, second = (
                        self._whole(half) if half == known else self._letters(half, self.speller.options(half), False)
                        for half in (token[:cut], token[cut:])
                    )
                    return [*first, *_moved(second, cut)]
        return []

    def _spaced(self, token: str) -> list[Piece]:
        """ "i h a t e": the letters of each word that the run holds are one group."""
        match = _TOKEN.match(token)
        gap = len(match["gap"] or " ") if match else 1
        places = [i for one in re.finditer(rf"(ss|.).{{0,{gap}}}", token) for i in range(*one.span(1))]
        joined = "".join(token[i] for i in places)
        if sum(map(str.isalnum, joined)) < 2:
            return self._parts(token, self._whole)
        options, cuts = self.speller.options(joined), [0, len(joined)]
        if not any(edits(option) == 0 for option in options) and joined not in self._lexicon.ids:
            if joined[0] in "ai" and any(edits(option) == 0 for option in self.speller.options(joined[1:])):
                cuts = [0, 1, len(joined)]
            elif words := self.speller.split(unleet(joined), 22):
                cuts = [0, *(end for _, _, end in words)]
        pieces = []
        for first, last in pairwise(cuts):
            start, end = places[first], places[last - 1] + 1
            singles = [piece for i in places[first:last] for piece in _moved(self._whole(token[i]), i - start)]
            if last - first > 1:
                options = self.speller.options(word if "*" in (word := joined[first:last]) else " ".join(word))
                singles = self._group(token[start:end], SPACED, singles, options)
            pieces += _moved(singles, start)
        return pieces

    def _rude_pieces(self, token: str) -> list[Piece]:
        """Names and addresses are not read, but they are no hiding place either."""
        rude, found = self._lexicon.rude, []
        for run in _RUNS.finditer(token):
            pieces = self.speller.split(run[0]) if len(run[0]) > 3 else []
            if any(rude[id] and end - start > 3 for id, start, end in pieces):
                found += _moved([Piece(*piece) for piece in pieces], run.start())
        return found

    def _group(self, token: str, form: int, pieces: list[Piece], options: list[int]) -> list[Piece]:
        id = self._lexicon.ids.get(token)
        if id is not None:
            common = 1 + min(max(self._lexicon.zipf[id] - 16, 0) // 5, 2)
        else:  # as common as its rarest piece
            zipfs = [self._lexicon.zipf[piece.id] for piece in pieces if token[piece.start].isalpha()]
            common = (rarest := min(zipfs, default=0)) and 4 + max(rarest - 25, 0) // 10
        marks = form, len(pieces) - 1, common, len(token) // 2, bool(_TRIPLE.search(token))
        shape = pack_digits((0, 0, *marks), SHAPES)
        head = pieces[0]._replace(start=0, shape=shape, reach=len(token), options=options)
        return [head, *(piece._replace(shape=shape + FOLLOWS, reach=piece.end, options=()) for piece in pieces[1:])]


def _with_flags(source: Normalised, raw: np.ndarray) -> Normalised:
    """Regional indicators are folded to letters, but side by side they show as a country's flag."""
    _, starts, ends = ragged.runs(np.flatnonzero((raw >= 0x1F1E6) & (raw <= 0x1F1FF)), source.bounds)
    together = (ends - starts > 1) & (source.origins[ends - 1] - source.origins[starts] == ends - 1 - starts)
    code_points = source.code_points.copy()
    code_points[ragged.ranges(starts[together], (ends - starts)[together])] = ord("⚑")
    return replace(source, code_points=code_points)


def _cases(raw: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    upper = ((raw >= ord("A")) & (raw <= ord("Z"))) | ((raw >= ord("À")) & (raw <= ord("Þ")))
    totals = ragged.bounds_of(upper)
    count, first = totals[ends] - totals[starts], upper[starts]
    return np.select([count == 0, (count == 1) & first, count == ends - starts], [LOWER, TITLE, CAPITALS], MIXED_CASE)
