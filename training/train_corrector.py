"""Train the one-pass corrector on disguises made on the fly, on the seed comments and on real messages."""

from dataclasses import dataclass, field
from itertools import accumulate
from random import Random
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from ..models.networks import corrector as net
from ..models.networks.corrector import Corrector, CorrectorShape, NoCorrector
from ..models.networks.packing import pack, take, with_blank
from ..models.normaliser import CHARACTER, UNKNOWN, Normaliser
from . import corrector_tables, pairs
from .disguiser import decorate
from .folding import fold
from .initialise import start_encoder
from .loop import device, fit
from .materials import Materials
from .pairs import NOISE, PART, UNCLEAR, Pair
from .run import Run

LONGEST = 160
IGNORED = -100


@dataclass(frozen=True)
class CorrectorRecipe:
    kind: Literal["one-pass"] = "one-pass"
    shape: CorrectorShape = CorrectorShape()
    steps: int = 12000
    batch_characters: int = 4000
    learning_rate: float = 4e-3
    plain_share: float = 0.3  # of texts left as they are
    real_share: float = 0.05  # of rows that are real disguised messages
    shares: dict[str, float] = field(default_factory=dict)  # how often each source is drawn

    def build(self, sizes: tuple[int, int, int]) -> Corrector:
        return Corrector(sizes, self.shape)

    def train(self, run: Run) -> Corrector:
        torch.manual_seed(0)
        model, checkpoint = self.build(run.alphabet.tables.sizes), run.folder / "corrector.checkpoint"
        if not checkpoint.exists():
            start_encoder(model.encoder, run.alphabet, run.bert)
            corrector_tables.fill(model, run.materials, run.normaliser)
        stream = PairStream(run.materials, self)

        def loss(step: int) -> Tensor:
            batch = pairs.encode(stream.batch(step), run.normaliser, LONGEST)
            return _loss(model, batch, run.normaliser, np.random.default_rng(step))

        fit(model.to(device()), loss, self.steps, self.learning_rate, checkpoint, weight_decay=0.03, muon=True)
        return model.cpu()


@dataclass(frozen=True)
class NoCorrectorRecipe:
    kind: Literal["none"] = "none"

    def build(self, sizes: tuple[int, int, int]) -> NoCorrector:
        return NoCorrector()

    def train(self, run: Run) -> NoCorrector:
        return NoCorrector()


class PairStream:
    """An endless, seeded supply of training pairs."""

    def __init__(self, materials: Materials, recipe: CorrectorRecipe) -> None:
        self._materials, self._recipe = materials, recipe
        pools = {source: [row.text for row in materials.select(source, "train")] for source in recipe.shares}
        self._pools = [(source, pool) for source, pool in pools.items() if pool]
        self._weights = list(accumulate(recipe.shares[source] for source, _ in self._pools))
        self._real = [pair for pair in materials.real_pairs if pair.plain != pair.text]

    def draw(self, rng: Random) -> Pair:
        materials = self._materials
        if self._real and rng.random() < self._recipe.real_share:
            return rng.choice(self._real)
        source, pool = rng.choices(self._pools, cum_weights=self._weights)[0]
        text = rng.choice(pool)
        if source == "seeds" and rng.random() < 0.4:
            return materials.seed_pairs[text]
        if len(text) > 64 or rng.random() < 0.08:
            length = rng.randint(2, 64)
            start = rng.choice((0, rng.randint(0, max(len(text) - length, 0))))
            text = text[start : start + length]
        text = fold(text)
        pair = pairs.same(text) if rng.random() < self._recipe.plain_share else materials.disguiser(text, rng)
        return decorate(pair, rng) if rng.random() < 0.08 else pair

    def batch(self, step: int) -> list[Pair]:
        rng, drawn, size = Random(step), [], 0
        while size < self._recipe.batch_characters:
            drawn.append(self.draw(rng))
            size += len(drawn[-1].written)
        return drawn


def _loss(model: Corrector, batch: pairs.Batch, normaliser: Normaliser, rng: np.random.Generator) -> Tensor:
    real = batch.ids[:, :, CHARACTER] > 0
    aims, insertions = batch.aims[real], batch.insertions[real]
    cases = [aims == 0, aims == ord(NOISE), aims == ord(PART), aims == ord(UNCLEAR)]
    wanted = np.select(cases, [net.KEEP, net.DELETE, net.MERGE, IGNORED], net.REPLACE)
    targets = pairs.character_ids(np.stack([aims, insertions], 1), normaliser)
    targets[(targets >= len(model.spellings)) | (targets == UNKNOWN)] = IGNORED
    # Real stand-ins are often rare or new, and have only their sound and shape to go by.
    forgotten, characters = real.copy(), normaliser.tables.characters[batch.ids[real, CHARACTER]]
    chances = np.where((wanted == net.REPLACE) & (characters > 0xFF), 0.15, 0.001)
    forgotten[real] = rng.random(len(aims)) < chances
    batch.ids[forgotten, CHARACTER] = UNKNOWN

    def tensor(values: np.ndarray, blank: int) -> Tensor:
        return with_blank(torch.from_numpy(values).to(device()), blank)

    wanted, inserted, targets = tensor(wanted, IGNORED), tensor(insertions > 0, 0), tensor(targets, IGNORED).flatten()
    tokens = pack(torch.from_numpy(batch.ids).to(device()))
    states, operations = model.propose(tokens)
    loss = cross_entropy(operations[:, : net.INSERT], wanted, reduction="sum")
    loss += binary_cross_entropy_with_logits(operations[:, net.INSERT], inserted.float(), reduction="sum")

    # The judge also hears the false alarms, so that it learns to leave them be.
    proposed = operations.detach()[:, : net.INSERT].softmax(1)[:, net.REPLACE] > net.PROPOSE
    asked = (wanted == net.REPLACE) | (proposed & (wanted == net.KEEP)) | (tokens.row < 0)
    kept = (wanted != net.DELETE) & (wanted != net.MERGE)
    filled, asked = (torch.stack([first, inserted & kept], 1).flatten() for first in (kept, asked))
    spelling = model.spell(tokens, states, operations, filled, asked)
    targets = take(targets, spelling.asked)
    loss += cross_entropy(spelling.logits, targets, reduction="sum")

    hits = spelling.choices == targets[:, None]
    truth = torch.where(hits.any(1), hits.long().argmax(1) + net.FIRST_CHOICE, net.NONE_OF_THESE)
    first_slot = spelling.asked % 2 == 0
    truth[first_slot & (take(wanted, spelling.asked // 2) == net.KEEP)] = net.AS_WRITTEN
    truth[first_slot & ~take(proposed, spelling.asked // 2)] = IGNORED
    return (loss + 0.5 * cross_entropy(spelling.judgement, truth, reduction="sum")) / len(wanted)
