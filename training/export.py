"""Write ensembles into a Triton model repository, as a new version."""

import fcntl
import glob
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import onnx
from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2

from ..models.engine import OnnxEngine
from ..models.normaliser import Folds
from ..models.repository import CORRECTED, IDS, MANIFEST, Repository, Step, activate, step_name, version_manifest
from ..schemas.manifest import Ensemble, Manifest
from .graphs import graph
from .trained import SUMMARY, WEIGHTS, Trained, weights

MAX_BATCH_SIZE = 1024
# A GPU earns its keep on large batches. Triton merges only requests of one length, so rows are padded to few lengths.
GPU_PAD_TO = 32
GPU_QUEUE_MICROSECONDS = 2000
_TYPES: dict[int, str] = {onnx.TensorProto.INT32: "TYPE_INT32", onnx.TensorProto.FLOAT: "TYPE_FP32"}


@dataclass(frozen=True)
class Bundle:
    """An ensemble that is ready to be written. Its name still lacks the hash."""

    ensemble: Ensemble
    tables: Folds
    graphs: dict[Step, bytes]
    extras: dict[tuple[Step | None, str], bytes]  # further files, beside a step's graph or the tables
    gpu: bool = False


def bundle(trained: Trained, *, gpu: bool = False, languages: list[str] | None = None) -> Bundle:
    summary, recipe = trained.summary, trained.summary.recipe
    ensemble = Ensemble(
        name=recipe.name + "-tuned" * summary.tuned,
        languages=languages or recipe.languages,
        labels=list(summary.thresholds),
        tokenisation=recipe.tokenisation,
        window=recipe.window,
        max_batch_size=MAX_BATCH_SIZE,
        pad_to=GPU_PAD_TO if gpu else 1,
        suspicion=getattr(recipe, "suspicion", 0),
        thresholds=summary.thresholds,
    )
    graphs: dict[Step, bytes] = {}
    extras: dict[tuple[Step | None, str], bytes] = {(None, SUMMARY): summary.model_dump_json(indent=1).encode()}
    for step, network in trained.networks.items():
        graphs[step] = graph(network, step, None if gpu else summary.ranges[step])
        extras[step, WEIGHTS] = weights(network)
    return Bundle(ensemble, trained.tables, graphs, extras, gpu)


def _tensors(values: Sequence[onnx.ValueInfoProto]) -> list[dict]:
    return [
        {
            "name": value.name,
            "data_type": _TYPES[value.type.tensor_type.elem_type],
            "dims": [dim.dim_value or -1 for dim in value.type.tensor_type.shape.dim[1:]],
        }
        for value in values
    ]


def _configs(ensemble: Ensemble, graphs: dict[Step, bytes], gpu: bool) -> dict[str, dict]:
    configs, steps, outputs = {}, [], []
    for step, content in graphs.items():
        parsed, model = onnx.load_from_string(content).graph, step_name(ensemble.name, step)
        configs[model] = config = {
            "max_batch_size": ensemble.max_batch_size,
            "backend": "onnxruntime",
            "input": _tensors(parsed.input),
            "output": _tensors(parsed.output),
            "instance_group": [{"count": 2 if gpu else 1}],
        }
        if gpu:
            config["dynamic_batching"] = {"max_queue_delay_microseconds": GPU_QUEUE_MICROSECONDS}
        else:
            config["parameters"] = {"intra_op_thread_count": {"string_value": "1"}}
        if step == "classifier" and ensemble.classifier_batch_size:
            config["max_batch_size"] = ensemble.classifier_batch_size
            continue
        outputs += config["output"]
        steps.append(
            {
                "model_name": model,
                "model_version": 1,
                "input_map": {IDS: CORRECTED if steps else IDS},
                "output_map": {output.name: output.name for output in parsed.output},
            }
        )
    chain = {
        "max_batch_size": ensemble.max_batch_size,
        "platform": "ensemble",
        "input": configs[step_name(ensemble.name, "corrector")]["input"],
        "output": outputs,
        "ensemble_scheduling": {"step": steps},
    }
    return configs | {ensemble.name: chain}


