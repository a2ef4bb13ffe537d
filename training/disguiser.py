"""Disguise whole texts for training, as people do: mostly the words that give a comment away."""

import math
import string
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import accumulate
from pathlib import Path
from random import Random

from ahocorasick_rs import AhoCorasick, MatchKind

from .bugs import PAPER_BUGS, Bugs
from .corpora import Row, read_lines
from .folding import fold
from .pairs import Pair, join, same
from .seed_data import terms
from .sounds import HAN, emoji_words

PAPER_MIX = dict.fromkeys(PAPER_BUGS, 1.0)
FULL_MIX = PAPER_MIX | {
    **{"Insert": 2, "PyConvert/1": 3.5, "Split/1": 2, "Sim2Trad/1": 0.2, "Sim2Trad/2": 0.3, "GlyphSim/1": 2.5},
    **{"PyConvert/2": 1.3, "PyConvert/3": 1.5, "PyConvert/4": 1.3, "PyConvert/5": 1.3, "GlyphSim/3": 1.3},
    **{"GlyphSim/2": 2, "PhoneticSim/1": 9, "PhoneticSim/2": 1.5, "NearSound": 1.5, "Picture": 2, "Martian": 1.2},
    **{"Radical": 1, "Swap": 0.5, "Mixture": 3, "Spaced": 0.7, "Initials": 0.4},
}
# A key word is known well enough to be read from less.
KEY_WORD_EXTRAS = {"StandIn": 8, "Initials": 2, "Drop": 0.7}
_ENGLISH = "ok app wifi pdf usb vip ai cpu pro max the and is you not good love game bug team man so no hi she he me"
LEXICONS = ("lexicon-ldnoobw/zh", "lexicon-konsheng/色情类型.txt", "lexicon-konsheng/广告类型.txt")


def key_words(data: Path, rows: Iterable[Row], count: int = 2500) -> list[str]:
    """Listed terms, and the character pairs that lean most towards harmful training rows."""
    listed = [term.plain for term in terms()] + [word for name in LEXICONS for word in read_lines(data / name)]
    found: tuple[Counter[str], Counter[str]] = Counter(), Counter()
    for row in rows:
        if row.split == "train" and (0 in row.labels or 1 in row.labels):
            text = fold(row.text)
            found[1 in row.labels].update({text[i : i + 2] for i in range(len(text) - 1)})
    harmless, harmful = found

    def lean(pair: str) -> float:
        return math.log(harmful[pair]) * math.log((harmful[pair] + 1) / (harmless[pair] / 3 + 3))

    pairs = sorted((pair for pair in harmful if len(HAN.findall(pair)) == 2), key=lean, reverse=True)
    return sorted({word for word in (fold(word).strip() for word in listed + pairs[:count]) if HAN.search(word)})


class Disguiser:
    def __init__(self, bugs: Bugs, words: list[str], *, paper_only: bool = False) -> None:
        self.bugs = bugs
        self._words = AhoCorasick(words, matchkind=MatchKind.LeftmostLongest)
        ordinary = PAPER_MIX if paper_only else FULL_MIX
        self._mixes = [_cumulative(ordinary), _cumulative(ordinary if paper_only else ordinary | KEY_WORD_EXTRAS)]

    def key_spans(self, text: str) -> list[tuple[int, int]]:
        return [(start, end) for _, start, end in self._words.find_matches_as_indexes(text)]

    def __call__(self, text: str, rng: Random, heavy_share: float = 0.22) -> Pair:
        """Disguise a normalised text: a few words as a rule, and now and then most of it."""
        heavy = rng.random() < heavy_share
        keys = self.key_spans(text)
        count = len(text) * rng.uniform(0.15, 0.8) if heavy else rng.uniform(0, 2 + len(text) / 16)
        spans = [(start, end, True) for start, end in rng.sample(keys, len(keys) if heavy else min(len(keys), 3))]
        for _ in range(int(count) + (not keys)):
            start = rng.randrange(len(text) or 1)
            spans.append((start, start + rng.choice((1, 1, 2, 2, 2, 2, 3, 4)), False))

        # Half of all writers keep to one trick.
        habit = self._draw(False, rng) if rng.random() < 0.5 else None
        pieces, done = [], 0
        for start, end, is_key in sorted(spans, key=lambda span: (span[0], not span[2])):
            word = text[start:end]
            if start >= done and (is_key or len(HAN.findall(word)) == len(word) > 0):
                name = habit if habit and (heavy or rng.random() < 0.7) else self._draw(is_key, rng)
                pair = self.bugs[name](word, rng)
                if pair.written == word:
                    pair = self.bugs["PhoneticSim/1"](word, rng)
                pieces += [same(text[done:start]), pair]
                done = end
        return join([*pieces, same(text[done:])])

    def _draw(self, is_key: bool, rng: Random) -> str:
        names, weights = self._mixes[is_key]
        return rng.choices(names, cum_weights=weights)[0]


def decorate(pair: Pair, rng: Random) -> Pair:
    """Add what chat has and the corpora lack, and must be left alone: emoji, codes, links, English words."""
    kind = rng.random()
    if kind < 0.55:
        extra = rng.choice(_emoji()) * rng.choice((1, 1, 2, 3))
    elif kind < 0.8:
        extra = " ".join(rng.choices(_ENGLISH.split(), k=rng.randint(1, 4))).center(rng.choice((0, 12)))
    else:
        extra = "".join(rng.choices(string.ascii_lowercase + string.digits, k=rng.randint(5, 12)))
        extra = rng.choice((f"https://{extra[:6]}.com/{extra[3:]}", f"{extra}@qq.com", extra))
    places = [i for i, character in enumerate(pair.aim) if character in ",。!? "]
    at = rng.choice([*places, 0, len(pair.aim), len(pair.aim)])
    return Pair(*(side[:at] + extra + side[at:] for side in pair))


@cache
def _emoji() -> list[str]:
    return [symbol for symbol in emoji_words() if fold(symbol) == symbol]


def _cumulative(mix: Mapping[str, float]) -> tuple[list[str], list[float]]:
    return list(mix), list(accumulate(mix.values()))
