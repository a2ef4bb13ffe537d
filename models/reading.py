"""One ensemble's reading of a batch: cut it into rows for the engine, and put the answers back together."""

import math
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ..schemas import Edit
from ..schemas.manifest import Ensemble
from . import ragged
from .engine import Outputs
from .normaliser import CHARACTER, Normalised, Normaliser
from .repository import CORRECTED, EVIDENCE, LENGTHS, POSITIONS, SCORES, UNRESOLVED

# Padded positions in one request. Larger requests spread Triton's fixed cost; smaller ones stay in the CPU's cache.
REQUEST_POSITIONS = 16384
# A character is part of a span when its evidence is this far from the comment's mean towards its peak.
SPAN_LEVEL = 0.5
# No more unresolved characters than this raise a score, so that a disguise alone is no offence.
COUNTED_CHARACTERS = 3

T = TypeVar("T")
# Work that needs an engine yields (ensemble, rows) requests and is sent their outputs, so that one piece of
# code serves both blocking and async callers.
Steps = Generator[list[tuple[str, np.ndarray]], list[Outputs], T]


@dataclass(frozen=True)
class Reading:
    source: Normalised
    ids: np.ndarray  # [source positions, 3]
    scores: np.ndarray  # [texts, labels], the highest of any window
    unresolved: np.ndarray  # [texts]: the most unresolved characters in any window
    corrected: np.ndarray  # code points, flat
    positions: np.ndarray  # the source position of each, ascending
    bounds: np.ndarray  # of the corrected texts
    evidence: np.ndarray  # [corrected positions, labels]

    def source_ranges(self, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The source behind corrected ranges, with what was deleted after them: all of "bi", not only its "b"."""
        limits = self.source.bounds[ragged.owners(self.bounds, starts) + 1]
        following = np.append(self.positions, len(self.ids))[ends]
        return self.positions[starts], np.clip(following, self.positions[ends - 1] + 1, limits)

    def edits(self) -> list[list[Edit]]:
        source = self.source
        changed = np.bincount(self.positions, minlength=len(self.ids)) != 1
        changed[self.positions[self.corrected != source.code_points[self.positions]]] = True
        edits: list[list[Edit]] = [[] for _ in range(len(self.scores))]
        if not changed.any():
            return edits
        # One original character can be several normalised ones; an edit takes all of them or none.
        touched = np.zeros(source.original_bounds[-1], bool)
        touched[source.origins[changed]] = True
        owners, starts, ends = ragged.runs(np.flatnonzero(touched[source.origins]), source.bounds)
        text = ragged.to_text(self.corrected)
        for owner, (start, end), first, last in zip(
            owners.tolist(),
            source.original_spans(owners, starts, ends).tolist(),
            np.searchsorted(self.positions, starts).tolist(),
            np.searchsorted(self.positions, ends).tolist(),
            strict=True,
        ):
            edits[owner].append({"start": start, "end": end, "text": text[first:last]})
        return edits

    def spans(self, texts: np.ndarray, labels: np.ndarray) -> list[tuple[int, list[int]]]:
        """(text, original span) for the stretches that speak most for each given text's label."""
        lengths = np.diff(self.bounds)[texts]
        places = ragged.ranges(self.bounds[texts], lengths)
        evidence = self.evidence[places, np.repeat(labels, lengths)].astype(np.float64)
        bounds = ragged.bounds_of(lengths)
        peak = ragged.reduce(np.maximum, evidence, bounds)
        mean = ragged.reduce(np.add, evidence, bounds) / np.maximum(lengths, 1)
        level = np.minimum(mean + SPAN_LEVEL * (peak - mean), peak)
        owners, starts, ends = ragged.runs(places[evidence >= np.repeat(level, lengths)], self.bounds)
        spans = self.source.original_spans(owners, *self.source_ranges(starts, ends))
        return list(zip(owners.tolist(), spans.tolist(), strict=True))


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


def _group(lengths: np.ndarray, max_rows: int) -> list[np.ndarray]:
    """Row numbers for each request, sorted by length so that little is padding."""
    order = np.argsort(-lengths, kind="stable")
    groups, start = [], 0
    while start < len(order):
        size = min(max(REQUEST_POSITIONS // int(lengths[order[start]]), 1), max_rows)
        groups.append(order[start : start + size])
        start += size
    return groups


def read(texts: Sequence[str], normaliser: Normaliser, ensemble: Ensemble) -> Steps[Reading]:
    source = normaliser.normalise(texts)
    ids = normaliser.encode(source.code_points, source.bounds)
    rows = _cut(source.bounds, ensemble.window)
    groups = _group(rows.lengths, ensemble.max_batch_size)
    answers = yield [
        (ensemble.name, ragged.pad(ids, rows.starts[group], rows.lengths[group], ensemble.pad_to)) for group in groups
    ]

    scores = np.zeros((len(rows.starts), len(ensemble.labels)), np.float32)
    unresolved, counts = np.zeros((2, len(rows.starts)), np.intp)
    kept = []
    for group, answer in zip(groups, answers, strict=True):
        scores[group], unresolved[group] = answer[SCORES], answer[UNRESOLVED][:, 0]
        places = answer[POSITIONS]
        owned = np.arange(places.shape[1]) < answer[LENGTHS]
        owned &= (places >= rows.owned_from[group, None]) & (places < rows.owned_to[group, None])
        counts[group] = np.count_nonzero(owned, axis=1)
        kept.append(np.flatnonzero(owned))

    # What the corrector could not read may hide evidence, and the classifier alone would take that for its absence.
    odds = np.array([math.exp(ensemble.suspicion * n) for n in range(COUNTED_CHARACTERS + 1)], np.float32)
    odds = odds.take(unresolved, mode="clip")[:, None]
    scores *= odds / (1 + scores * (odds - 1))

    row_bounds = ragged.bounds_of(counts)
    characters, positions = np.zeros((2, row_bounds[-1]), np.intp)
    evidence = np.zeros((row_bounds[-1], len(ensemble.labels)), np.float32)
    for group, answer, cells in zip(groups, answers, kept, strict=True):
        target = ragged.ranges(row_bounds[group], counts[group])
        characters[target] = answer[CORRECTED].ravel().take(cells * 3 + CHARACTER)
        positions[target] = answer[POSITIONS].ravel().take(cells)
        evidence[target] = answer[EVIDENCE].reshape(-1, len(ensemble.labels)).take(cells, axis=0)
    positions += np.repeat(rows.starts, counts)

    # A kept character may be outside the vocabulary, so its code point comes from the source.
    unchanged = characters == ids[:, CHARACTER][positions]
    return Reading(
        source=source,
        ids=ids,
        scores=ragged.reduce(np.maximum, scores, rows.bounds),
        unresolved=ragged.reduce(np.maximum, unresolved, rows.bounds),
        corrected=np.where(unchanged, source.code_points[positions], normaliser.tables.characters[characters]),
        positions=positions,
        bounds=row_bounds[rows.bounds],
        evidence=evidence,
    )
