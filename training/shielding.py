"""Put one of our correctors in front of a Hugging Face sequence classifier, which is not retrained."""

import re
import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnx
import onnxruntime
import torch
from torch import Tensor, nn
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from ..models.repository import IDS, SCORES
from ..models.shield import PADDING
from ..schemas.errors import InputError
from ..schemas.manifest import Thresholds
from .export import Bundle
from .graphs import IR_VERSION, OPSET

LONGEST_WINDOW = 512
LARGEST_BYTES = 2**31  # of one ONNX file
GPU_BATCH_SIZE = 64
TOLERANCE = 1e-3
# Its scores may not be calibrated, so blocking asks for a high one. `textshield calibrate` finds better thresholds.
THRESHOLDS = Thresholds(review=0.5, block=0.95)

Activation = Literal["softmax", "sigmoid"]


class _Scores(nn.Module):
    def __init__(self, network: Any, pad: int, mapping: list[list[int]], activation: Activation) -> None:
        super().__init__()
        self.network, self._pad, self._mapping, self._activation = network, pad, mapping, activation

    def forward(self, ids: Tensor) -> Tensor:
        real = ids != PADDING
        logits = self.network(input_ids=torch.where(real, ids, self._pad).long(), attention_mask=real.long()).logits
        if self._activation == "softmax":
            return torch.stack([logits.softmax(1)[:, columns].sum(1) for columns in self._mapping], 1)
        return torch.stack([logits.sigmoid()[:, columns].amax(1) for columns in self._mapping], 1)


@dataclass(frozen=True)
class Classifier:
    """`labels` gives, for each label of ours, the names or numbers of the classifier's own that mean it."""

    name: str
    labels: dict[str, list[str]]
    activation: Activation | None = None  # by default, as its configuration says


def _load(name: str) -> tuple[Any, Any]:
    options = {"trust_remote_code": False}
    try:
        tokenizer = AutoTokenizer.from_pretrained(name, **options)
        network, report = AutoModelForSequenceClassification.from_pretrained(
            name, attn_implementation="eager", dtype=torch.float32, output_loading_info=True, **options
        )
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the classifier {name}: {' '.join(str(error).split())[:300]}") from error
    if report["missing_keys"]:
        raise InputError(f"{name} is not a trained sequence classifier: it lacks {min(report['missing_keys'])}")
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise InputError(f"{name} has no tokenizer that the `tokenizers` library can run")
    if 4 * sum(weight.numel() for weight in network.parameters()) >= LARGEST_BYTES:
        raise InputError(f"{name} is larger than the 2 GB that one ONNX file holds")
    return tokenizer, network.eval()


def _columns(wanted: Sequence[str], names: dict[int, str], classifier: str) -> list[int]:
    known = {str(i): i for i in names} | {name.casefold(): i for i, name in names.items()}
    for name in wanted:
        if name.casefold() not in known:
            raise InputError(f"{classifier} has no label {name!r}; it has: {', '.join(names.values())}")
    return sorted({known[name.casefold()] for name in wanted})


def _graph(scores: _Scores, rows: list[list[int]], int8: bool) -> bytes:
    """Tracing can freeze a branch or a size, so the graph is checked on rows of other lengths."""
    longest = max(map(len, rows))
    padded = torch.tensor([row + [PADDING] * (longest - len(row)) for row in rows], dtype=torch.int32)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        file = f"{folder}/model.onnx"
        names = {"input_names": [IDS], "output_names": [SCORES], "dynamic_axes": {IDS: {0: "rows", 1: "length"}}}
        try:
            torch.onnx.export(scores, (padded[:2, : len(rows[1])],), file, opset_version=OPSET, dynamo=False, **names)
            found = onnxruntime.InferenceSession(file).run(None, {IDS: padded.numpy()})[0]
        except Exception as error:  # neither library's errors share a narrower base
            raise InputError(f"this classifier cannot be written as ONNX: {str(error).splitlines()[0]}") from error
        wanted = torch.cat([scores(torch.tensor([row])) for row in rows]).numpy()
        if not np.allclose(np.asarray(found), wanted, atol=TOLERANCE):
            raise InputError("this classifier's ONNX graph gives other scores than the classifier itself")
        if int8:
            from onnxruntime.quantization import quantize_dynamic

            quantize_dynamic(file, file, per_channel=True, reduce_range=True)
        model = onnx.load(file)
    model.ir_version = IR_VERSION
    shape = ["rows", wanted.shape[1]]
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info(SCORES, onnx.TensorProto.FLOAT, shape))
    return model.SerializeToString()


def shield(ours: Bundle, classifier: Classifier, languages: list[str], *, int8: bool = False) -> Bundle:
    """`ours` with its classifier replaced."""
    tokenizer, network = _load(classifier.name)
    config = network.config
    mapping = [_columns(names, config.id2label, classifier.name) for names in classifier.labels.values()]
    independent = config.problem_type == "multi_label_classification" or config.num_labels == 1
    activation = classifier.activation or ("sigmoid" if independent else "softmax")
    if activation == "softmax" and any(len(columns) == config.num_labels for columns in mapping):
        raise InputError("a label that takes all of a softmax's classes would always score 1")

    backend = tokenizer.backend_tokenizer
    window = min(tokenizer.model_max_length, getattr(config, "max_position_embeddings", np.inf) - 2, LONGEST_WINDOW)
    backend.no_padding()
    backend.enable_truncation(window, stride=window // 8)
    rows = [backend.encode("a b, c " * repeats).ids for repeats in (1, 2, 5)]
    graph = _graph(_Scores(network, tokenizer.pad_token_id or 0, mapping, activation).eval(), rows, int8)
    changes = {
        "name": "shield-" + (re.sub(r"[^A-Za-z0-9]+", "-", Path(classifier.name).resolve().name).strip("-") or "model"),
        "languages": languages,
        "labels": list(classifier.labels),
        "thresholds": dict.fromkeys(classifier.labels, THRESHOLDS),
        "suspicion": 0,
        # One row a call is nearly as quick on a CPU, and keeps padding and shared int8 scales out of a score.
        "classifier_batch_size": GPU_BATCH_SIZE if ours.gpu else 1,
    }
    return replace(
        ours,
        ensemble=ours.ensemble.model_copy(update=changes),
        graphs={"corrector": ours.graphs["corrector"], "classifier": graph},
        extras={("classifier", "tokenizer.json"): backend.to_str().encode()},
    )
