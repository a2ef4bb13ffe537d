"""Ways to disguise one word: the 15 bug variants of the TextShield paper's Table 1, and those that it lacks."""

import string
from collections.abc import Callable, Sequence
from functools import cache, partial
from random import Random

from opencc import OpenCC
from pypinyin import lazy_pinyin

from .confusions import Confusions, Table
from .folding import fold
from .pairs import GAP, NOISE, PART, Pair, align_word, join, same, stand_for
from .seed_data import terms
from .sounds import HAN, emoji_words, readings

PAPER_BUGS = (
    "Insert",
    *(f"PyConvert/{i}" for i in range(1, 6)),
    *("Split/1", "Split/2", "Sim2Trad/1", "Sim2Trad/2"),
    *(f"GlyphSim/{i}" for i in range(1, 4)),
    *("PhoneticSim/1", "PhoneticSim/2"),
)
EXTRA_BUGS = ("Initials", "NearSound", "Picture", "Martian", "Radical", "Swap", "Mixture")
KEY_WORDS = 4  # disguised in each text
COMMON_NOISE = "&*#@.-_~/|+=^%$·!,。、'`\\  "
_TONED = {"a": "āáǎà", "e": "ēéěè", "i": "īíǐì", "o": "ōóǒò", "u": "ūúǔù"}
_LATIN_TWINS = dict(zip("acehiklmopstvxy", "асенікιморѕтνху", strict=True))  # Cyrillic and Greek

Change = Callable[[str, Random], Pair]


@cache
def _traditional(word: str) -> str:
    return _converter().convert(word)


@cache
def _converter() -> OpenCC:
    return OpenCC("s2t")


@cache
def _polyphonic(word: str) -> list[str]:
    return lazy_pinyin(word, errors=list)  # pyright: ignore[reportArgumentType]


def _syllables(word: str) -> list[str]:
    known = [readings().get(character, [character]) for character in word]
    return _polyphonic(word) if len(word) == 2 and any(len(k) > 1 for k in known) else [k[0] for k in known]


