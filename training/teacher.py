"""Fine-tune BERT on the labelled rows. It is both the student's teacher and the peer that it is compared with."""

import random
from collections.abc import Callable, Sequence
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


Example = tuple[str, Sequence[float | None] | int]  # a text, and its labels or its class
Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]  # of logits and targets


def _length_batches(texts: Sequence[str], size: int) -> list[list[int]]:
    order = sorted(range(len(texts)), key=lambda i: len(texts[i]))
    return [order[i : i + size] for i in range(0, len(order), size)]


def pretrained(recipe: TeacherRecipe, labels: Sequence[str], problem: str) -> BertForSequenceClassification:
    torch.manual_seed(0)
    return BertForSequenceClassification.from_pretrained(
        recipe.model,
        id2label=dict(enumerate(labels)),
        problem_type=problem,
        # Drawing dropout masks takes a third of a CPU step, and one epoch does not overfit.
        hidden_dropout_prob=0.0,
        attention_probs_dropout_prob=0.0,
    )


def fine_tune(
    model: BertForSequenceClassification, examples: Sequence[Example], loss: Loss, recipe: TeacherRecipe, folder: Path
) -> None:
    """Train on each example once, and write `folder` as Hugging Face reads it. A stopped run goes on."""
    rng = random.Random(0)
    tokenizer = BertTokenizer.from_pretrained(recipe.model, do_lower_case=recipe.lower_case)
    model.to(device())  # pyright: ignore[reportArgumentType]
    model.bert.embeddings.requires_grad_(False)
    model.bert.encoder.layer[: recipe.frozen_layers].requires_grad_(False)

    drawn = list(examples)
    rng.shuffle(drawn)
    batches = _length_batches([text for text, _ in drawn], recipe.batch_rows)
    rng.shuffle(batches)

    def loss_at(step: int) -> torch.Tensor:
        texts, wanted = zip(*(drawn[i] for i in batches[step]), strict=True)
        # Few distinct shapes keep the matrix kernels' cache small.
        inputs = tokenizer(
            list(texts),
            padding=True,
            pad_to_multiple_of=4,
            truncation=True,
            max_length=MAX_TOKENS,
            return_tensors="pt",
        )
        targets = torch.from_numpy(np.array(wanted, np.float32))
        return loss(model(**inputs.to(device())).logits, targets.to(device()))

    fit(model, loss_at, len(batches), recipe.learning_rate, folder.with_suffix(".checkpoint"))
    tokenizer.save_pretrained(folder)
    model.save_pretrained(folder)


def train_teacher(rows: list[Row], recipe: TeacherRecipe, folder: Path) -> None:
    """Write a Hugging Face sequence classifier to `folder`, unless it is already there."""
    if (folder / "model.safetensors").exists():
        return
    examples = [(row.text, row.labels) for row in sample(rows, recipe.rows)]
    fine_tune(pretrained(recipe, LABELS, "multi_label_classification"), examples, masked_bce, recipe, folder)
