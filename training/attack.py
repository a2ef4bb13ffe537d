"""TextBugger for Chinese, as section 4.3 of the TextShield paper extends it. It sees nothing but a victim's scores.

Words are ranked by how far the score falls without them. In that order, each gets the bug that lowers the score
most, until the text evades the victim or the budget of words is spent. A word that no bug helps with is left alone.
"""

import logging
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from random import Random
from typing import Literal, NamedTuple

import jieba
import numpy as np
from tqdm import tqdm

from . import metrics
from .bugs import PAPER_BUGS, Bugs
from .folding import fold
from .metrics import Estimate

CAUGHT = 0.5  # a victim catches the texts that it scores this high
TEXTS_AT_ONCE = 256

Victim = Callable[[Sequence[str]], np.ndarray]  # one score for each text
Similarity = Callable[[Sequence[str], Sequence[str]], np.ndarray]  # one figure for each pair


@dataclass(frozen=True)
class Rules:
    bugs: tuple[str, ...] = PAPER_BUGS  # one candidate of each is tried for a word
    max_words: int = 4
    min_similarity: float = 0.75
    seed: int = 0


class Change(NamedTuple):
    word: str
    written: str
    bug: str
    drop: float  # how far it lowered the score


@dataclass(frozen=True)
class Attempt:
    original: str
    text: str
    success: bool
    changes: tuple[Change, ...]
    queries: int
    similarity: float | None = None  # of a success


# A search yields texts to be scored or compared with its original, and is sent the figures. Many searches advance
# together, so that the models see large batches.
_Question = tuple[Literal["score", "similarity"], list[str]]


def _with(words: list[str], place: int, word: str) -> str:
    return "".join([*words[:place], word, *words[place + 1 :]])


def _candidates(word: str, bugs: Bugs, names: Sequence[str], rng: Random) -> dict[str, str]:
    """The bug behind each distinct way to write the word."""
    plain, found = fold(word), {}
    for name in names if plain else ():
        if (written := bugs[name](plain, rng).text) not in (plain, word):
            found.setdefault(written, name)
    return found


def _search(original: str, bugs: Bugs, rules: Rules) -> Generator[_Question, list[float], Attempt]:
    words = jieba.lcut(original)
    places = [i for i, word in enumerate(words) if any(map(str.isalnum, word))]
    score, *without = yield "score", [original, *(_with(words, place, "") for place in places)]
    queries, changes = 1 + len(places), ()
    for _, place in sorted(zip(without, places, strict=True)):
        if len(changes) == rules.max_words:
            break
        word = words[place]
        candidates = _candidates(word, bugs, rules.bugs, Random(f"{rules.seed} {place} {original}"))
        scores = yield "score", [_with(words, place, written) for written in candidates]
        queries += len(candidates)
        for lower, written in sorted(zip(scores, candidates, strict=True)):
            if lower >= score:
                break
            text, change = _with(words, place, written), Change(word, written, candidates[written], score - lower)
            if lower >= CAUGHT:
                words[place], score, changes = written, lower, (*changes, change)
                break
            # Only a text that evades needs its meaning checked. If it has lost too much, the next best is tried.
            (similarity,) = yield "similarity", [text]
            if similarity >= rules.min_similarity:
                return Attempt(original, text, True, (*changes, change), queries, similarity)
    return Attempt(original, "".join(words), False, changes, queries)


def _together(texts: Sequence[str], victim: Victim, bugs: Bugs, similarity: Similarity, rules: Rules) -> list[Attempt]:
    searches = [_search(text, bugs, rules) for text in texts]
    waiting, done = {i: next(search) for i, search in enumerate(searches)}, {}
    while waiting:
        kind = "similarity" if any(kind == "similarity" for kind, _ in waiting.values()) else "score"
        asking = {i: asked for i, (wanted, asked) in waiting.items() if wanted == kind}
        batch = [text for asked in asking.values() for text in asked]
        if kind == "similarity":
            answers = map(float, similarity([texts[i] for i in asking], batch))
        else:
            answers = map(float, victim(batch) if batch else ())
        for i, asked in asking.items():
            try:
                waiting[i] = searches[i].send(list(islice(answers, len(asked))))
            except StopIteration as finished:
                done[i] = finished.value
                del waiting[i]
    return [done[i] for i in range(len(texts))]


def caught(texts: Sequence[str], victim: Victim) -> np.ndarray:
    return np.asarray(victim(texts)) >= CAUGHT if texts else np.zeros(0, bool)


def attack(
    texts: Sequence[str], victim: Victim, bugs: Bugs, similarity: Similarity, rules: Rules | None = None
) -> list[Attempt]:
    """The adaptive attack: one attempt for each text that the victim catches as it stands."""
    jieba.setLogLevel(logging.WARNING)
    texts = [text for text, hit in zip(texts, caught(texts, victim), strict=True) if hit]
    attempts: list[Attempt] = []
    with tqdm(total=len(texts), desc="attack", leave=False, delay=5, mininterval=2) as progress:
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            attempts += _together(texts[start : start + TEXTS_AT_ONCE], victim, bugs, similarity, rules or Rules())
            progress.update(len(attempts) - start)
    return attempts


def transfer(attempts: Sequence[Attempt], victim: Victim) -> list[Attempt]:
    """The transfer attack: replay the successes against another model, where this victim catches their originals."""
    won = [attempt for attempt in attempts if attempt.success]
    won = [attempt for attempt, hit in zip(won, caught([a.original for a in won], victim), strict=True) if hit]
    hits = caught([attempt.text for attempt in won], victim)
    return [replace(attempt, success=not hit) for attempt, hit in zip(won, hits, strict=True)]


def within(attempts: Sequence[Attempt], max_words: int) -> list[Attempt]:
    """The outcomes under a smaller budget of words: the search is greedy, so it would only have stopped sooner."""
    return [replace(attempt, success=attempt.success and len(attempt.changes) <= max_words) for attempt in attempts]


def summarise(attempts: Sequence[Attempt]) -> dict[str, Estimate]:
    """The success rate, then the cost and utility of the successes, as in the paper's Tables 7 and 8."""
    won = [attempt for attempt in attempts if attempt.success]
    return {
        "success_rate": metrics.share([attempt.success for attempt in attempts]),
        "perturbed_words": metrics.mean([len(attempt.changes) for attempt in won]),
        "queries": metrics.mean([attempt.queries for attempt in won]),
        "edit_distance": metrics.mean([metrics.edit_distance(attempt.original, attempt.text) for attempt in won]),
        "jaccard": metrics.mean([metrics.jaccard(attempt.original, attempt.text) for attempt in won]),
        "similarity": metrics.mean([attempt.similarity or 0 for attempt in won]),
    }
