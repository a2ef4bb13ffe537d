"""GBERT fine-tuned on one data set, and the same model with an extra class for adversarial input."""

import random
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from transformers import BertForSequenceClassification

from ..attack.bert import ABSTAIN
from ..corpora import Row
from ..teacher import TeacherRecipe, fine_tune, pretrained

ABUSE = "abuse"
CLASSES = ("other", ABUSE)

Examples = Sequence[tuple[str, int]]


def _cross_entropy(logits: Tensor, classes: Tensor) -> Tensor:
    return nn.functional.cross_entropy(logits.float(), classes.long())


def drawn(rows: Sequence[Row], counts: Sequence[int]) -> list[tuple[str, int]]:
    """`counts[k]` training texts of class k, going round again where there are fewer."""
    examples = []
    for label, count in enumerate(counts):
        pool = [row.text for row in rows if row.split == "train" and row.labels[0] == label]
        random.Random(0).shuffle(pool)
        examples += [(pool[i % len(pool)], label) for i in range(count)]
    return examples


def trained(folder: Path) -> bool:
    return (folder / "model.safetensors").exists()


def train_undefended(examples: Examples, recipe: TeacherRecipe, folder: Path) -> None:
    fine_tune(pretrained(recipe, CLASSES, "single_label_classification"), examples, _cross_entropy, recipe, folder)


def train_abstaining(start: Path, clean: Examples, attacked: list[str], recipe: TeacherRecipe, folder: Path) -> None:
    """Go on from the model in `start`, with one more class in its head for the attacked texts."""
    model = BertForSequenceClassification.from_pretrained(start)
    head, labels = model.classifier, (*CLASSES, ABSTAIN)
    model.classifier = nn.Linear(head.in_features, len(labels))
    # The new class starts midway between the two others, so it changes no decision yet.
    model.classifier.load_state_dict({k: torch.cat([v, v.mean(0, keepdim=True)]) for k, v in head.state_dict().items()})
    model.config.id2label = dict(enumerate(labels))
    model.config.label2id = {label: i for i, label in enumerate(labels)}
    fine_tune(model, [*clean, *((text, len(CLASSES)) for text in attacked)], _cross_entropy, recipe, folder)
