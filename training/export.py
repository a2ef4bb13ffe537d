"""Write a trained model into a Triton model repository, as a new version."""

import hashlib
import tempfile
from pathlib import Path

import onnx
from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2

from ..models.repository import (
    CORRECTED,
    IDS,
    STEP_OUTPUTS,
    Repository,
    Step,
    activate,
    step_name,
    version_manifest,
)
from ..schemas.manifest import Ensemble, Manifest
from .graphs import graph
from .trained import SUMMARY, WEIGHTS, Trained, weights

MAX_BATCH_SIZE = 1024
# A GPU earns its keep on large batches. Triton merges only requests of one length, so rows are padded to few lengths.
GPU_PAD_TO = 32
GPU_QUEUE_MICROSECONDS = 2000
_TYPES: dict[int, str] = {onnx.TensorProto.INT32: "TYPE_INT32", onnx.TensorProto.FLOAT: "TYPE_FP32"}


def _tensors(values: list[onnx.ValueInfoProto]) -> list[dict]:
    return [
        {
            "name": value.name,
            "data_type": _TYPES[value.type.tensor_type.elem_type],
            "dims": [dim.dim_value or -1 for dim in value.type.tensor_type.shape.dim[1:]],
        }
        for value in values
    ]


def _configs(name: str, graphs: dict[Step, bytes], gpu: bool) -> dict[str, dict]:
    configs, steps, outputs, inputs = {}, [], [], []
    for step, content in graphs.items():
        parsed = onnx.load_from_string(content).graph
        inputs = _tensors(list(parsed.input))
        configs[step_name(name, step)] = config = {
            "backend": "onnxruntime",
            "input": inputs,
            "output": _tensors(list(parsed.output)),
            "instance_group": [{"count": 2 if gpu else 1}],
        }
        if gpu:
            config["dynamic_batching"] = {"max_queue_delay_microseconds": GPU_QUEUE_MICROSECONDS}
        else:
            config["parameters"] = {"intra_op_thread_count": {"string_value": "1"}}
        outputs += config["output"]
        steps.append(
            {
                "model_name": step_name(name, step),
                "model_version": 1,
                "input_map": {IDS: CORRECTED if steps else IDS},
                "output_map": {output: output for output in STEP_OUTPUTS[step]},
            }
        )
    ensemble = {"platform": "ensemble", "input": inputs, "output": outputs, "ensemble_scheduling": {"step": steps}}
    return configs | {name: ensemble}


def export(trained: Trained, path: Path, *, gpu: bool = False) -> str:
    """Add the model to the repository at `path` and make it current. Until then the old version goes on serving."""
    summary = trained.summary
    graphs: dict[Step, bytes] = {
        step: graph(network, step, None if gpu else summary.ranges[step]) for step, network in trained.networks.items()
    }
    digest = hashlib.sha256(summary.model_dump_json().encode())
    for content in (*graphs.values(), *(array.tobytes() for array in vars(trained.tables).values())):
        digest.update(content)
    name = f"{summary.recipe.name}{'-gpu' * gpu}-{digest.hexdigest()[:8]}"
    ensemble = Ensemble(
        name=name,
        languages=["zh"],
        labels=list(summary.thresholds),
        window=summary.recipe.window,
        max_batch_size=MAX_BATCH_SIZE,
        pad_to=GPU_PAD_TO if gpu else 1,
        suspicion=summary.recipe.suspicion,
        thresholds=summary.thresholds,
    )
    manifest = Manifest(version=name, ensembles=[ensemble])

    path.mkdir(parents=True, exist_ok=True)
    # Triton takes every folder in a repository for a model, so they are made beside it and moved in whole.
    with tempfile.TemporaryDirectory(prefix=f".{path.resolve().name}-", dir=path.resolve().parent) as folder:
        staged = Repository(Path(folder), manifest)
        configs = _configs(name, graphs, gpu)
        for model, config in configs.items():
            (staged.path / model / "1").mkdir(parents=True)
            message = model_config_pb2.ModelConfig(name=model, max_batch_size=MAX_BATCH_SIZE, **config)  # pyright: ignore
            (staged.path / model / "config.pbtxt").write_text(text_format.MessageToString(message), encoding="utf-8")
        for step, content in graphs.items():
            staged.graph(name, step).write_bytes(content)
            staged.graph(name, step).with_name(WEIGHTS).write_bytes(weights(trained.networks[step]))
        trained.tables.save(staged.tables(name))
        staged.tables(name).with_name(SUMMARY).write_text(summary.model_dump_json(indent=1), encoding="utf-8")
        for model in configs:  # the ensemble last, after its steps
            if not (path / model).exists():
                (staged.path / model).rename(path / model)
        (listing := version_manifest(staged.path, name)).write_text(manifest.model_dump_json(indent=1) + "\n")
        listing.replace(version_manifest(path, name))
    activate(path, name)
    return name