def _stage(new: Bundle, folder: Path) -> Ensemble:
    digest = hashlib.sha256(new.ensemble.model_dump_json().encode())
    for content in (*new.graphs.values(), *new.extras.values(), *map(bytes, new.tables.arrays.values())):
        digest.update(content)
    name = f"{new.ensemble.name}{'-gpu' * new.gpu}-{digest.hexdigest()[:8]}"
    ensemble = new.ensemble.model_copy(update={"name": name})
    staged = Repository(folder, Manifest(version=name, ensembles=[ensemble]))
    for model, config in _configs(ensemble, new.graphs, new.gpu).items():
        (folder / model / "1").mkdir(parents=True)
        message = model_config_pb2.ModelConfig(name=model, **config)  # pyright: ignore
        (folder / model / "config.pbtxt").write_text(text_format.MessageToString(message), encoding="utf-8")
    new.tables.save(staged.tables(name))
    for step, content in new.graphs.items():
        staged.graph(name, step).write_bytes(content)
    for (step, file), content in new.extras.items():
        (staged.graph(name, step) if step else staged.tables(name)).with_name(file).write_bytes(content)
    OnnxEngine(staged)  # a graph that does not load must not become current
    return ensemble


def _models(ensemble: Ensemble) -> list[str]:
    """The ensemble comes last, since Triton loads it only once its steps are there."""
    return [step_name(ensemble.name, "corrector"), step_name(ensemble.name, "classifier"), ensemble.name]


def _combined(new: list[Ensemble], old: Sequence[Ensemble]) -> Manifest:
    """The new ensembles take over their languages, and the old ones keep the rest, in the same order."""
    taken = {lang for ensemble in new for lang in ensemble.languages}
    kept = [one.model_copy(update={"languages": [x for x in one.languages if x not in taken]}) for one in old]
    order = [lang for ensemble in (*old, *new) for lang in ensemble.languages]
    ensembles = [ensemble for ensemble in (*kept, *new) if ensemble.languages]
    ensembles.sort(key=lambda ensemble: order.index(ensemble.languages[0]))
    digest = hashlib.sha256("".join(ensemble.model_dump_json() for ensemble in ensembles).encode()).hexdigest()[:8]
    names = "_".join(ensemble.name.rpartition("-")[0] for ensemble in ensembles)
    return Manifest(version=ensembles[0].name if len(ensembles) == 1 else f"{names}-{digest}", ensembles=ensembles)


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    handle = os.open(path, os.O_RDONLY)
    try:
        yield handle
    finally:
        os.close(handle)


def write(bundles: Sequence[Bundle], path: Path, base: Repository | None = None) -> str:
    """Add a version to the repository at `path` and make it current. Until then the old one goes on serving.

    Other languages keep the models that the repository has. A new repository copies them from `base`.
    """
    path.mkdir(parents=True, exist_ok=True)
    # Triton takes every folder in a repository for a model, so they are made beside it and moved in whole.
    parent, prefix = path.resolve().parent, f".{path.resolve().name}-staging-"
    with _opened(path) as handle:
        fcntl.flock(handle, fcntl.LOCK_EX)  # one export at a time
        for leftover in parent.glob(f"{glob.escape(prefix)}*/"):  # of an export that was killed
            shutil.rmtree(leftover)
        with tempfile.TemporaryDirectory(prefix=prefix, dir=parent) as folder:
            staging = Path(folder)
            base = Repository.open(path) if (path / MANIFEST).exists() else base
            manifest = _combined([_stage(new, staging) for new in bundles], base.manifest.ensembles if base else ())
            models = [model for one in manifest.ensembles for model in _models(one) if not (path / model).exists()]
            for model in models:
                if base and not (staging / model).exists():
                    shutil.copytree(base.path / model, staging / model)
            listing = version_manifest(staging, manifest.version)
            listing.write_text(manifest.model_dump_json(indent=1) + "\n", encoding="utf-8")
            for file in staging.rglob("*"):  # after a power cut, no name may stand for what was never written
                with _opened(file) as written:
                    os.fsync(written)
            for model in models:
                (staging / model).rename(path / model)
            listing.replace(version_manifest(path, manifest.version))
        activate(path, manifest.version)
    return manifest.version


def export(trained: Trained, path: Path, *, gpu: bool = False, base: Repository | None = None) -> str:
    return write([bundle(trained, gpu=gpu)], path, base)
