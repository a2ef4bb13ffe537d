"""Find a policy's terms in the normalised and the corrected text of a batch."""

from collections.abc import Sequence

import numpy as np
from ahocorasick_rs import AhoCorasick, Implementation

from ..schemas.errors import PolicyError
from . import ragged
from .normaliser import Folder
from .reading import Reading

_IN_WORD = np.array([chr(code).isalnum() for code in range(0x250)] + [False])

Match = tuple[int, int, int]  # original start, original end, term


class Terms:
    def __init__(self, terms: Sequence[str], normaliser: Folder) -> None:
        patterns = [pattern.strip() for pattern in normaliser.normalise(terms).texts()]
        if "" in patterns:
            raise PolicyError(f"the term {terms[patterns.index('')]!a} is empty once normalised")
        self._automaton = AhoCorasick(patterns, implementation=Implementation.ContiguousNFA)

    def find(self, reading: Reading) -> dict[int, list[Match]]:
        """The matches in each text that has any."""
        source = reading.source
        terms, starts, ends = self._search(source.code_points, source.bounds)
        # Only a text that the corrector changed can hold more.
        more_terms, more_starts, more_ends = self._search_changed(reading)
        terms, starts, ends = np.append(terms, more_terms), np.append(starts, more_starts), np.append(ends, more_ends)
        owners = ragged.owners(source.bounds, starts)
        found: dict[int, list[Match]] = {}
        spans = source.original_spans(owners, starts, ends).tolist()
        for owner, (start, end), term in zip(owners.tolist(), spans, terms.tolist(), strict=True):
            found.setdefault(owner, []).append((start, end, term))
        return found

    def _search_changed(self, reading: Reading) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        lengths = np.diff(reading.bounds)
        changed = lengths != np.diff(reading.source.bounds)
        replaced = np.flatnonzero(reading.corrected != reading.source.code_points[reading.positions])
        changed[ragged.owners(reading.bounds, replaced)] = True
        places = ragged.ranges(reading.bounds[:-1][changed], lengths[changed])
        terms, starts, ends = self._search(reading.corrected[places], ragged.bounds_of(lengths[changed]))
        return terms, *reading.source_ranges(places[starts], places[ends - 1] + 1)

    def _search(self, code_points: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        matches = self._automaton.find_matches_as_indexes(ragged.to_text(code_points), overlapping=True)
        terms, starts, ends = np.array(matches, np.intp).reshape(-1, 3).T
        owners = ragged.owners(bounds, starts)

        def splits_word(cuts: np.ndarray) -> np.ndarray:
            """Latin terms match whole words only: "sb" is not in "usb"."""
            sides = code_points.take(np.stack([cuts - 1, cuts], 1), mode="clip")
            inside = (cuts > bounds[owners]) & (cuts < bounds[owners + 1])
            return inside & _IN_WORD.take(sides, mode="clip").all(axis=1)

        valid = (ends <= bounds[owners + 1]) & ~splits_word(starts) & ~splits_word(ends)
        return terms[valid], starts[valid], ends[valid]
