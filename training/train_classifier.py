"""Train the fusion classifier on plain and disguised text.

It reads the disguises uncorrected. The corrector restores nearly all that it was trained on, which would leave the
classifier no practice at what gets past it.
"""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from random import Random
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from ..models.networks.classifier import Classifier, ClassifierShape
from ..models.networks.encoder import FEATURE_WIDTH
from ..models.networks.packing import pack, take, where
from ..models.normaliser import CHARACTER, UNKNOWN
from .corpora import LABELS
from .initialise import start_encoder
from .lessons import LONGEST, LessonStream
from .loop import device, fit, masked_bce
from .run import Run

PRETRAINING_TARGETS = 2500  # only the commonest characters are predicted
HARDENING_TRIES = 8


@dataclass(frozen=True)
class ClassifierRecipe:
    kind: Literal["fusion"] = "fusion"
    shape: ClassifierShape = ClassifierShape()
    pretraining_steps: int = 0
    steps: int = 4000
    hardening_steps: int = 0  # further steps, on the hardest of several disguises
    batch_rows: int = 128
    learning_rate: float = 2e-3
    dropout: float = 0.15
    disguised_share: float = 0.4
    shares: dict[str, float] = field(default_factory=dict)  # how often each source is drawn
    trust: dict[str, float] = field(default_factory=dict)  # weight of a source's own label beside the teacher's score

    @property
    def labels(self) -> tuple[str, ...]:
        return LABELS

    def build(self, sizes: tuple[int, int, int]) -> Classifier:
        return Classifier(sizes, self.shape, len(LABELS))

    def train(self, run: Run, corrector: nn.Module) -> Classifier:
        torch.manual_seed(0)
        model = self.build(run.alphabet.tables.sizes)
        start_encoder(model.encoder, run.alphabet, run.bert)
        model.to(device())
        if self.pretraining_steps:
            _pretrain(model, run, self.pretraining_steps, run.folder / "pretraining.checkpoint")
        stream = LessonStream(run.materials, run.teacher_scores(), self.shares, self.trust, self.disguised_share)

        def loss(step: int, tries: int = 1) -> Tensor:
            rng = Random(f"{tries} {step}")
            variants, wanted = zip(*(stream.variants(rng, tries) for _ in range(self.batch_rows)), strict=True)
            targets = torch.from_numpy(np.stack(wanted)).to(device())
            written = [pair.written for pairs in variants for pair in pairs]
            ids = torch.from_numpy(run.normaliser.rows(written, LONGEST)).to(device())
            if tries > 1:
                ids = _hardest(model, ids, [len(pairs) for pairs in variants], targets)
            characters = ids[:, :, CHARACTER]
            characters[(torch.rand_like(characters, dtype=torch.float) < 0.03) & (characters > 0)] = UNKNOWN
            return masked_bce(model.logits(ids, self.dropout), targets)

        fit(model, loss, self.steps, self.learning_rate, run.folder / "classifier.checkpoint", 0.1, muon=True)
        if self.hardening_steps:
            hardened, rate = run.folder / "hardening.checkpoint", self.learning_rate / 4
            fit(model, partial(loss, tries=HARDENING_TRIES), self.hardening_steps, rate, hardened, 0.1, muon=True)
        return model.cpu()


@torch.no_grad()
def _hardest(model: Classifier, ids: Tensor, counts: list[int], targets: Tensor) -> Tensor:
    """Of each lesson's variants, the one that the model gets most wrong."""
    owners = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts)).to(ids.device)
    errors, open_rows = ids.new_zeros(len(ids), dtype=torch.float), where(torch.bincount(owners)[owners] > 1)
    if len(open_rows):
        misses = model.logits(ids[open_rows]).sigmoid() - targets[owners[open_rows]]
        errors[open_rows] = misses.nan_to_num().abs().sum(1)
    return torch.stack([rows[row.argmax()] for rows, row in zip(ids.split(counts), errors.split(counts), strict=True)])


def _pretrain(model: Classifier, run: Run, steps: int, checkpoint: Path) -> None:
    """Guess masked characters in all the training text, as BERT was taught."""
    texts = run.materials.texts
    guess = nn.Linear(model.shape.encoder.width, FEATURE_WIDTH).to(device())
    nn.init.zeros_(guess.weight)
    tables = run.alphabet.tables
    known = torch.from_numpy(tables.ids[tables.characters[:PRETRAINING_TARGETS]].astype(np.int64)).to(device())

    def loss(step: int) -> Tensor:
        rows = run.normaliser.rows(Random(step).choices(texts, k=128), 64)
        tokens = pack(torch.from_numpy(rows).to(device()))
        neighbours = tokens.neighbours(model.shape.encoder.hops)
        truth = tokens.ids[:, CHARACTER].clone()
        masked = where((torch.rand(len(truth), device=device()) < 0.16) & (truth > UNKNOWN) & (truth < len(known)))
        tokens.ids[masked] = torch.tensor([UNKNOWN, 0, 0], device=device())
        logits = guess(take(model.encode(tokens, neighbours), masked)) @ model.encoder.features(known).T
        return nn.functional.cross_entropy(logits.float(), truth[masked])

    fit(nn.ModuleList([model, guess]), loss, steps, 4e-3, checkpoint, 0.03, muon=True)
