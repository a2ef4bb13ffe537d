"""One exported NMT in front of several classifiers, which an attack asks about many of the same rows."""

import numpy as np

from ...models import ragged
from ...models.engine import Engine, OnnxEngine, Outputs
from ...models.normaliser import CHARACTER, PAD
from ...models.repository import CORRECTED, LENGTHS, POSITIONS, STEP_OUTPUTS, UNRESOLVED, Repository


class SharedCorrector:
    """The outputs of a repository's NMT. Each distinct row is translated once."""

    def __init__(self, repository: Repository, threads: int) -> None:
        self._engine, self._ensemble = OnnxEngine(repository, threads), repository.manifest.ensembles[0].name
        self._known: dict[bytes, np.ndarray] = {}  # [corrected length, 4]: three ids and the position

    def __call__(self, ids: np.ndarray) -> Outputs:
        keys = [row[row[:, CHARACTER] != PAD].tobytes() for row in ids]
        if new := {key: i for i, key in enumerate(keys) if key not in self._known}:
            outputs = self._engine.infer(self._ensemble, ids[list(new.values())])
            for key, row, (length,) in zip(
                new, np.dstack([outputs[CORRECTED], outputs[POSITIONS]]), outputs[LENGTHS], strict=True
            ):
                self._known[key] = row[:length]
        rows = [self._known[key] for key in keys]
        lengths = np.array([len(row) for row in rows], np.int32)
        flat = np.concatenate([*rows, np.zeros((1, 4), np.int32)])  # the last serves a batch of empty rows
        padded = ragged.pad(flat, ragged.bounds_of(lengths)[:-1], lengths)
        padded = np.pad(padded, [(0, 0), (0, int(not lengths.any())), (0, 0)])
        return {
            CORRECTED: padded[:, :, :3],
            POSITIONS: padded[:, :, 3],
            LENGTHS: lengths[:, None],
            UNRESOLVED: np.zeros_like(lengths)[:, None],
        }


class Behind:
    """The engine of a repository without a corrector, as it would answer behind the shared one."""

    def __init__(self, corrector: SharedCorrector, classifier: Engine) -> None:
        self._corrector, self._classifier = corrector, classifier

    def infer(self, ensemble: str, ids: np.ndarray) -> Outputs:
        outputs = self._corrector(ids)
        # Most bugs in one word are corrected to the same row.
        distinct, places = np.unique(outputs[CORRECTED], axis=0, return_inverse=True)
        scored = self._classifier.infer(ensemble, distinct)
        return outputs | {name: scored[name][places.ravel()] for name in STEP_OUTPUTS["classifier"]}

    async def ainfer(self, ensemble: str, ids: np.ndarray) -> Outputs:
        return self.infer(ensemble, ids)
