"""Fine-tune a trained classifier on a user's labelled comments, with nothing but what the package ships.

The corrector stays as it is. So that the classifier keeps what it knew, it also rehearses the seed comments with
its own old scores as targets, and a share of all rows is disguised.
"""

import copy
import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from ..models.lexicon import Lexicon
from ..models.networks.classifier import Detectors
from ..models.normaliser import UNKNOWN, Normaliser
from ..schemas.errors import InputError
from . import seed_data
from .calibration import Encoder, ThresholdRecipe, batches, calibrate
from .corpora import Row, hash_split
from .disguiser import Disguiser
from .evaluation import macro_f1
from .folding import fold
from .graphs import measure_ranges
from .labelled import Labelled
from .latin import corpora as latin
from .latin.reader import WordReader, hide_some
from .loop import device, fit, masked_bce
from .own_disguises import shipped_bugs
from .trained import Trained

FEWEST_ROWS = 50
FEWEST_EXAMPLES = 10  # of each class, to learn a new label or to calibrate one
FEWEST_STEPS, MOST_STEPS = 120, 6000
MOST_HELD_OUT = 3000
REHEARSED = 4000
CHUNK = 256


@dataclass(frozen=True)
class Tuning:
    epochs: float = 8
    learning_rate: float = 1e-3
    own_rows: int = 72  # of a batch
    rehearsed_rows: int = 48
    disguised_share: float = 0.3
    dropout: float = 0.25


def is_held_out(text: str) -> bool:
    """A tenth of the texts calibrate the scores, and are never trained on."""
    return hash_split(text) == "dev"


def _encoder(model: Trained) -> Encoder:
    return WordReader(model.tables) if isinstance(model.tables, Lexicon) else Normaliser(model.tables)


def _tools(base: Trained, texts: Sequence[str]) -> tuple[Callable[[str, Random], str], list[str]]:
    """A way to disguise a text, and the texts to rehearse."""
    if isinstance(base.tables, Lexicon):
        seeds = [row.text for row in latin.load(Path(), ["de-seeds", "en-seeds"])]
        return lambda text, rng: hide_some(text, rng).text, seeds
    words = [fold(term.plain) for term in seed_data.terms()]
    disguiser = Disguiser(shipped_bugs(texts, unseen=False), words)
    seeds = [seed_data.plain(text) for _, text in seed_data.comments()] + words
    return lambda text, rng: disguiser(fold(text), rng).text, seeds


def _widened(classifier: Detectors, labels: int) -> Detectors:
    model, old = copy.deepcopy(classifier), classifier.head
    model.head = nn.Linear(old.in_features, labels)
    with torch.no_grad():
        model.head.weight.zero_()[: old.out_features] = old.weight
        model.head.bias.fill_(-2)[: old.out_features] = old.bias
    return model


def new_labels(base: Trained, own: Labelled) -> list[str]:
    """Those that the rows would add to this model. Raises InputError if the rows cannot teach it."""
    if own.has_unnamed_harm():
        raise InputError("training needs to know which label a harmful row has, not only that it is harmful")
    where, new = " and ".join(base.summary.recipe.languages), []
    for label, column in zip(own.labels, own.truth.T, strict=True):
        having, lacking = (column == 1).sum(), (column == 0).sum()
        if having and label not in base.summary.thresholds:
            if min(having, lacking) < FEWEST_EXAMPLES:
                raise InputError(
                    f"in {where}, the new label {label!r} needs {FEWEST_EXAMPLES} rows with it and {FEWEST_EXAMPLES} "
                    f"without, and has {having:,} and {lacking:,}: add rows, or take out those that have it"
                )
            new.append(label)
    if own.harmful.all() or not own.harmful.any():
        raise InputError(f"training needs both harmful and clean rows in {where}, or no rows there")
    return new


