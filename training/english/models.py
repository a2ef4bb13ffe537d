"""Train the English classifiers and their corrector. Each comes back as a function of texts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

import numpy as np
import torch
from torch import Tensor

from ...models.networks.nmt import NmtShape
from ...models.networks.paper_classifier import Backbone, Fusion
from ...models.networks.paper_english import WORD, WordClassifier, WordNmt
from ...models.normaliser import UNKNOWN
from ..attack.candidates import spelling_bugs
from ..glyphs import render
from ..loop import device, fit, masked_bce
from ..memo import memoised
from ..paper.batching import WINDOW, by_length
from .lexicon import LETTERS, Lexicon, Sentence

BATCH_TEXTS = 128


@dataclass(frozen=True)
class ClassifierPlan:
    steps: int = 400
    batch_rows: int = 64
    learning_rate: float = 2e-3
    dropout: float = 0.5


@dataclass(frozen=True)
class NmtPlan:
    steps: int = 1000
    batch_rows: int = 64
    learning_rate: float = 3e-3
    width: int = 64
    bug_share: float = 0.3  # the most of a sentence's words that get one


def _batches(texts: list[str]) -> Iterator[list[list[str]]]:
    return ([text.split() for text in texts[i : i + BATCH_TEXTS]] for i in range(0, len(texts), BATCH_TEXTS))


def train_classifier(
    rows: list[Sentence], lexicon: Lexicon, kind: tuple[Backbone, Fusion], plan: ClassifierPlan, checkpoint: Path
) -> Callable[[Sequence[str]], list[float]]:
    """On plain sentences. The function gives each text's chance of being positive."""
    torch.manual_seed(0)
    images = np.pad(render(LETTERS[1:]), [(1, 0), (0, 0), (0, 0)])
    model = WordClassifier(len(lexicon.words), torch.from_numpy(images), *kind).to(device())
    batch = by_length(lambda rng: rng.choice(rows), lambda row: row[0].count(" "), plan.batch_rows)

    def loss(step: int) -> Tensor:
        texts, labels = zip(*batch(step), strict=True)
        logits = model(lexicon.for_classifier([text.split() for text in texts]), plan.dropout)
        return masked_bce(logits, torch.tensor(labels, dtype=torch.float, device=device())[:, None])

    fit(model, loss, plan.steps, plan.learning_rate, checkpoint)

    @torch.no_grad()
    def positive(texts: list[str]) -> list[float]:
        return [p for part in _batches(texts) for p in model(lexicon.for_classifier(part)).sigmoid()[:, 0].tolist()]

    return memoised(positive)


def train_corrector(
    rows: list[Sentence], lexicon: Lexicon, plan: NmtPlan, checkpoint: Path
) -> Callable[[Sequence[str]], list[str]]:
    """On sentences with TextBugger's four misspellings. Its fifth bug writes a valid word, which stays."""
    torch.manual_seed(0)
    vocabulary = lexicon.for_nmt([[word] for word in lexicon.words])[:, 0]
    model = WordNmt(vocabulary, NmtShape(plan.width, len(vocabulary))).to(device())
    with torch.no_grad():
        model.priors.copy_(torch.tensor(lexicon.counts).log1p() / 2)
        model.priors[: UNKNOWN + 1] = -1e3  # never written
    bugs = list(spelling_bugs("en").values())

    def draw(rng: Random) -> tuple[list[str], list[tuple[int, int]]]:
        """The words as written, and the path to the plain ones: a position, and a word to write or 0 for a copy."""
        source, path, share = [], [], rng.uniform(0, plan.bug_share)
        for word in rng.choice(rows)[0].split():
            # Longer words carry the meaning, so an attack prefers them.
            bugged = word in lexicon.ids and word[0].isalpha() and rng.random() < share * min(len(word), 8) / 4
            written = rng.choice(bugs)(word, rng) if bugged else word
            path.append((len(source), lexicon.ids[word] if written != word else 0))
            source += written.split()
        return source, path

    batch = by_length(draw, lambda row: len(row[0]), plan.batch_rows)

    def loss(step: int) -> Tensor:
        sources, paths = zip(*batch(step), strict=True)
        ids = lexicon.for_nmt(sources)
        ends = ([(len(source), 0)] * (ids.shape[1] - len(path)) for source, path in zip(sources, paths, strict=True))
        steps = torch.tensor([path + end for path, end in zip(paths, ends, strict=True)], device=device())
        return -model.log_likelihoods(ids, *steps.unbind(2)).sum() / (len(ids) * WINDOW)

    fit(model, loss, plan.steps, plan.learning_rate, checkpoint, 0.03, muon=True)
    model.requires_grad_(False).fold()

    def correct(texts: list[str]) -> Iterator[str]:
        for part in _batches(texts):
            corrected, lengths, positions, _ = model(lexicon.for_nmt(part))
            for words, ids, places, (length,) in zip(
                part, corrected[:, :, WORD].tolist(), positions.tolist(), lengths.tolist(), strict=True
            ):
                yield " ".join(lexicon.words[i] or words[at] for i, at in zip(ids[:length], places, strict=False))

    return memoised(correct)
