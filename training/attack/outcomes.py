"""What an attack leaves behind, and its measures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .. import metrics
from ..bounds import Estimate

CAUGHT = 0.5  # a victim catches the texts that it scores this high
ABSTAINED = 2  # a victim adds this to the score of a text that it abstains on, which makes that text a dead end

Victim = Callable[[Sequence[str]], np.ndarray]  # one score for each text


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


def caught(texts: Sequence[str], victim: Victim) -> np.ndarray:
    return np.asarray(victim(texts)) >= CAUGHT if texts else np.zeros(0, bool)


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
