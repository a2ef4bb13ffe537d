"""Exact (Clopper-Pearson) bounds on a share. NumPy alone, so that `evaluate` and `calibrate` need no `train` extra."""

import math
from typing import Any, NamedTuple

import numpy as np


class Estimate(NamedTuple):
    """A figure, its 95% interval and its sample size. What a sample is too small to give is None."""

    value: float | None
    low: float | None
    high: float | None
    n: int

    def show(self, decimals: int = 3) -> str:
        value, low, high = ("–" if number is None else f"{number:.{decimals}f}" for number in self[:3])
        return value if self.low is None else f"{value} ({low}–{high})"

    def __str__(self) -> str:
        """As a share."""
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


def rate(hits: np.ndarray) -> Estimate:
    count, n = int(np.sum(hits)), len(hits)
    if not n:
        return Estimate(None, None, None, 0)
    return Estimate(count / n, lower(count, n, 0.025), upper(count, n, 0.025), n)


def f1(truth: np.ndarray, found: np.ndarray) -> float | None:
    return float(2 * (truth & found).sum() / total) if (total := truth.sum() + found.sum()) else None


def as_json(value: Any) -> Any:
    """With each Estimate as an object, where `json` would write a list."""
    if isinstance(value, dict):
        return {name: as_json(item) for name, item in value.items()}
    if isinstance(value, Estimate):
        return value._asdict()
    return [*map(as_json, value)] if isinstance(value, list) else value
