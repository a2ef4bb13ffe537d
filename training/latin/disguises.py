"""The ways in which people hide German and English words from a filter."""

import re
import string
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from random import Random

from ...models.lexicon import LANGUAGES
from .vocabulary import latin_folds, terms

WORDS = re.compile(r"(?<![\w@/.'])[A-Za-zÄÖÜäöüß]{3,}(?![\w']|://|\.\w)")
KEY_WORDS = 3  # disguised in each text
_LEET = {
    "a": "4@",
    "b": "8",
    "e": "33€",
    "g": "96",
    "i": "11!|",
    "l": "1|I",
    "o": "0",
    "s": "5$$z",
    "t": "7+",
    "u": "v",
}
_SOUNDS = (
    "f>ph ph>f ck>k ck>kk ck>q ck>cc ck>x c>k k>c s>z z>s u>oo oo>u i>y y>i y>ie i>ee ee>i er>a er>ah ing>in ou>u "
    "e>a a>e o>u o>a i>e u>o t>d d>t sch>sh tz>z z>ts ei>ai eu>oi ä>ae ö>oe ü>ue ä>a ö>o ü>u ä>e ü>y ß>s ie>i v>f f>v"
)
_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")


@cache
def _twins() -> dict[str, list[str]]:
    twins = defaultdict(list)
    for code, plain in latin_folds().items():
        if code > 0x7F and len(plain) == 1:
            twins[plain] += [chr(code)] * (12 if 0x370 <= code < 0x460 else 1)
    return twins


@cache
def _stand_ins() -> dict[str, list[str]]:
    return {term.forms[0]: term.stand_ins for lang in LANGUAGES for term in terms(lang) if term.stand_ins}


@cache
def rude_words() -> frozenset[str]:
    rude = ("mild", "noun", "adj", "curse")
    return frozenset(form for lang in LANGUAGES for term in terms(lang) if term.kind in rude for form in term.forms)


def _some(word: str, rng: Random, choices: Callable[[str], Sequence[str]]) -> str:
    places = [i for i, letter in enumerate(word) if choices(letter.lower())]
    chosen = rng.sample(places, min(len(places), rng.choice((1, 1, 2, 3, 9))))
    return "".join(rng.choice(choices(letter.lower())) if i in chosen else letter for i, letter in enumerate(word))


def _between(word: str, rng: Random, gaps: Sequence[str], everywhere: float) -> str:
    gap, i = rng.choice(gaps), rng.randrange(1, len(word))
    return gap.join(word) if rng.random() < everywhere else word[:i] + gap + word[i:]


def _repeat(word: str, rng: Random) -> str:
    chosen = rng.sample(range(len(word)), rng.choice((1, 1, 2)))
    return "".join(letter * rng.randint(2, 5) if i in chosen else letter for i, letter in enumerate(word))


def _mask(word: str, rng: Random) -> str:
    start = rng.choice((1, 1, rng.randrange(1, len(word) - 1)))
    size = min(rng.choice((1, 1, 1, 2, 2, 3)), len(word) - start - (rng.random() < 0.85))
    return word[:start] + rng.choice("******#_") * size + word[start + size :]


def _swap(word: str, rng: Random) -> str:
    i = rng.randrange(len(word) - 1)
    return word[:i] + word[i + 1] + word[i] + word[i + 2 :]


def _delete(word: str, rng: Random) -> str:
    i = rng.randrange(rng.random() < 0.8, len(word))
    return word[:i] + word[i + 1 :]


def _insert(word: str, rng: Random) -> str:
    i = rng.randint(1, len(word))
    return word[:i] + rng.choice(string.ascii_lowercase * 3 + string.digits) + word[i:]


def _mistype(word: str, rng: Random) -> str:
    i = rng.randrange(1, len(word))
    row = next((row for row in _ROWS if word[i].lower() in row), "aou")
    near = row[max(row.find(word[i].lower()) - 1, 0) :][:3] + "x"
    return word[:i] + rng.choice(near) + word[i + 1 :]


def _sound(word: str, rng: Random) -> str:
    if (known := _stand_ins().get(word.lower())) and rng.random() < 0.6:
        return rng.choice(known)
    if rng.random() < 0.15:
        return word[0] + re.sub("[aeiou]", "", word[1:])
    rules = [rule.split(">") for rule in _SOUNDS.split() if rule.partition(">")[0] in word]
    return word.replace(*rng.choice(rules), 1) if rules else word  # pyright: ignore[reportCallIssue]


BUGS: dict[str, Callable[[str, Random], str]] = {
    "leetspeak": lambda word, rng: _some(word, rng, lambda letter: _LEET.get(letter, "")),
    "spaced letters": lambda word, rng: _between(word, rng, " ", 0.65),
    "signs between letters": lambda word, rng: _between(word, rng, [*"..--__*/~,'🔥", "**", " . ", " - "], 0.5),
    "homoglyphs": lambda word, rng: _some(word, rng, lambda letter: _twins().get(letter, ())),
    "invisible characters": lambda word, rng: _between(word, rng, "\u200b\u200c\u200d\u2060\u00ad\ufeff", 0.3),
    "repeats": _repeat,
    "masking stars": _mask,
    "swap": _swap,
    "delete": _delete,
    "insert": _insert,
    "wrong key": _mistype,
    "sound-alike": _sound,
}
KINDS = (*BUGS, "run together")
_WEIGHTS = (3, 2, 1.5, 0.1, 0.1, 2, 2, 3, 3, 3, 1.5, 3)  # in training; the normaliser alone undoes two of the kinds


def any_bug(word: str, rng: Random) -> str:
    first, second = rng.choices(list(BUGS.values()), _WEIGHTS, k=2)
    written = first(word, rng)
    if rng.random() < 0.1 and written.isalpha() and len(written) > 3:
        written = second(written, rng)
    return "".join(rng.choice((c.upper(), c)) for c in written) if rng.random() < 0.04 else written


def key_words(text: str, rng: Random, count: int) -> list[re.Match[str]]:
    """In order: the rude words, which are the ones that people hide, and others up to `count`, long ones first."""
    found = list(WORDS.finditer(text))
    found.sort(key=lambda word: (word[0].lower() not in rude_words(), rng.random() / min(len(word[0]), 6) ** 2))
    return sorted(found[:count], key=re.Match.start)


def disguise(text: str, kind: str, rng: Random) -> str:
    """The text with its key words in one kind of disguise."""
    for word in reversed(key_words(text, rng, KEY_WORDS)):
        before, after = text[: word.start()], text[word.end() :]
        if kind in BUGS:
            text = before + BUGS[kind](word[0], rng) + after
        else:
            text = (
                before + word[0] + after[1:] if re.match(r" \w", after) else before.removesuffix(" ") + word[0] + after
            )
    return text
