"""Train the paper's NMT corrector on pairs made with the paper's own bugs."""

import copy
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from ...models.networks.nmt import Nmt, NmtShape
from ...models.normaliser import CHARACTER, UNKNOWN, Normaliser
from .. import pairs
from ..disguiser import Disguiser
from ..loop import device, fit
from ..pairs import NOISE, PART, UNCLEAR, Pair
from ..run import Run
from ..train_corrector import CorrectorRecipe, PairStream
from .batching import WINDOW, by_length, widen
from .skipgram import skipgram

CHECKPOINT = "nmt.checkpoint"


@dataclass(frozen=True)
class NmtRecipe:
    kind: Literal["nmt"] = "nmt"
    shape: NmtShape = NmtShape()
    steps: int = 4500
    batch_rows: int = 64
    learning_rate: float = 4e-3
    plain_share: float = 0.15  # of texts left as they are
    shares: dict[str, float] = field(default_factory=dict)  # how often each source is drawn

    def build(self, sizes: tuple[int, int, int]) -> Nmt:
        return Nmt(sizes, self.shape)

    def train(self, run: Run) -> Nmt:
        torch.manual_seed(0)
        model = self.build(run.alphabet.tables.sizes)
        _start(model, run)
        materials = copy.copy(run.materials)
        materials.disguiser = Disguiser(materials.bugs, materials.key_words, paper_only=True)
        stream = PairStream(materials, CorrectorRecipe(plain_share=self.plain_share, real_share=0, shares=self.shares))
        batch = by_length(stream.draw, lambda pair: len(pair.written), self.batch_rows)

        def loss(step: int) -> Tensor:
            ids, positions, written = paths(batch(step), run.normaliser, len(model.spellings))
            # Per row, not per character, so that a batch of long rows weighs more than one of short rows.
            return -model.log_likelihoods(ids, positions, written).sum() / (len(ids) * WINDOW)

        fit(model.to(device()), loss, self.steps, self.learning_rate, run.folder / CHECKPOINT, 0.03, muon=True)
        return model.cpu()


@torch.no_grad()
def _start(model: Nmt, run: Run) -> None:
    tables = run.alphabet.tables
    written = tables.characters[: len(model.spellings)]
    model.characters.weight.copy_(skipgram(run)[0])
    model.glyphs.weight.copy_(torch.from_numpy(run.alphabet.shapes) * model.glyphs.embedding_dim**0.5)
    model.spellings.copy_(torch.from_numpy(tables.ids[written].astype(np.int32)))
    counts = torch.tensor([run.materials.counts[chr(code)] + 1.0 for code in written])
    model.priors.copy_((counts / counts.mean()).log())
    model.priors[: UNKNOWN + 1] = -1e3  # never written


def paths(drawn: list[Pair], normaliser: Normaliser, vocabulary: int) -> tuple[Tensor, Tensor, Tensor]:
    """Source ids, and the path through them that gives the plain text, as `Nmt.log_likelihoods` takes them."""
    batch = pairs.encode(drawn, normaliser, WINDOW)
    ids, aims = widen(batch.ids, 1), widen(batch.aims, 1)
    real = ids[:, :, CHARACTER] > 0
    kept = real & ~np.isin(aims, [ord(NOISE), ord(PART), ord(UNCLEAR)])
    order = np.argsort(~kept, axis=1, kind="stable")
    steps = np.take_along_axis(kept, order, 1)
    characters = pairs.character_ids(np.take_along_axis(aims, order, 1), normaliser)
    written = characters * (steps & (characters > UNKNOWN) & (characters < vocabulary))
    positions = np.where(steps, order, real.sum(1, keepdims=True))
    ids, positions, written = (torch.from_numpy(array).to(device()) for array in (ids, positions, written))
    return ids, positions, written
