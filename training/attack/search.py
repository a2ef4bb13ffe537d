"""The greedy search that every attack shares.

In ranked order, each word gets the candidate that lowers the score most, until the text evades the victim or a budget
is spent. A word that no candidate helps with is left alone.
"""

import sys
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from random import Random
from typing import Literal

from tqdm import tqdm

from .candidates import Candidates
from .constraints import Constraints
from .outcomes import ABSTAINED, CAUGHT, Attempt, Change, Victim, caught
from .ranking import Ranking
from .words import Words, replaced, word_places

TEXTS_AT_ONCE = 256


@dataclass(frozen=True)
class Method:
    cut: Callable[[str], Words]
    ranking: Ranking
    candidates: Candidates
    constraints: Constraints


@dataclass(frozen=True)
class Rules:
    max_words: int = 4
    max_tries: int | None = None  # words to try, changed or not
    max_queries: int | None = None  # for one text. Those that rank its words count, but are never cut short.
    seed: int = 0


# A search yields texts to be scored or compared with its original, and is sent the figures. Many searches advance
# together, so that the models see large batches.
_Question = tuple[Literal["score", "similarity"], list[str]]


def _allowed(words: Words, place: int, method: Method, rng: Random) -> Generator[_Question, list[float], dict]:
    """The bug behind each distinct way to write the word that the constraints allow."""
    constraints, found = method.constraints, {}
    for candidate in method.candidates(words, place, rng):
        if candidate.written != words[place] and constraints.allows(words, place, candidate):
            found.setdefault(*candidate)
    if not constraints.screen:
        return found
    alike = yield "similarity", [replaced(words, place, written) for written in found]
    return dict(each for each, near in zip(found.items(), alike, strict=True) if near >= constraints.min_similarity)


def _search(original: str, method: Method, rules: Rules) -> Generator[_Question, list[float], Attempt]:
    words = method.cut(original)
    places = word_places(words)
    score, *probed = yield "score", [original, *method.ranking.probes(words, places)]
    queries, most, changes = 1 + len(probed), rules.max_queries or sys.maxsize, ()
    stopped = None  # the last text that would have evaded, had the victim not abstained
    for _, place in sorted(zip(method.ranking.keys(words, places, probed), places, strict=True))[: rules.max_tries]:
        if len(changes) == rules.max_words or queries >= most:
            break
        bugs = yield from _allowed(words, place, method, Random(f"{rules.seed} {place} {original}"))
        candidates = list(bugs)[: most - queries]
        scores = yield "score", [replaced(words, place, written) for written in candidates]
        queries += len(candidates)
        options = [
            (lower, replaced(words, place, written), Change(words[place], written, bugs[written], score - lower))
            for lower, written in sorted(zip(scores, candidates, strict=True))
        ]
        for lower, text, change in options:
            if ABSTAINED <= lower < ABSTAINED + CAUGHT:
                stopped = Attempt(original, text, False, (*changes, change), queries)
        for lower, text, change in options:
            if lower >= score:
                break
            if lower >= CAUGHT:
                words[place], score, changes = change.written, lower, (*changes, change)
                break
            # A text that evades has its meaning checked. If it has lost too much, the next best is tried.
            (similarity,) = yield "similarity", [text]
            if max(similarity, 0) >= method.constraints.min_similarity:
                return Attempt(original, text, True, (*changes, change), queries, similarity)
    return replace(stopped, queries=queries) if stopped else Attempt(original, "".join(words), False, changes, queries)


def _together(texts: Sequence[str], victim: Victim, method: Method, rules: Rules) -> list[Attempt]:
    searches = [_search(text, method, rules) for text in texts]
    waiting, done = {i: next(search) for i, search in enumerate(searches)}, {}
    while waiting:
        kind = "similarity" if any(kind == "similarity" for kind, _ in waiting.values()) else "score"
        asking = {i: asked for i, (wanted, asked) in waiting.items() if wanted == kind}
        batch = [text for asked in asking.values() for text in asked]
        if kind == "similarity":
            originals = [texts[i] for i, asked in asking.items() for _ in asked]
            answers = map(float, method.constraints.similarity(originals, batch))
        else:
            answers = map(float, victim(batch) if batch else ())
        for i, asked in asking.items():
            try:
                waiting[i] = searches[i].send(list(islice(answers, len(asked))))
            except StopIteration as finished:
                done[i] = finished.value
                del waiting[i]
    return [done[i] for i in range(len(texts))]


def attack(texts: Sequence[str], victim: Victim, method: Method, rules: Rules | None = None) -> list[Attempt]:
    """The adaptive attack: one attempt for each text that the victim catches as it stands."""
    texts = [text for text, hit in zip(texts, caught(texts, victim), strict=True) if hit]
    attempts: list[Attempt] = []
    with tqdm(total=len(texts), desc="attack", leave=False, delay=5, mininterval=2) as progress:
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            attempts += _together(texts[start : start + TEXTS_AT_ONCE], victim, method, rules or Rules())
            progress.update(len(attempts) - start)
    return attempts
