"""Cut a batch's characters or words into rows for the engine, and put the answers back together."""

import math
from collections.abc import Generator
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

import numpy as np

from ..schemas.manifest import Ensemble
from . import ragged
from .engine import Outputs
from .repository import ABSTAIN, CORRECTED, EVIDENCE, LENGTHS, POSITIONS, SCORES, UNRESOLVED

# Padded positions in one request. Larger requests spread Triton's fixed cost; smaller ones stay in the CPU's cache.
REQUEST_POSITIONS = 16384
# No more unresolved characters than this raise a score, so that a disguise alone is no offence.
COUNTED_CHARACTERS = 3
FRACTIONS = 4  # of a character. The slight doubts that plain text leaves come to less than one

T = TypeVar("T")
# Work that needs an engine yields (model, rows) requests and is sent their outputs, so that one piece of
# code serves both blocking and async callers.
Steps = Generator[list[tuple[str, np.ndarray]], list[Outputs], T]


@dataclass(frozen=True)
class Answers:
    scores: np.ndarray  # [texts, labels], the highest of any window
    abstains: np.ndarray  # [texts]
    unresolved: np.ndarray  # [texts], the most of any window
    written: np.ndarray  # the corrected ids, flat, [corrected positions, columns]
    positions: np.ndarray  # the input position behind each, ascending
    bounds: np.ndarray  # of the corrected texts
    evidence: np.ndarray  # [corrected positions, labels]


@dataclass(frozen=True)
class _Windows:
    """Overlapping rows that cover each text. Every position is owned by one row, away from that row's cut edges."""

    starts: np.ndarray
    lengths: np.ndarray
    owned_from: np.ndarray  # relative to the row
    owned_to: np.ndarray
    bounds: np.ndarray  # each text's rows


def _cut(bounds: np.ndarray, window: int) -> _Windows:
    margin = window // 8
    stride = window - 2 * margin
    lengths = np.diff(bounds)
    counts = np.maximum(-((2 * margin - lengths) // stride), lengths > 0)
    offsets = ragged.ranges(np.zeros_like(counts), counts) * stride
    remaining = np.repeat(lengths, counts) - offsets
    return _Windows(
        starts=np.repeat(bounds[:-1], counts) + offsets,
        lengths=np.minimum(remaining, window),
        owned_from=np.where(offsets > 0, margin, 0),
        owned_to=np.where(remaining > window, window - margin, window),
        bounds=ragged.bounds_of(counts),
    )


def group_rows(lengths: np.ndarray, max_rows: int, positions: int = REQUEST_POSITIONS) -> list[np.ndarray]:
    """Row numbers for each request, sorted by length so that little is padding."""
    order = np.argsort(-lengths, kind="stable")
    groups, start = [], 0
    while start < len(order):
        size = min(max(positions // int(lengths[order[start]]), 1), max_rows)
        groups.append(order[start : start + size])
        start += size
    return groups


def suspected(scores: np.ndarray, unresolved: np.ndarray, suspicion: float) -> np.ndarray:
    """With so much added to the log-odds for each unresolved character."""
    odds = _odds(suspicion).take((unresolved * FRACTIONS).astype(np.intp), mode="clip")[:, None]
    return scores * odds / (1 + scores * (odds - 1))


@cache
def _odds(suspicion: float) -> np.ndarray:
    """A table, because NumPy's vectorised `exp` may round a value differently by its place in the batch."""
    steps = range(COUNTED_CHARACTERS * FRACTIONS + 1)
    return np.array([math.exp(suspicion * step / FRACTIONS) for step in steps], np.float32)


def infer(ids: np.ndarray, bounds: np.ndarray, ensemble: Ensemble, columns: int) -> Steps[Answers]:
    """`columns` are those of the corrected ids. A corrector alone gives scores and evidence of 0."""
    rows = _cut(bounds, ensemble.window)
    groups = group_rows(rows.lengths, ensemble.max_batch_size)
    answers = yield [
        (ensemble.name, ragged.pad(ids, rows.starts[group], rows.lengths[group], ensemble.pad_to)) for group in groups
    ]

    scores = np.zeros((len(rows.starts), len(ensemble.labels)), np.float32)
    unresolved, (counts, abstains) = np.zeros(len(scores), np.float32), np.zeros((2, len(scores)), np.intp)
    kept = []
    for group, answer in zip(groups, answers, strict=True):
        scores[group], unresolved[group] = answer.get(SCORES, 0), answer[UNRESOLVED][:, 0]
        if ABSTAIN in answer:
            abstains[group] = answer[ABSTAIN][:, 0] >= 0.5
        places = answer[POSITIONS]
        owned = np.arange(places.shape[1]) < answer[LENGTHS]
        owned &= (places >= rows.owned_from[group, None]) & (places < rows.owned_to[group, None])
        counts[group] = np.count_nonzero(owned, axis=1)
        kept.append(np.flatnonzero(owned))

    # What the corrector could not read may hide evidence, and the classifier alone would take that for its absence.
    scores = suspected(scores, unresolved, ensemble.suspicion)

    row_bounds = ragged.bounds_of(counts)
    written, positions = np.zeros((row_bounds[-1], columns), np.int32), np.zeros(row_bounds[-1], np.intp)
    evidence = np.zeros((row_bounds[-1], len(ensemble.labels)), np.float32)
    for group, answer, cells in zip(groups, answers, kept, strict=True):
        target = ragged.ranges(row_bounds[group], counts[group])
        written[target] = answer[CORRECTED].reshape(-1, columns).take(cells, axis=0)
        positions[target] = answer[POSITIONS].ravel().take(cells)
        if EVIDENCE in answer:
            evidence[target] = answer[EVIDENCE].reshape(-1, len(ensemble.labels)).take(cells, axis=0)
    positions += np.repeat(rows.starts, counts)
    scores, abstains, unresolved = (ragged.reduce(np.maximum, x, rows.bounds) for x in (scores, abstains, unresolved))
    return Answers(
        scores,
        (abstains > 0) & (scores.max(1) < 0.5),
        unresolved,
        written,
        positions,
        row_bounds[rows.bounds],
        evidence,
    )
