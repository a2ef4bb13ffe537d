"""Batches of texts of about one length, because the paper's networks pay for padding."""

from collections.abc import Callable
from functools import lru_cache
from random import Random
from typing import TypeVar

import numpy as np

WINDOW = 50  # the paper's longest sequence
POOLED_BATCHES = 8

T = TypeVar("T")


def by_length(draw: Callable[[Random], T], length: Callable[[T], int], rows: int) -> Callable[[int], list[T]]:
    """The batch for each step. It depends on the step alone, so an interrupted run goes on as it would have."""

    @lru_cache(1)
    def pool(number: int) -> list[list[T]]:
        rng = Random(number)
        drawn = sorted((draw(rng) for _ in range(POOLED_BATCHES * rows)), key=length)
        return rng.sample([drawn[i : i + rows] for i in range(0, len(drawn), rows)], POOLED_BATCHES)

    return lambda step: pool(step // POOLED_BATCHES)[step % POOLED_BATCHES]


def widen(rows: np.ndarray, spare: int = 0) -> np.ndarray:
    """Pad by at least `spare`, to one of a few lengths: the CPU's LSTM kernel is compiled for each shape."""
    more = spare + -(rows.shape[1] + spare) % 4
    return np.pad(rows, [(0, 0), (0, more), *[(0, 0)] * (rows.ndim - 2)])
