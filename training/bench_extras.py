"""The parts of `textshield bench` that need the `train` extra."""

import json
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from ..models import Moderator
from ..models.engine import OnnxEngine
from ..workers.bench import Bench, LoadPoint, Result
from .attack import CAUGHT
from .corpora import Row
from .evaluation import macro_f1
from .graphs import IR_VERSION, OPSET

INT8_PRODUCT = "MatMulIntegerToFloat"


def quality(bench: Bench, rows: list[Row]) -> Iterator[Result]:
    """Labelled rows from Kafka to Kafka, and whether the verdicts there are those of the Python API."""
    texts = [row.text for row in rows]
    with bench.load() as load:
        served = load.throughput(texts).verdicts
    flagged = np.array([verdict["scores"]["abuse"] >= CAUGHT for verdict in served])
    f1 = macro_f1([row.labels[0] == 1 for row in rows], flagged)
    local = reversed(bench.moderator.check(texts[::-1]))
    fields = ("action", "scores", "edits", "spans")
    same = sum(all(a[name] == getattr(b, name) for name in fields) for a, b in zip(served, local, strict=True))
    yield Result("test split, verdicts from Kafka", len(served), f"of {len(rows):,}")
    yield Result("test split, macro-F1 of those", f1, "")
    yield Result("test split, same verdict in process, in reverse order", same, f"of {len(rows):,}")


def _peak_rate(size: int = 768) -> float:
    """Multiply-adds a second in one large int8 product."""
    weights = numpy_helper.from_array(np.ones((size, size), np.int8), "b")
    a, c = (helper.make_tensor_value_info(*v, None) for v in (("a", TensorProto.UINT8), ("c", TensorProto.INT32)))
    graph = helper.make_graph([helper.make_node("MatMulInteger", ["a", "b"], ["c"])], "peak", [a], [c], [weights])
    model = helper.make_model(graph, ir_version=IR_VERSION, opset_imports=[helper.make_opsetid("", OPSET)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    inputs, times = {"a": np.ones((size, size), np.uint8)}, []
    for _ in range(30):
        start = time.perf_counter()
        session.run(None, inputs)
        times.append(time.perf_counter() - start)
    return size**3 / min(times)


def matrix_rate(bench: Bench, rows: int = 3000) -> Iterator[Result]:
    """How near the graphs come to this CPU's int8 matrix rate, by ONNX Runtime's own profile."""
    texts = bench.texts[:rows]
    with tempfile.TemporaryDirectory() as folder:
        engine = OnnxEngine(bench.moderator.repository, profile=Path(folder))
        Moderator(bench.settings.model_repo, engine=engine).check(texts)
        events = [event for file in engine.end_profiling() for event in json.loads(file.read_bytes())]
    nodes = [event for event in events if event["cat"] == "Node"]
    products = [node for node in nodes if node["args"]["op_name"] == INT8_PRODUCT]
    work = 0
    for node in products:
        (left,), (result,) = (node["args"][f"{side}_type_shape"][0].values() for side in ("input", "output"))
        work += int(np.prod(left)) * result[-1]
    in_products, in_graphs = (sum(node["dur"] for node in some) / 1e6 for some in (products, nodes))
    peak = _peak_rate()
    yield Result("int8 multiply-adds a comment", work / len(texts) / 1e6, "million")
    yield Result("int8 matrix rate of one core", peak / 1e9, "billion/s")
    if products:
        yield Result("  reached in the matrix products", work / in_products / peak * 100, "%")
        yield Result("  reached over the whole graphs", work / in_graphs / peak * 100, "%")


def plot(results: Sequence[Result], curve: Sequence[LoadPoint], file: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((11, 3.4), layout="constrained")
    rates, latency = figure.subplots(1, 2, width_ratios=(1, 1))
    shown = [result for result in results if result.unit.startswith("comments/")][::-1]
    bars = rates.barh([result.name for result in shown], [result.value for result in shown], color="#3b6ea5")
    rates.bar_label(bars, [f"{result.value:,.0f}" for result in shown], padding=3, fontsize=8)
    rates.set(xlabel="comments a second", title="Throughput", xmargin=0.15)
    rates.tick_params("y", labelsize=8)
    for name in ("p99", "p50"):
        latency.plot([point.rate for point in curve], [getattr(point, name) for point in curve], "o-", label=name)
    latency.set(xlabel="comments a second, open loop", ylabel="ms", title="Produce to verdict", ylim=(0, None))
    latency.legend()
    figure.savefig(file, dpi=110)
