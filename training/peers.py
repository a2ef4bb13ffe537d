"""What TextShield is compared with: BERT as one would deploy it on a CPU, and a character n-gram linear model."""

import hashlib
import json
import tempfile
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnxruntime
import platformdirs
from scipy.special import expit
from tokenizers import Tokenizer
from tqdm import tqdm

from ..schemas.errors import InputError
from .corpora import LABELS, Row

BATCH_TOKENS = 512
MAX_TOKENS = 128
SCORED_AT_ONCE = 4000

Scorer = Callable[[Sequence[str]], np.ndarray]  # [texts, LABELS]


def quantise_bert(model: str | Path, folder: Path) -> None:
    """Write a Hugging Face BERT classifier to `folder` as a fused int8 graph, unless it is already there."""
    if (folder / "int8.onnx").exists():
        return
    import torch
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model
    from transformers import BertForSequenceClassification, BertTokenizer

    network = BertForSequenceClassification.from_pretrained(model, attn_implementation="eager").eval()

    class Logits(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.network = network

        def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
            bias = (1.0 - mask[:, None, None, :].float()) * -10000.0  # the form that the optimiser knows how to fuse
            return self.network(input_ids=ids, attention_mask=bias, token_type_ids=torch.zeros_like(ids)).logits

    folder.mkdir(parents=True, exist_ok=True)
    BertTokenizer.from_pretrained(model).backend_tokenizer.save(str(folder / "int8.tokenizer.json"))
    with tempfile.TemporaryDirectory(dir=folder) as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        plain, fused, small = (f"{scratch}/{name}.onnx" for name in ("plain", "fused", "small"))
        example, axes = torch.ones(2, 8, dtype=torch.long), {0: "rows", 1: "tokens"}
        torch.onnx.export(
            Logits().eval(),
            (example, example.clone()),
            plain,
            input_names=["ids", "mask"],
            dynamic_axes={"ids": axes, "mask": axes},
            opset_version=17,
            dynamo=False,
        )
        optimize_model(plain, "bert", opt_level=0).save_model_to_file(fused)
        quantize_dynamic(fused, small, per_channel=True, reduce_range=True, extra_options={"DefaultTensorType": 1})
        Path(small).rename(folder / "int8.onnx")


class Int8Bert:
    """BERT in int8 ONNX Runtime, on length-sorted batches. `folder` comes from `quantise_bert`."""

    def __init__(self, folder: Path, threads: int = 1, max_tokens: int = MAX_TOKENS) -> None:
        self.folder, options = folder, onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self._session = onnxruntime.InferenceSession(folder / "int8.onnx", options)
        self._tokenizer = Tokenizer.from_file(str(folder / "int8.tokenizer.json"))
        self._tokenizer.enable_truncation(max_tokens)
        self._tokenizer.no_padding()

    def scores(self, texts: Sequence[str]) -> np.ndarray:
        """Probabilities, [texts, labels]."""
        tokens = [encoding.ids for encoding in self._tokenizer.encode_batch(list(texts))]
        order = sorted(range(len(texts)), key=lambda i: -len(tokens[i]))
        logits, start = [], 0
        with tqdm(total=len(order), desc="BERT", leave=False, delay=20, mininterval=2) as progress:
            while start < len(order):
                longest = len(tokens[order[start]])
                batch = [tokens[i] for i in order[start : start + max(BATCH_TOKENS // longest, 1)]]
                ids = np.array([row + [0] * (longest - len(row)) for row in batch])
                logits.append(self._session.run(None, {"ids": ids, "mask": (ids > 0).astype(np.int64)})[0])
                start += len(batch)
                progress.update(len(batch))
        return expit(np.concatenate(logits))[np.argsort(order)] if logits else np.zeros((0, len(LABELS)))


def cached_bert(model: str, cache: Path | None, threads: int = 1) -> Int8Bert:
    """A folder keeps its int8 graph beside its weights, and a model from the hub in the user's cache."""
    cache = cache or platformdirs.user_cache_path("textshield")
    folder = Path(model) if Path(model).is_dir() else cache / f"bert-{hashlib.sha256(model.encode()).hexdigest()[:8]}"
    try:
        quantise_bert(model, folder)
    except (OSError, ValueError) as error:
        raise InputError(f"{model} holds no Hugging Face BERT: {' '.join(str(error).split())[:200]}") from error
    return Int8Bert(folder, threads)


def remembering(scores: Scorer, file: Path) -> Scorer:
    """Keep a slow model's scores in a file, so that no text is scored twice and a stopped run goes on."""
    known: dict[str, np.ndarray] = {}
    if file.exists():
        with np.load(file) as saved:
            known.update(zip(json.loads(saved["texts"].tobytes()), saved["scores"], strict=True))

    def remembered(texts: Sequence[str]) -> np.ndarray:
        missing = [text for text in dict.fromkeys(texts) if text not in known]
        for start in tqdm(range(0, len(missing), SCORED_AT_ONCE), desc="BERT", leave=False, delay=5):
            part = missing[start : start + SCORED_AT_ONCE]
            known.update(zip(part, scores(part), strict=True))
            listed = np.frombuffer(json.dumps(list(known)).encode(), np.uint8)
            np.savez(partial := file.with_suffix(".partial.npz"), texts=listed, scores=list(known.values()))
            partial.replace(file)
        return np.array([known[text] for text in texts]) if len(texts) else np.zeros((0, len(LABELS)))

    return remembered


class Ngrams:
    """Logistic regression on character 1- and 2-grams, one for each label that the rows give."""

    def __init__(self, rows: Sequence[Row]) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.linear_model import LogisticRegression

        self._features = TfidfVectorizer(analyzer="char", ngram_range=(1, 2), min_df=2, sublinear_tf=True)
        features = self._features.fit_transform([row.text for row in rows]).tocsr()  # pyright: ignore
        labels = np.array([row.labels for row in rows], float).T
        self._models = [
            LogisticRegression(C=6, solver="liblinear").fit(features[~np.isnan(column)], column[~np.isnan(column)])
            if 0 in column and 1 in column
            else None
            for column in labels
        ]

    def scores(self, texts: Sequence[str]) -> np.ndarray:
        features = self._features.transform(texts)
        return np.stack([m.predict_proba(features)[:, 1] if m else np.zeros(len(texts)) for m in self._models], 1)
