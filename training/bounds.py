"""Exact (Clopper-Pearson) bounds on a share. NumPy alone, so that `evaluate` and `calibrate` need no `train` extra."""

import math
from typing import Any, NamedTuple

import numpy as np


class Rate(NamedTuple):
    """A share, its 95% interval and its sample size. All but `n` are None for an empty sample."""

    value: float | None
    low: float | None
    high: float | None
    n: int

    def __str__(self) -> str:
        return "–" if self.value is None else f"{self.value:.1%} ({self.low:.1%}–{self.high:.1%})"


def at_most(hits: int, n: int, share: float) -> float:
    """The chance of so few hits in n draws. `share` is strictly between 0 and 1."""
    steps = np.log((n - np.arange(hits)) / np.arange(1, hits + 1)) + math.log(share / (1 - share))
    return float(np.exp(n * math.log1p(-share) + np.append(0, np.cumsum(steps))).sum())


def upper(hits: int, n: int, risk: float) -> float:
    """The true share is above this with a chance of at most `risk`."""
    low, high = 0.0, 1.0
    for _ in range(30):
        middle = (low + high) / 2
        low, high = (middle, high) if at_most(hits, n, middle) > risk else (low, middle)
    return high


def lower(hits: int, n: int, risk: float) -> float:
    return 1 - upper(n - hits, n, risk)


def rows_needed(error_rate: float, risk: float) -> int:
    """The smallest sample that, without one error, shows errors to be no more common than this."""
    return math.ceil(math.log(risk) / math.log1p(-error_rate))


def rate(hits: np.ndarray) -> Rate:
    count, n = int(np.sum(hits)), len(hits)
    return Rate(count / n, lower(count, n, 0.025), upper(count, n, 0.025), n) if n else Rate(None, None, None, 0)


def as_json(value: Any) -> Any:
    """With each Rate as an object, where `json` would write a list."""
    if isinstance(value, dict):
        return {name: as_json(item) for name, item in value.items()}
    return value._asdict() if isinstance(value, Rate) else [*map(as_json, value)] if isinstance(value, list) else value
