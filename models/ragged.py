"""Helpers for a batch of texts held as one flat array. Text i is `array[bounds[i]:bounds[i + 1]]`."""

import numpy as np


def to_code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.int32)


def to_text(code_points: np.ndarray) -> str:
    return code_points.astype(np.int32, copy=False).tobytes().decode("utf-32-le")


def bounds_of(lengths: np.ndarray) -> np.ndarray:
    bounds = np.zeros(len(lengths) + 1, np.intp)
    np.cumsum(lengths, out=bounds[1:])
    return bounds


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The concatenation of arange(start, start + length) for each pair."""
    bounds = bounds_of(lengths)
    return np.repeat(starts - bounds[:-1], lengths) + np.arange(bounds[-1])


def owners(bounds: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """The text that holds each position."""
    return np.searchsorted(bounds, positions, "right") - 1


def reduce(operation: np.ufunc, values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Reduce each text's values along the first axis; an empty text gives 0."""
    filled = bounds[:-1] < bounds[1:]
    reduced = operation.reduceat(values, bounds[:-1][filled])
    result = np.zeros((len(filled), *values.shape[1:]), reduced.dtype)
    result[filled] = reduced
    return result


def runs(positions: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Group sorted positions into consecutive runs within one text: (text, start, end) of each."""
    owner = owners(bounds, positions)
    breaks = np.ones(len(positions) + 1, bool)
    breaks[1:-1] = (positions[1:] - positions[:-1] > 1) | (owner[1:] != owner[:-1])
    return owner[breaks[:-1]], positions[breaks[:-1]], positions[breaks[1:]] + 1


def pad(ids: np.ndarray, starts: np.ndarray, lengths: np.ndarray, multiple: int = 1) -> np.ndarray:
    """Slices of flat [positions, columns] ids as zero-padded rows, [rows, longest, columns]."""
    columns = np.arange(-(-lengths.max() // multiple) * multiple)
    rows = ids.take(starts[:, None] + columns, axis=0, mode="clip")
    rows[columns >= lengths[:, None]] = 0
    return rows
