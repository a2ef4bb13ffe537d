"""What a Moderator needs of an engine, and the engine that runs the graphs in this process."""

import asyncio
from pathlib import Path
from typing import Protocol, cast

import numpy as np

from ..schemas.errors import InferenceError, RepositoryError
from .repository import CORRECTED, IDS, STEP_OUTPUTS, Repository, step_name

Outputs = dict[str, np.ndarray]


class Engine(Protocol):
    """Runs an ensemble, or a user's classifier, on padded rows. Raises EngineUnavailable or InferenceError."""

    def infer(self, ensemble: str, ids: np.ndarray) -> Outputs: ...

    async def ainfer(self, ensemble: str, ids: np.ndarray) -> Outputs: ...


class OnnxEngine:
    def __init__(self, repository: Repository, threads: int = 1, profile: Path | None = None) -> None:
        """With `profile`, a folder, ONNX Runtime times every node until `end_profiling`."""
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4  # failures are raised; its log would repeat them
        options.enable_mem_pattern = False  # it keeps a plan for every input shape, without bound
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._chains: dict[str, list[onnxruntime.InferenceSession]] = {}
        for ensemble in repository.manifest.ensembles:
            for step in STEP_OUTPUTS:
                path = repository.graph(ensemble.name, step)
                if profile:
                    options.enable_profiling, options.profile_file_prefix = True, str(profile / path.parts[-3])
                try:
                    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
                except Exception as error:  # ONNX Runtime's errors share no narrower base
                    raise RepositoryError(f"cannot load {path}: {error}") from error
                apart = step == "classifier" and ensemble.classifier_batch_size
                self._chains.setdefault(step_name(ensemble.name, step) if apart else ensemble.name, []).append(session)

    def infer(self, ensemble: str, ids: np.ndarray) -> Outputs:
        outputs: Outputs = {}
        for session in self._chains[ensemble]:
            names = [output.name for output in session.get_outputs()]
            try:
                results = session.run(names, {IDS: outputs.get(CORRECTED, ids)})
            except Exception as error:
                raise InferenceError(f"{ensemble} failed: {error}") from error
            outputs.update(zip(names, cast(list[np.ndarray], results), strict=True))
        return outputs

    async def ainfer(self, ensemble: str, ids: np.ndarray) -> Outputs:
        return await asyncio.to_thread(self.infer, ensemble, ids)

    def end_profiling(self) -> list[Path]:
        return [Path(session.end_profiling()) for chain in self._chains.values() for session in chain]
