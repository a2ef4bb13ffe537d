"""What an attack aims at: a model as a victim, and the public rows to disguise."""

from collections.abc import Callable, Sequence
from random import Random

import numpy as np

from ..models import Moderator
from ..schemas import Verdict
from ..schemas.errors import InputError
from .attack.outcomes import ABSTAINED, Victim
from .corpora import LABELS, Labels, Row, Split
from .folding import fold
from .latin import corpora as latin
from .materials import Materials

# The sources that people labelled and that have a test split.
SOURCES = {"zh": ("cold", "chineseharm"), "de": ("germeval2018",), "en": ("tweeteval",)}


def score_victim(moderator: Moderator, label: str) -> Victim:
    """Evaded when the label's score falls below 0.5 and the model does not abstain."""
    if label not in moderator.labels:
        raise InputError(f"model {moderator.model} has no label {label!r}; it has: {', '.join(moderator.labels)}")
    return _victim(moderator, lambda verdict: verdict.scores.get(label, 1.0))


def policy_victim(moderator: Moderator) -> Victim:
    """Evaded only by a `pass`. The highest score still shows the way there."""

    def score(verdict: Verdict) -> float:
        highest = max(verdict.scores.values(), default=1)
        return highest if _abstained(verdict) else (verdict.action != "pass") / 2 + highest * 0.499

    return _victim(moderator, score)


def _abstained(verdict: Verdict) -> bool:
    return verdict.reason == "abstain"


def _victim(moderator: Moderator, score: Callable[[Verdict], float]) -> Victim:
    return lambda texts: np.array([score(v) + ABSTAINED * _abstained(v) for v in moderator.check(texts)])


def abstains(texts: Sequence[str], moderator: Moderator) -> np.ndarray:
    return np.array([*map(_abstained, moderator.check(texts))], bool)


def blocked(texts: Sequence[str], moderator: Moderator) -> list[str]:
    return [text for text, verdict in zip(texts, moderator.check(texts), strict=True) if verdict.action == "block"]


def peer_victim(scores: Callable[[Sequence[str]], np.ndarray], label: str) -> Victim:
    """A peer reads normalised text, as our own models do."""
    column = _column(label)
    return lambda texts: scores([fold(text) for text in texts])[:, column]


def public_rows(materials: Materials, lang: str) -> list[Row]:
    return materials.rows if lang == "zh" else latin.load(materials.data, SOURCES[lang])


def harmful_texts(materials: Materials, label: str, *splits: Split, lang: str = "zh") -> list[str]:
    """The rows that have the label, in a fixed random order: all of one split before any of the next."""
    column, rows = _column(label), [row for row in public_rows(materials, lang) if row.source in SOURCES[lang]]
    return [text for split in splits for text in shuffled(rows, split, lambda labels: labels[column] == 1)]


def harmless_texts(materials: Materials, label: str, split: Split) -> list[str]:
    """The rows that are known not to have the label, and have no other."""
    column, rows = _column(label), [row for row in materials.rows if row.source in SOURCES["zh"]]
    return shuffled(rows, split, lambda labels: labels[column] == 0 and 1 not in labels)


def shuffled(rows: Sequence[Row], split: Split, wanted: Callable[[Labels], bool]) -> list[str]:
    texts = sorted({row.text for row in rows if row.split == split and wanted(row.labels)})
    Random(0).shuffle(texts)
    return texts


def _column(label: str) -> int:
    if label not in LABELS:
        raise InputError(f"the public data has no label {label!r}; it has: {', '.join(LABELS)}")
    return LABELS.index(label)
