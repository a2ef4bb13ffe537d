"""Fine-tune BERT on the labelled rows. It is both the student's teacher and the peer that it is compared with."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from transformers import BertForSequenceClassification, BertTokenizer

from .corpora import LABELS, Row, sample
from .loop import device, fit, masked_bce

MAX_TOKENS = 80


@dataclass(frozen=True)
class TeacherRecipe:
    model: str = "google-bert/bert-base-chinese"
    lower_case: bool = True
    frozen_layers: int = 7
    learning_rate: float = 8e-5
    batch_rows: int = 24
    rows: dict[str, int] = field(default_factory=dict)  # training rows drawn from each source
    labelled: dict[str, int] = field(default_factory=dict)  # rows of each source that it scores for the student


def _length_batches(texts: Sequence[str], size: int) -> list[list[int]]:
    order = sorted(range(len(texts)), key=lambda i: len(texts[i]))
    return [order[i : i + size] for i in range(0, len(order), size)]


def train_teacher(rows: list[Row], recipe: TeacherRecipe, folder: Path) -> None:
    """Write a Hugging Face sequence classifier to `folder`, unless it is already there."""
    if (folder / "model.safetensors").exists():
        return
    torch.manual_seed(0)
    rng = random.Random(0)
    tokenizer = BertTokenizer.from_pretrained(recipe.model, do_lower_case=recipe.lower_case)
    model = BertForSequenceClassification.from_pretrained(
        recipe.model,
        id2label=dict(enumerate(LABELS)),
        problem_type="multi_label_classification",
        # Drawing dropout masks takes a third of a CPU step, and one epoch does not overfit.
        hidden_dropout_prob=0.0,
        attention_probs_dropout_prob=0.0,
    ).to(device())
    model.base_model.embeddings.requires_grad_(False)
    model.base_model.encoder.layer[: recipe.frozen_layers].requires_grad_(False)

    drawn = sample(rows, recipe.rows)
    rng.shuffle(drawn)
    batches = _length_batches([row.text for row in drawn], recipe.batch_rows)
    rng.shuffle(batches)

    def loss(step: int) -> torch.Tensor:
        batch = [drawn[i] for i in batches[step]]
        # Few distinct shapes keep the matrix kernels' cache small.
        inputs = tokenizer(
            [row.text for row in batch],
            padding=True,
            pad_to_multiple_of=4,
            truncation=True,
            max_length=MAX_TOKENS,
            return_tensors="pt",
        )
        targets = torch.from_numpy(np.array([row.labels for row in batch], np.float32))
        return masked_bce(model(**inputs.to(device())).logits, targets.to(device()))

    fit(model, loss, len(batches), recipe.learning_rate, folder.with_suffix(".checkpoint"))
    tokenizer.save_pretrained(folder)
    model.save_pretrained(folder)