class Bugs:
    """`bugs[name](word, rng)` disguises a normalised word. Where the bug cannot apply, the word comes back as it is."""

    def __init__(self, confusions: Confusions) -> None:
        self._confusions = c = confusions
        self._stand_ins = {fold(term.plain): term.stand_ins for term in terms()}
        self._emoji = {word: symbol for symbol, word in emoji_words().items()}
        self._symbols = list(emoji_words())
        shapes = {key: c.look_alikes.get(key, "") * 3 + c.radicals.get(key, "") for key in c.look_alikes | c.radicals}
        noisy, swap = self._noisy, self._substitution
        self._changes: dict[str, Change] = {
            "Insert": noisy(lambda word, _: same(word)),
            "PyConvert/1": self._pinyin,
            "PyConvert/2": noisy(self._pinyin),
            "PyConvert/3": partial(self._misspelt, "drop"),
            "PyConvert/4": partial(self._misspelt, "swap"),
            "PyConvert/5": partial(self._misspelt, "substitute"),
            "Split/1": self._split,
            "Split/2": noisy(partial(self._split, every=False)),
            "Sim2Trad/1": self._traditional,
            "Sim2Trad/2": noisy(self._traditional),
            "GlyphSim/1": swap(shapes, 0),
            "GlyphSim/2": swap(shapes, 1),
            "GlyphSim/3": noisy(swap(shapes, 1)),
            "PhoneticSim/1": swap(c.sound_alikes, 0.5),
            "PhoneticSim/2": noisy(swap(c.sound_alikes, 0.3)),
            "Initials": self._initials,
            "NearSound": swap(c.near_sounds, 0.15),
            "Picture": self._picture,
            "Martian": swap(c.martian, 1),
            "Radical": swap(c.radicals, 0.5),
            "Swap": lambda word, _: Pair(word[1::-1] + word[2:], word),
            "Mixture": self._mixture,
            "StandIn": self._stand_in,
            "Spaced": self._spaced,
            "Drop": self._drop,
        }

    def __getitem__(self, name: str) -> Change:
        return self._changes[name]

    def disguise(self, text: str, spans: Sequence[tuple[int, int]], names: Sequence[str], rng: Random) -> str:
        """Some of the spans, or some pairs of characters if there are none, each with one of the named bugs."""
        if not spans:
            spans = [(i, i + 2) for i in range(0, len(text), 2) if len(HAN.findall(text[i : i + 2])) == 2]
            spans = rng.sample(spans, min(len(spans), KEY_WORDS // 2))
        for start, end in sorted(rng.sample(spans, min(len(spans), KEY_WORDS)), reverse=True):
            word = fold(text[start:end])
            if (written := self[rng.choice(names)](word, rng).text) != word:
                text = text[:start] + written + text[end:]
        return text

    def noise(self, rng: Random) -> str:
        pools = (COMMON_NOISE, self._confusions.noise, string.ascii_lowercase, string.digits, self._symbols, "丶丨丿灬")
        return rng.choice(rng.choices(pools, (45, 22, 16, 8, 7, 2))[0])

    def _noisy(self, change: Change) -> Change:
        def noisy(word: str, rng: Random) -> Pair:
            written, aim = change(word, rng)
            at = rng.randint(1, max(len(written) - 1, 1))
            mark = PART if aim[at : at + 1] == PART else NOISE
            return Pair(written[:at] + self.noise(rng) + written[at:], aim[:at] + mark + aim[at:])

        return noisy

    @staticmethod
    def _substitution(table: Table, more: float) -> Change:
        """Change one character, and each other one with the chance `more`."""

        def substitute(word: str, rng: Random) -> Pair:
            places = [i for i, character in enumerate(word) if character in table]
            written = list(word)
            rng.shuffle(places)
            for n, i in enumerate(places):
                if n == 0 or rng.random() < more:
                    written[i] = rng.choice(table[word[i]])
            return Pair("".join(written), word)

        return substitute

    def _pinyin(self, word: str, rng: Random) -> Pair:
        pieces = [*map(stand_for, _syllables(word), word)]
        if rng.random() < 0.5:
            pieces[:-1] = [stand_for(f"{w} ", aim[0]) if HAN.match(aim) else Pair(w, aim) for w, aim in pieces[:-1]]
        written, aim = join(pieces)
        if rng.random() < 0.04:
            written = "".join(rng.choice(_TONED.get(letter, letter) + letter) for letter in written)
        return Pair(written, aim)

    def _misspelt(self, how: str, word: str, rng: Random) -> Pair:
        written, aim = self._pinyin(word, rng)
        tails = [i for i in range(len(aim)) if aim[i] == PART and written[i] != " "]
        if not tails:
            return Pair(written, aim)
        at = rng.choice(tails)
        if how == "drop":
            return Pair(written[:at] + written[at + 1 :], aim[:at] + aim[at + 1 :])
        if how == "swap":
            return Pair(written[: at - 1] + written[at] + written[at - 1] + written[at + 1 :], aim)
        at -= rng.random() < 0.4
        letter = written[at]
        twins = [_LATIN_TWINS.get(letter, letter), chr(ord(letter) - ord("a") + ord("𝐚"))] if letter.isascii() else []
        twin = rng.choice([*twins, {"i": "1", "o": "0", "a": "@", "e": "3", "g": "9"}.get(letter, "x")])
        return Pair(written[:at] + twin + written[at + 1 :], aim)

    def _split(self, word: str, rng: Random, every: bool = True) -> Pair:
        splits = self._confusions.splits
        places = [i for i, character in enumerate(word) if character in splits]
        places = places if every else rng.sample(places, min(len(places), 1))
        return join(stand_for(rng.choice(splits[c]) if i in places else c, c) for i, c in enumerate(word))

    def _traditional(self, word: str, _: Random) -> Pair:
        written = _traditional(word)
        return Pair(written, word) if len(written) == len(word) else same(word)

    def _initials(self, word: str, rng: Random) -> Pair:
        plain = rng.randrange(len(word)) if len(word) > 1 and rng.random() < 0.5 else None
        return Pair("".join(word[i] if i == plain else s[0] for i, s in enumerate(_syllables(word))), word)

    def _picture(self, word: str, rng: Random) -> Pair:
        if len(word) <= 2 and word in self._emoji:
            return Pair(self._emoji[word].ljust(len(word), GAP), word)
        return self._substitution(self._confusions.pictures, 0.4)(word, rng)

    def _mixture(self, word: str, rng: Random) -> Pair:
        names = ("PyConvert/1", "PhoneticSim/1", "GlyphSim/1", "Split/1", "Picture", "NearSound", "Insert", None)
        chosen = rng.choices(names, (4, 4, 2, 1, 1, 1, 1, 5), k=len(word))
        return join(self[name](c, rng) if name else same(c) for c, name in zip(word, chosen, strict=True))

    def _stand_in(self, word: str, rng: Random) -> Pair:
        return _aligned(rng.choice(self._stand_ins[word]), word) if word in self._stand_ins else same(word)

    def _spaced(self, word: str, rng: Random) -> Pair:
        noise = self.noise(rng) * rng.choice((1, 1, 1, 2, 3))
        return Pair(noise.join(word), (NOISE * len(noise)).join(word))

    def _drop(self, word: str, rng: Random) -> Pair:
        """Leave out, or star out, a character that the rest of the word implies."""
        if len(word) < 2:
            return same(word)
        at = rng.randrange(1, len(word))
        return Pair(word[:at] + (GAP if len(word) > 2 and rng.random() < 0.6 else "*") + word[at + 1 :], word)


_aligned = cache(align_word)
