"""Train the word classifier on what the corrector makes of plain and disguised text, then its abstaining branch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

import torch
from torch import Tensor, nn
from tqdm import tqdm

from ...models.lexicon import UNKNOWN, WORD
from ...models.networks.packing import pack
from ...models.networks.word_classifier import STEP, WordClassifier, WordClassifierShape
from ..loop import device, fit, masked_bce
from .disguises import WORDS, any_bug
from .lessons import LessonStream
from .meanings import meanings
from .reader import WordReader, hide_some
from .run import WordRun

LONGEST = 96
LABELS = ("abuse",)
TRIES = 10  # disguises of each text, of which the abstainer is shown those that evade


@torch.no_grad()
def correct(texts: Sequence[str], reader: WordReader, corrector: nn.Module) -> Tensor:
    ids = torch.from_numpy(reader.rows(texts, LONGEST))
    return corrector(ids.to(next(corrector.parameters()).device))[0]


@dataclass(frozen=True)
class WordClassifierRecipe:
    shape: WordClassifierShape = WordClassifierShape()
    steps: int = 1200
    batch_rows: int = 128
    learning_rate: float = 2e-3
    dropout: float = 0.2
    disguised_share: float = 0.2
    shares: dict[str, float] = field(default_factory=dict)  # how often each source is drawn
    trust: dict[str, float] = field(default_factory=dict)  # weight of a source's own label beside the teacher's score
    # These sources' share of abuse says little about comments at large, so each gets a bias that is not served.
    biased: tuple[str, ...] = ()

    @property
    def labels(self) -> tuple[str, ...]:
        return LABELS

    def build(self, sizes: tuple[int, int, int]) -> WordClassifier:
        return WordClassifier(sizes, self.shape, len(LABELS))

    def train(self, run: WordRun, corrector: nn.Module) -> WordClassifier:
        torch.manual_seed(0)
        model = self.build(run.reader.lexicon.sizes)
        vectors = meanings(run.reader.lexicon, run.teachers, self.shape.meaning_width, run.folder)
        model.meanings[:] = torch.from_numpy(vectors / STEP).round().clamp(-127, 127)
        stream = LessonStream(run.rows, run.teacher_scores(), self.shares, self.trust)
        biases = nn.Embedding(len(stream.sources), 1)
        nn.init.zeros_(biases.weight)
        biased = torch.tensor([source in self.biased for source in stream.sources], device=device())
        corrector = corrector.to(device()).eval()

        def loss(step: int) -> Tensor:
            rng = Random(step)
            texts, targets, sources = zip(*(stream.draw(rng) for _ in range(self.batch_rows)), strict=True)
            texts = [hide_some(text, rng).text if rng.random() < self.disguised_share else text for text in texts]
            ids, numbers = correct(texts, run.reader, corrector), torch.tensor(sources, device=device())
            words = ids[:, :, WORD]
            words[(torch.rand_like(words, dtype=torch.float) < 0.02) & (words > 0)] = UNKNOWN
            logits = model.logits(ids, self.dropout) + 4 * biases(numbers) * biased[numbers, None]
            return masked_bce(logits, torch.tensor(targets, device=device())[:, None])

        both = nn.ModuleList([model, biases]).to(device())
        fit(both, loss, self.steps, self.learning_rate, run.folder / "classifier.checkpoint", 0.1, muon=True)
        return model.cpu()


@dataclass(frozen=True)
class AbstainRecipe:
    """The German paper's abstain training: an extra class for the texts that an attack on the model produced."""

    texts: int = 9000
    steps: int = 500
    clean_share: float = 0.035  # of harmless dev rows, on which it may abstain

    def train(self, run: WordRun, corrector: nn.Module, model: WordClassifier, clean: Sequence[str]) -> None:
        """After calibration. It abstains from 0.5."""

        @torch.no_grad()
        def read(texts: Sequence[str]) -> tuple[Tensor, Tensor]:
            parts = [correct(texts[i : i + 256], run.reader, corrector) for i in range(0, len(texts), 256)]
            padded = [nn.functional.pad(part, (0, 0, 0, LONGEST - part.shape[1])) for part in parts]
            return torch.cat(padded), torch.cat([model.logits(part).sigmoid() for part in parts])

        def suspect(ids: Tensor, scores: Tensor) -> Tensor:
            return model.suspect(pack(ids), ids.shape[1], scores)

        rng = Random(0)
        pool = [row.text for row in run.rows if row.split == "train" and row.source != "film-reviews"]
        texts = rng.sample(pool, min(len(pool), self.texts))
        ids, scores = read(texts)
        passed = scores[:, 0] < 0.5
        # Training rows score higher than new ones would, so those near the threshold stand for the rest.
        attacked = [text for text, score in zip(texts, scores[:, 0].tolist(), strict=True) if 0.5 <= score < 0.95]
        evading = []
        for _ in tqdm(range(4), desc="attack", leave=False):
            variants = [_one_bug(text, rng) for text in attacked for _ in range(TRIES)]
            if not variants:
                break
            found, lower = read(variants)
            least, best = lower.reshape(-1, TRIES).min(1)
            evading.append((found[lower[:, 0] < 0.5], lower[lower[:, 0] < 0.5]))
            attacked = [variants[i * TRIES + j] for i, j in enumerate(best.tolist()) if least[i] >= 0.5]
        classes = [(ids[passed], scores[passed]), tuple(map(torch.cat, zip(*evading, strict=True)))]

        def loss(step: int) -> Tensor:
            drawn = [
                [part[rows] for part in kind] for kind in classes for rows in [torch.randint(len(kind[0]), (128,))]
            ]
            logits = suspect(*map(torch.cat, zip(*drawn, strict=True)))
            return masked_bce(logits, (torch.arange(256) >= 128).float()[:, None])

        if all(len(kind) and len(kind[0]) for kind in classes):
            fit(model.abstainer, loss, self.steps, 1e-2, Path(run.folder / "abstainer.checkpoint"))
        with torch.no_grad():
            ids, scores = read(clean)
            logits = suspect(ids, scores).masked_fill(scores >= 0.5, -20)
            model.abstainer.decide.bias -= logits.quantile(1 - self.clean_share)


def _one_bug(text: str, rng: Random) -> str:
    if not (words := list(WORDS.finditer(text))):
        return text
    word = max(rng.choices(words, k=2), key=lambda word: len(word[0]))
    return text[: word.start()] + any_bug(word[0], rng) + text[word.end() :]
