"""What an ensemble made of a batch, character by character."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ..schemas import Edit
from . import ragged
from .normaliser import Normalised

# A character is part of a span when its evidence is this far from the comment's mean towards its peak.
SPAN_LEVEL = 0.5


@dataclass(frozen=True)
class Reading:
    source: Normalised
    scores: np.ndarray  # [texts, labels], the highest of any window
    abstains: np.ndarray | None  # [texts]; None for a classifier that cannot
    unresolved: np.ndarray  # [texts]: the most unresolved characters or words in any window
    widths: np.ndarray  # [texts]: the characters or words in a window
    corrected: np.ndarray  # code points, flat
    positions: np.ndarray  # the source position of each, ascending
    bounds: np.ndarray  # of the corrected texts
    evidence: np.ndarray  # [corrected positions, labels]
    cased: list[str] | None = None  # what the classifier read, if not `corrected`

    def texts(self) -> list[str]:
        joined = ragged.to_text(self.corrected)
        return self.cased or [joined[start:end] for start, end in pairwise(self.bounds.tolist())]

    def source_ranges(self, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The source behind corrected ranges, with what was deleted after them: all of "bi", not only its "b"."""
        limits = self.source.bounds[ragged.owners(self.bounds, starts) + 1]
        following = np.append(self.positions, len(self.source.code_points))[ends]
        return self.positions[starts], np.clip(following, self.positions[ends - 1] + 1, limits)

    def edits(self) -> list[list[Edit]]:
        source = self.source
        changed = np.bincount(self.positions, minlength=len(self.source.code_points)) != 1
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
