"""A user's labelled comments, as evaluation, calibration and fine-tuning take them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

ANY = "any"  # harmful, without saying how


@dataclass(frozen=True)
class Labelled:
    ids: list[str]
    texts: list[str]
    langs: list[str | None]
    scenes: list[str | None]
    lines: list[int]
    labels: list[str]  # the model's, then the new ones that the file names
    truth: np.ndarray  # float32 [rows, labels]: 0, 1, or NaN where the file does not say
    harmful: np.ndarray  # bool [rows]: whether the row has any label, be it unnamed
    skipped: int = 0  # bad rows that the user chose to leave out

    def __len__(self) -> int:
        return len(self.texts)

    def has_unnamed_harm(self) -> bool:
        return bool((self.harmful & ~(self.truth == 1).any(1)).any())

    def select(self, rows: Sequence[int]) -> "Labelled":
        lists = {name: [getattr(self, name)[i] for i in rows] for name in ("ids", "texts", "langs", "scenes", "lines")}
        at = np.asarray(rows, np.intp)
        return replace(self, **lists, truth=self.truth[at], harmful=self.harmful[at])
