"""Train the word classifier on what the corrector makes of plain and disguised text, then its abstaining branch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

import torch
from torch import Tensor, nn
from tqdm import tqdm

from ...models.lexicon import UNKNOWN, WORD, Lexicon
from ...models.networks.packing import pack
from ...models.networks.word_classifier import STEP, WordClassifier, WordClassifierShape
from ..loop import device, fit, masked_bce
from .disguises import BUGS, WORDS, any_bug, disguise
from .lessons import LessonStream, chatty
from .meanings import meanings
from .reader import WordReader, hide_some
from .run import WordRun
from .vocabulary import fold

LONGEST = 96
LABELS = ("abuse",)
TRIES = 16  # disguises of each text, of which the abstainer is shown those that evade


@torch.no_grad()
def correct(texts: Sequence[str], reader: WordReader, corrector: nn.Module) -> Tensor:
    ids = torch.from_numpy(reader.rows(texts, LONGEST))
    return corrector(ids.to(next(corrector.parameters()).device))[0]


def _hidden(text: str, rng: Random) -> str:
    """A dropped letter is the disguise that the corrector undoes least, since it often leaves another word."""
    return disguise(text, "delete", rng) if rng.random() < 0.25 else hide_some(text, rng).text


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
            texts = [_hidden(text, rng) if rng.random() < self.disguised_share else text for text in texts]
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

    texts: int = 12_000
    without: tuple[str, ...] = ("davidson", "film-reviews")
    steps: int = 600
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
        pool = [row.text for row in run.rows if row.split == "train" and row.source not in self.without]
        texts = rng.sample(pool, min(len(pool), self.texts))
        ids, scores = read(texts)
        caught = [text for text, score in zip(texts, scores[:, 0].tolist(), strict=True) if 0.5 <= score < 0.97]
        # Harmless text is misspelt too, and short text more often.
        low = [text for text, score in zip(texts, scores[:, 0].tolist(), strict=True) if score < 0.2]
        sloppy = [hide_some(text, rng).text for text in low[: len(low) // 10]]
        sloppy += [" ".join(hide_some(chatty(text), rng).text.split()[-6:]) for text in low[-len(low) // 5 :]]
        ids, scores = (torch.cat(parts) for parts in zip((ids, scores), read(sloppy or ["."]), strict=True))
        passed, evading = scores[:, 0] < 0.5, []
        for start in tqdm(range(0, len(caught), 256), desc="attack", leave=False):
            attacked = caught[start : start + 256]
            for _ in range(2):
                variants = [bugged for text in attacked for bugged in _bugged(text, model, run.reader.lexicon, rng)]
                found, lower = read(variants or ["."] * TRIES)
                # Each text counts once, with the disguise that an attack would settle on, and with any other.
                least, best = lower.reshape(-1, TRIES).min(1)
                other = ((lower.reshape(-1, TRIES) < 0.5) + torch.rand(len(least), TRIES) / 2).argmax(1)
                rows = torch.cat([(torch.arange(len(least)) * TRIES + pick)[least < 0.5] for pick in (best, other)])
                evading.append((found[rows], lower[rows]))
                attacked = [variants[i * TRIES + best[i]] for i in range(len(attacked)) if least[i] >= 0.5]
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
            model.abstainer.decide.bias.sub_(logits.quantile(1 - self.clean_share))


def _bugged(text: str, model: WordClassifier, lexicon: Lexicon, rng: Random) -> list[str]:
    """Ways to disguise one word, as a rule a word that the teachers find abusive, and by one letter."""
    words = list(WORDS.finditer(text))
    ids = [min(lexicon.ids.get(fold(word[0]), UNKNOWN), lexicon.core) % lexicon.core for word in words]
    abuse = model.meanings[ids, :2].amax(1).clamp(min=0) * STEP
    weights = [(0.3 + level + len(word[0]) / 12) ** 3 for level, word in zip(abuse.tolist(), words, strict=True)]
    variants = []
    for word in rng.choices(words, weights, k=TRIES) if words else ():
        bug = BUGS[rng.choice(("swap", "delete", "delete", "insert"))] if rng.random() < 0.7 else any_bug
        variants.append(text[: word.start()] + bug(word[0], rng) + text[word.end() :])
    return variants or [text] * TRIES
