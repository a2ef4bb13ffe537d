"""Train one of the paper's two-class classifiers: on plain text, with Adam, and with both classes equally often."""

from dataclasses import dataclass, field
from random import Random
from typing import Literal

import torch
from torch import Tensor, nn

from ...models.networks.paper_classifier import Backbone, Fusion, PaperClassifier
from ...schemas.errors import InputError
from ..corpora import LABELS
from ..loop import device, fit, masked_bce
from ..run import Run
from .batching import WINDOW, by_length, widen
from .skipgram import skipgram

CHECKPOINT = "classifier.checkpoint"
Task = Literal["abuse", "porn"]


@dataclass(frozen=True)
class PaperClassifierRecipe:
    kind: Literal["paper"] = "paper"
    task: Task = "abuse"
    backbone: Backbone = "textcnn"
    fusion: Fusion = "imf"
    steps: int = 700
    batch_rows: int = 128
    learning_rate: float = 3e-3
    dropout: float = 0.3
    shares: dict[str, float] = field(default_factory=dict)  # how often each source is drawn, within a class

    @property
    def labels(self) -> tuple[str, ...]:
        return (self.task,)

    def build(self, sizes: tuple[int, int, int]) -> PaperClassifier:
        return PaperClassifier(sizes, self.backbone, self.fusion)

    def train(self, run: Run, corrector: nn.Module) -> PaperClassifier:
        """As in the paper, the corrector plays no part in training."""
        torch.manual_seed(0)
        model = self.build(run.alphabet.tables.sizes)
        for table, vectors in zip(model.tables, skipgram(run), strict=False):
            table.load_state_dict({"weight": vectors * 0.4})
        model.tables[2:].requires_grad_(False)  # the g-CNN fills this one
        images = torch.from_numpy(run.alphabet.images).to(device())
        classes = [self._pools(run, label) for label in (0, 1)]

        def draw(rng: Random) -> tuple[str, int]:
            pools, weights = classes[label := rng.randrange(2)]
            return rng.choice(rng.choices(pools, weights)[0]), label

        batch = by_length(draw, lambda row: min(len(row[0]), WINDOW), self.batch_rows)

        def loss(step: int) -> Tensor:
            texts, labels = zip(*batch(step), strict=True)
            ids = torch.from_numpy(widen(run.normaliser.rows(texts, WINDOW))).to(device())
            targets = torch.tensor(labels, dtype=torch.float, device=device())[:, None]
            return masked_bce(model.logits(ids, images, self.dropout), targets)

        fit(model.to(device()), loss, self.steps, self.learning_rate, run.folder / CHECKPOINT)
        model.fold_glyphs(images)
        return model.cpu()

    def _pools(self, run: Run, label: int) -> tuple[list[list[str]], list[float]]:
        """Each source's training texts of one class, and how often it is drawn."""
        column, pools = LABELS.index(self.task), {source: [] for source in self.shares}
        for row in run.materials.rows:
            wanted = row.split == "train" and row.labels[column] == label and row.source in pools
            if wanted and any(map(str.isalnum, row.text[:WINDOW])):
                pools[row.source].append(row.text)
        if not (sources := [source for source in pools if pools[source]]):
            raise InputError(f"the sources in the classifier's shares have no training row with {self.task} = {label}")
        return [pools[source] for source in sources], [self.shares[source] for source in sources]
