"""Train the word corrector on the training text, with synthetic disguises."""

from dataclasses import dataclass, field
from random import Random

import numpy as np
import torch
from torch import Tensor, nn

from ...models.lexicon import UNKNOWN, WORD
from ...models.networks.corrector import AS_WRITTEN, FIRST_CHOICE, LEVELS, NONE_OF_THESE
from ...models.networks.encoder import pair_bucket
from ...models.networks.packing import pack, take
from ...models.networks.word_corrector import WordCorrector, WordCorrectorShape
from ..loop import device, fit
from .lessons import LessonStream
from .reader import Disguised, hide_some
from .run import WordRun

LONGEST = 64


@dataclass(frozen=True)
class WordCorrectorRecipe:
    shape: WordCorrectorShape = WordCorrectorShape()
    steps: int = 1500
    batch_rows: int = 96
    learning_rate: float = 6e-3
    disguised_share: float = 0.5
    shares: dict[str, float] = field(default_factory=dict)  # how often each source is drawn

    def build(self, sizes: tuple[int, int, int]) -> WordCorrector:
        return WordCorrector(sizes, self.shape)

    def train(self, run: WordRun) -> WordCorrector:
        torch.manual_seed(0)
        lexicon = run.reader.lexicon
        model = self.build(lexicon.sizes)
        model.facts[:] = torch.from_numpy(np.column_stack([lexicon.zipfs[: lexicon.core], lexicon.kinds]))
        if not (checkpoint := run.folder / "corrector.checkpoint").exists():
            _count_pairs(model, run)
        stream = LessonStream(run.rows, {}, self.shares, {})

        def loss(step: int) -> Tensor:
            rng = Random(step)
            texts = [stream.draw(rng)[0] for _ in range(self.batch_rows)]
            drawn = [hide_some(text, rng) if rng.random() < self.disguised_share else Disguised(text) for text in texts]
            ids, aims = (part.to(device()) for part in run.reader.lesson(drawn, LONGEST))
            tokens = pack(ids)
            asked, readings, logits = model.weigh(tokens)
            aim = aims[take(tokens.row, asked), take(tokens.column, asked)]
            found, which = (readings[:, 1:] == aim[:, None]).max(1)
            kept = (aim == 0) | ((aim == readings[:, 0]) & (aim != UNKNOWN) & ~found)
            truth = torch.where(kept, AS_WRITTEN, torch.where(found, FIRST_CHOICE + which, NONE_OF_THESE))
            return nn.functional.cross_entropy(logits, truth.where((aim >= 0) & (asked > 0), -100))

        fit(model.to(device()), loss, self.steps, self.learning_rate, checkpoint, 0.02, muon=True)
        return model.cpu()


def _count_pairs(model: WordCorrector, run: WordRun) -> None:
    words = run.reader.words(run.texts)
    ids = torch.from_numpy(np.insert(words.ids[:, WORD], words.bounds, 0)).long()
    pairs, counts = (ids[:-1] << 16 | ids[1:]).unique(return_counts=True)
    levels = counts.float().log2().clamp(max=LEVELS - 1).to(torch.uint8)  # a pair that was seen once counts as unseen
    model.pair_levels.scatter_reduce_(
        0, pair_bucket(pairs >> 16, pairs & 0xFFFF, len(model.pair_levels)), levels, "amax"
    )
