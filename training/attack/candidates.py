"""Other ways to write one word of a text."""

import string
from collections.abc import Callable, Mapping, Sequence
from random import Random
from typing import NamedTuple

from ..bugs import Bugs
from ..folding import fold
from .words import Words, replaced

MASK = "\ue000"  # stands for the word that a masked language model is to fill in
LOOK_ALIKES = {"a": "@", "b": "6", "e": "3", "g": "9", "i": "1", "l": "1", "o": "0", "s": "$", "t": "7", "z": "2"}
KEYBOARDS = {"en": ("qwertyuiop", "asdfghjkl", "zxcvbnm"), "de": ("qwertzuiopü", "asdfghjklöä", "yxcvbnm")}


class Candidate(NamedTuple):
    written: str
    bug: str


Candidates = Callable[[Words, int, Random], list[Candidate]]  # for the word at a place
Bug = Callable[[str, Random], str]  # gives the word back where it cannot apply
Neighbours = Callable[[str], Sequence[str]]  # the words nearest in meaning
Fill = Callable[[Sequence[str]], Sequence[Sequence[str]]]  # the likeliest words for the MASK in each text


def chinese(bugs: Bugs, names: Sequence[str], draws: int) -> Candidates:
    """TextBugger as section 4.3 of the TextShield paper extends it."""

    def candidates(words: Words, place: int, rng: Random) -> list[Candidate]:
        plain = fold(words[place])
        drawn = [Candidate(bugs[name](plain, rng).text, name) for name in names for _ in range(draws) if plain]
        return [candidate for candidate in drawn if candidate.written != plain]

    return candidates


def drawn_from(bugs: Mapping[str, Bug], draws: int) -> Candidates:
    return lambda words, place, rng: [
        Candidate(bug(words[place], rng), name) for name, bug in bugs.items() for _ in range(draws)
    ]


def _inside(word: str, rng: Random, length: int, change: Callable[[str], str]) -> str:
    """Change `length` characters. The first and the last stay, which keeps a word readable."""
    if len(word) < length + 2:
        return word
    at = rng.randrange(1, len(word) - length)
    return word[:at] + change(word[at : at + length]) + word[at + length :]


def _swap(word: str, rng: Random) -> str:
    return _inside(word, rng, 2, lambda pair: pair[::-1])


def _delete(word: str, rng: Random) -> str:
    return _inside(word, rng, 1, lambda _: "")


CHARACTER_BUGS: dict[str, Bug] = {
    "Swap": _swap,
    "Insert": lambda word, rng: _inside(word, rng, 0, lambda _: rng.choice(string.ascii_lowercase)),
    "Delete": _delete,
}


def spelling_bugs(lang: str) -> dict[str, Bug]:
    """The four bugs of the original TextBugger that misspell a word."""
    keys = {key: row[max(i - 1, 0) : i] + row[i + 1 : i + 2] for row in KEYBOARDS[lang] for i, key in enumerate(row)}

    def substitute(word: str, rng: Random) -> str:
        at = rng.randrange(len(word))
        others = LOOK_ALIKES.get(word[at].lower(), "") * 2 + keys.get(word[at].lower(), "")
        return word[:at] + rng.choice(others or word[at]) + word[at + 1 :]

    def space(word: str, rng: Random) -> str:
        return _inside(word, rng, 0, lambda _: " ")

    return {"Insert": space, "Delete": _delete, "Swap": _swap, "Sub-C": substitute}


def cased_like(word: str, model: str) -> str:
    return word.upper() if model.isupper() and len(model) > 1 else word.capitalize() if model[0].isupper() else word


def similar_word(neighbours: Neighbours) -> Bug:
    """TextBugger's fifth bug, Sub-W."""
    return lambda word, rng: cased_like(rng.choice(near), word) if (near := neighbours(word.lower())) else word


def masked(fill: Fill, draws: int, space: str) -> Candidates:
    """A masked language model's likeliest words in place of the word, to its left and to its right."""

    def candidates(words: Words, place: int, _: Random) -> list[Candidate]:
        word = words[place]
        forms = {"Replace": MASK, "InsertLeft": MASK + space + word, "InsertRight": word + space + MASK}
        context = [piece.replace(MASK, "") for piece in words]
        fillings = fill([replaced(context, place, form) for form in forms.values()])
        return [
            Candidate(form.replace(MASK, new), name)
            for (name, form), likeliest in zip(forms.items(), fillings, strict=True)
            for new in [new for new in likeliest if new.casefold() != word.casefold()][:draws]
        ]

    return candidates