def tune(base: Trained, own: Labelled, folder: Path, tuning: Tuning = Tuning()) -> Trained:
    """`own` holds rows of the model's languages. An interrupted run goes on from its checkpoint in `folder`."""
    summary, corrector, classifier = base.summary, base.networks["corrector"], base.networks["classifier"]
    if not isinstance(classifier, Detectors):
        raise InputError("only the default kinds of classifier can be fine-tuned, not the paper's")
    new = new_labels(base, own)
    labels, window, rng = [*summary.thresholds, *new], summary.recipe.window, Random(0)
    truth = own.truth[:, [own.labels.index(label) for label in labels]]
    held = [i for i, text in enumerate(own.texts) if is_held_out(text)]
    taught = sorted(set(range(len(own))) - set(held))
    steps = min(max(math.ceil(tuning.epochs * len(taught) / tuning.own_rows), FEWEST_STEPS), MOST_STEPS)
    taught = rng.sample(taught, min(len(taught), steps * tuning.own_rows))

    encoder, (disguise, seeds) = _encoder(base), _tools(base, own.texts)
    texts = [own.texts[i][: 8 * window] for i in taught] + rng.sample(seeds, min(len(seeds), REHEARSED, 8 * steps))

    @torch.no_grad()
    def corrected(some: Sequence[str], name: str) -> list[Tensor]:
        rows = []
        for start in tqdm(range(0, len(some), CHUNK), desc=name, leave=False):
            ids, lengths, *_ = corrector(torch.from_numpy(encoder.rows(some[start : start + CHUNK], window)))
            rows += [row[:length].clone() for row, length in zip(ids, lengths.clamp(min=1).flatten(), strict=True)]
        return rows

    def padded(rows: Sequence[Tensor]) -> Tensor:
        return nn.utils.rnn.pad_sequence(list(rows), batch_first=True)

    plain, hidden = corrected(texts, "reading"), corrected([disguise(text, rng) for text in texts], "disguising")
    targets = torch.full((len(texts), len(labels)), math.nan)
    with torch.no_grad():  # where the file says nothing, the old score stands
        old = [classifier.logits(padded(plain[i : i + CHUNK])).sigmoid() for i in range(0, len(plain), CHUNK)]
    targets[:, : len(summary.thresholds)] = torch.cat(old)
    given = torch.from_numpy(truth[taught])
    targets[: len(taught)] = torch.where(given.isnan(), targets[: len(taught)], given)

    torch.manual_seed(0)
    model = _widened(classifier, len(labels)).to(device())

    def loss(step: int) -> Tensor:
        rng = Random(step)
        rows = [(step * tuning.own_rows + i) % len(taught) for i in range(tuning.own_rows)]
        rows += rng.choices(range(len(taught), len(texts)), k=tuning.rehearsed_rows)
        ids = padded([(hidden if rng.random() < tuning.disguised_share else plain)[i] for i in rows]).to(device())
        first = ids[:, :, 0]
        first[(torch.rand_like(first, dtype=torch.float) < 0.05) & (first > 0)] = UNKNOWN
        return masked_bce(model.logits(ids, tuning.dropout), targets[rows].to(device()))

    digest = hashlib.sha256(f"{tuning} {summary} {texts}".encode("utf-8", "surrogatepass") + truth.tobytes())
    checkpoint = folder / digest.hexdigest()[:16] / "tuning.checkpoint"
    fit(model, loss, steps, tuning.learning_rate, checkpoint, 0.1, muon=True)
    model.cpu()

    thresholds = _calibrate(model, labels, base, encoder, own.select(held[:MOST_HELD_OUT]), truth[held[:MOST_HELD_OUT]])
    mixed = [padded(rng.sample(plain + hidden, min(64, len(plain)))) for _ in range(16)]
    ranges = summary.ranges | {"classifier": measure_ranges(model, mixed)}
    checkpoint.unlink()
    checkpoint.parent.rmdir()
    summary = summary.model_copy(update={"thresholds": thresholds, "ranges": ranges, "tuned": True})
    return Trained(summary, base.tables, {"corrector": corrector, "classifier": cast(nn.Module, model)})


@torch.no_grad()
def _calibrate(
    model: Detectors, labels: list[str], base: Trained, encoder: Encoder, held: Labelled, truth: np.ndarray
) -> dict:
    """A label with too few held-out rows keeps its thresholds. If it is new, it never blocks."""
    enough = np.minimum((truth == 1).sum(0), ((truth == 0) & ~held.harmful[:, None]).sum(0)) >= FEWEST_EXAMPLES
    texts = held.texts or ["."]
    corrected = _corrected(base, encoder, texts)
    rows = [Row(text, (), "own", "dev") for text in texts]
    known = np.where(enough, truth, np.nan) if len(held) else np.full((1, len(labels)), np.nan)
    found = calibrate(model, labels, corrected, rows, known, ThresholdRecipe(everyday=("own",), lowest_review=0.45))
    old = base.summary.thresholds
    return {
        label: found[label] if ok else old.get(label, found[label]) for label, ok in zip(labels, enough, strict=True)
    }


def _corrected(model: Trained, encoder: Encoder, texts: Sequence[str]) -> list[Tensor]:
    return [model.networks["corrector"](ids)[0] for ids in batches(texts, encoder, model.summary.recipe.window)]


@torch.no_grad()
def held_out_figures(base: Trained, tuned: Trained, own: Labelled) -> Iterator[tuple[str, int, float | None, float]]:
    """Label, rows, and macro-F1 before and after, for the labels of which the held-out rows have both classes."""
    held = own.select([i for i, text in enumerate(own.texts) if is_held_out(text)][:MOST_HELD_OUT])
    ids = _corrected(base, _encoder(base), held.texts or ["."])
    before, after = (torch.cat([model.networks["classifier"](rows)[0] for rows in ids]) for model in (base, tuned))
    for i, label in enumerate(tuned.summary.thresholds):
        truth = held.truth[:, held.labels.index(label)]
        if len(set(truth[known := ~np.isnan(truth)])) == 2:
            old, new = (
                macro_f1(truth[known], scores[:, i].numpy()[known] >= 0.5) if i < scores.shape[1] else None
                for scores in (before, after)
            )
            yield label, int(known.sum()), old, new or 0
