"""What an attack aims at: a model as a victim, and the public rows to disguise."""

from collections.abc import Callable, Sequence
from random import Random

import numpy as np

from ..models import Moderator
from ..schemas.errors import InputError
from .attack import Victim
from .corpora import LABELS, Split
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
    """The rows that have the label, in a fixed random order."""
    column = _column(label)
    rows = (row for source in SOURCES for split in splits for row in materials.select(source, split))
    texts = sorted({row.text for row in rows if row.labels[column] == 1})
    Random(0).shuffle(texts)
    return texts


def _column(label: str) -> int:
    if label not in LABELS:
        raise InputError(f"the public data has no label {label!r}; it has: {', '.join(LABELS)}")
    return LABELS.index(label)
