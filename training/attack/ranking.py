"""In which order an attack takes a text's words."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from .words import Words, replaced

Attention = Callable[[str], np.ndarray]  # how much of it each character of a text gets


class Ranking(NamedTuple):
    probes: Callable[[Words, list[int]], list[str]]  # the texts whose scores it needs
    keys: Callable[[Words, list[int], list[float]], Sequence[float]]  # from those, one for each place; lowest first


def by_deletion() -> Ranking:
    """Black box: by how far the score falls without the word."""
    return Ranking(lambda words, places: [replaced(words, place, "") for place in places], lambda _, __, left: left)


def by_attention(attention: Attention) -> Ranking:
    """White box: by the attention that the victim pays to the word. It costs no query."""

    def keys(words: Words, places: list[int], _: list[float]) -> list[float]:
        weights, starts = attention("".join(words)), [0, *accumulate(map(len, words))]
        return [-weights[starts[place] : starts[place + 1]].sum() for place in places]

    return Ranking(lambda _, __: [], keys)
