"""What an attack aims at: a model as a victim, and the public rows to disguise."""

from collections.abc import Callable, Sequence
from random import Random

import numpy as np

from ..models import Moderator
from ..schemas.errors import InputError
from .attack import Victim
from .corpora import LABELS, Labels, Split
from .folding import fold
from .materials import Materials

# The sources that people labelled and that have a test split.
SOURCES = ("cold", "chineseharm")


def score_victim(moderator: Moderator, label: str) -> Victim:
    """Evaded when the label's score falls below 0.5."""
    if label not in moderator.labels:
        raise InputError(f"model {moderator.model} has no label {label!r}; it has: {', '.join(moderator.labels)}")
    return lambda texts: np.array([verdict.scores.get(label, 1.0) for verdict in moderator.check(texts)])


def policy_victim(moderator: Moderator) -> Victim:
    """Evaded only by a `pass`. The highest score still shows the way there."""

    def scores(texts: Sequence[str]) -> np.ndarray:
        verdicts = moderator.check(texts)
        return np.array([(v.action != "pass") / 2 + max(v.scores.values(), default=1) * 0.499 for v in verdicts])

    return scores


def blocked(texts: Sequence[str], moderator: Moderator) -> list[str]:
    return [text for text, verdict in zip(texts, moderator.check(texts), strict=True) if verdict.action == "block"]


def peer_victim(scores: Callable[[Sequence[str]], np.ndarray], label: str) -> Victim:
    """A peer reads normalised text, as our own models do."""
    column = _column(label)
    return lambda texts: scores([fold(text) for text in texts])[:, column]


def harmful_texts(materials: Materials, label: str, *splits: Split) -> list[str]:
    """The rows that have the label, in a fixed random order: all of one split before any of the next."""
    column = _column(label)
    return [text for split in splits for text in _shuffled(materials, split, lambda labels: labels[column] == 1)]


def harmless_texts(materials: Materials, label: str, split: Split) -> list[str]:
    """The rows that are known not to have the label, and have no other."""
    column = _column(label)
    return _shuffled(materials, split, lambda labels: labels[column] == 0 and 1 not in labels)


def _shuffled(materials: Materials, split: Split, wanted: Callable[[Labels], bool]) -> list[str]:
    texts = sorted({row.text for source in SOURCES for row in materials.select(source, split) if wanted(row.labels)})
    Random(0).shuffle(texts)
    return texts


def _column(label: str) -> int:
    if label not in LABELS:
        raise InputError(f"the public data has no label {label!r}; it has: {', '.join(LABELS)}")
    return LABELS.index(label)
