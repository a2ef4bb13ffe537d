"""Triton's `onnxruntime` backend, written for its Python backend, which is the only one in NVIDIA's wheel.

Triton runs a copy of this file in its own environment, so it imports nothing of TextShield.
"""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import triton_python_backend_utils as triton  # pyright: ignore[reportMissingImports]


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        config = json.loads(args["model_config"])
        self._inputs = [tensor["name"] for tensor in config["input"]]
        self._outputs = [tensor["name"] for tensor in config["output"]]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(os.environ["TEXTSHIELD_THREADS"])
        options.enable_mem_pattern = False  # it keeps a plan for every input shape, without bound
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        graph = Path(args["model_repository"], args["model_version"], "model.onnx")
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])

    def execute(self, requests: list[Any]) -> list[Any]:
        return [self._answer(request) for request in requests]

    def _answer(self, request: Any) -> Any:
        feed = {name: triton.get_input_tensor_by_name(request, name).as_numpy() for name in self._inputs}
        try:
            results = self._session.run(self._outputs, feed)
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            return triton.InferenceResponse(error=triton.TritonError(str(error)))
        pairs = zip(self._outputs, results, strict=True)
        return triton.InferenceResponse([triton.Tensor(name, np.ascontiguousarray(array)) for name, array in pairs])
