"""A bare Hugging Face sequence classifier, as a victim and as a white box."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.special import expit, logit, softmax
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

from ...schemas.errors import InputError
from ..loop import device
from ..memo import memoised
from ..peers import MAX_TOKENS, Int8Bert, quantise_bert
from ..pretrained import load
from .outcomes import CAUGHT, Victim

ABSTAIN = "abstain"  # a class of this name holds a text back, as the label does
BATCH_TEXTS = 16
INTEGRATION_STEPS = 8


class Bert:
    """It reads texts as they are written, up to MAX_TOKENS. `int8` scores with the graph of `quantise_bert`."""

    def __init__(self, folder: Path, threads: int = 1, *, int8: bool = False) -> None:
        if not (folder / "config.json").exists():
            raise InputError(f"{folder} holds no Hugging Face model")
        config = load(AutoConfig, folder)
        if not any(name.endswith("ForSequenceClassification") for name in config.architectures or ()):
            raise InputError(f"{folder} holds no sequence classifier")
        if int8 and config.model_type != "bert":
            raise InputError(f"int8 scoring needs a BERT, and {folder} holds a {config.model_type}")
        self.folder, self._threads = folder, threads
        self.labels: list[str] = [config.id2label[i] for i in range(config.num_labels)]
        # As the text-classification pipeline decides it.
        self._sigmoid = config.problem_type == "multi_label_classification" or config.num_labels == 1
        self._logits = memoised(self._int8_logits if int8 else self._float_logits)

    @cached_property
    def _model(self) -> Any:
        model = load(AutoModelForSequenceClassification, self.folder, attn_implementation="eager")
        return model.requires_grad_(False).to(device())

    @cached_property
    def _tokenizer(self) -> Any:
        return load(AutoTokenizer, self.folder)

    @cached_property
    def _int8(self) -> Int8Bert:
        quantise_bert(self.folder, self.folder)
        return Int8Bert(self.folder, self._threads)

    def _inputs(self, texts: list[str], **options: bool) -> Any:
        limits = {"padding": len(texts) > 1, "truncation": True, "max_length": MAX_TOKENS}
        return self._tokenizer(texts, return_tensors="pt", **limits, **options).to(device())

    def _int8_logits(self, texts: list[str]) -> np.ndarray:
        return logit(self._int8.scores(texts).astype(float).clip(1e-9, 1 - 1e-9))

    def _float_logits(self, texts: list[str]) -> np.ndarray:
        batches = (texts[start : start + BATCH_TEXTS] for start in range(0, len(texts), BATCH_TEXTS))
        return np.concatenate([self._model(**self._inputs(batch)).logits.float().cpu().numpy() for batch in batches])

    def probabilities(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, labels]. No text is scored twice."""
        logits = np.array(self._logits(texts)).reshape(len(texts), len(self.labels))
        return expit(logits) if self._sigmoid else softmax(logits, 1)

    def victim(self, label: str) -> Victim:
        if label not in self.labels:
            raise InputError(f"{self.folder} has no label {label!r}; it has: {', '.join(self.labels)}")
        held = [name in (label, ABSTAIN) for name in self.labels]
        return lambda texts: (np.max if self._sigmoid else np.sum)(self.probabilities(texts)[:, held], 1)

    def abstains(self, texts: Sequence[str], label: str) -> np.ndarray:
        """Which texts it holds back with more weight on ABSTAIN than on the label."""
        if ABSTAIN not in self.labels:
            return np.zeros(len(texts), bool)
        abstain, labelled = self.probabilities(texts)[:, [self.labels.index(ABSTAIN), self.labels.index(label)]].T
        return (self.victim(label)(texts) >= CAUGHT) & (abstain > labelled)

    def attention(self, text: str) -> np.ndarray:
        """The last layer's attention from the first token, averaged over heads and spread over the characters."""
        inputs = self._inputs([text], return_offsets_mapping=True)
        offsets, weights = inputs.pop("offset_mapping")[0].tolist(), np.zeros(len(text))
        paid = self._model(**inputs, output_attentions=True).attentions[-1][0, :, 0].mean(0).tolist()
        for (start, end), weight in zip(offsets, paid, strict=True):
            weights[start:end] += weight / max(end - start, 1)
        return weights

    def attributions(self, text: str) -> np.ndarray:
        """Integrated gradients of the likeliest class for each token of the text, from padding."""
        ids = self._inputs([text])["input_ids"]
        blank = ids.clone()
        blank[:, 1:-1] = self._tokenizer.pad_token_id
        start, end = map(self._model.get_input_embeddings(), (blank, ids))
        shares = (torch.arange(INTEGRATION_STEPS, device=device()) + 0.5) / INTEGRATION_STEPS
        path = (start + shares[:, None, None] * (end - start)).requires_grad_()
        self._model(inputs_embeds=path).logits[:, self.probabilities([text]).argmax()].sum().backward()
        return (path.grad.mean(0) * (end - start)[0]).sum(1)[1:-1].cpu().numpy()
