"""Remember what a slow model says of each text."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")


def memoised(compute: Callable[[list[str]], Iterable[T]]) -> Callable[[Sequence[str]], list[T]]:
    """`compute` gets only the texts that it has not seen, shortest first, so that its batches need little padding."""
    known: dict[str, T] = {}

    def remembered(texts: Sequence[str]) -> list[T]:
        if new := sorted({text for text in texts if text not in known}, key=lambda text: (len(text), text)):
            known.update(zip(new, compute(new), strict=True))
        return [known[text] for text in texts]

    return remembered
