"""From a recipe and the data folder to a trained model."""

from pathlib import Path
from random import Random

import numpy as np
import torch
from torch import Tensor, nn

from ..models.repository import Step
from ..schemas.errors import InputError
from .calibration import batches, calibrate
from .corpora import LABELS
from .folding import fold
from .graphs import Ranges, measure_ranges
from .latin.recipe import WordRecipe
from .materials import Materials
from .recipe import Recipe
from .run import Run
from .trained import Summary, Trained

RANGE_TEXTS = 1024


def _claim(folder: Path, recipe: Recipe | WordRecipe) -> None:
    """Checkpoints of one recipe must not be taken up by another."""
    file = folder / "recipe.json"
    if file.exists() and not _holds(file, recipe):
        raise InputError(f"{folder} holds a run of a different recipe: give another --run-dir, or delete it")
    folder.mkdir(parents=True, exist_ok=True)
    file.write_text(recipe.model_dump_json(indent=1), encoding="utf-8")


def _holds(file: Path, recipe: Recipe | WordRecipe) -> bool:
    try:
        return type(recipe).model_validate_json(file.read_bytes()) == recipe
    except ValueError:
        return False


@torch.no_grad()
def ranges_on(mixed: list[Tensor], networks: dict[Step, nn.Module]) -> dict[Step, Ranges]:
    corrector = networks["corrector"]
    return {
        "corrector": measure_ranges(corrector, mixed),
        "classifier": measure_ranges(networks["classifier"], (corrector(ids)[0] for ids in mixed)),
    }


def train(recipe: Recipe, materials: Materials, folder: Path) -> Trained:
    """Train into `folder`. Called again, it goes on from where it was stopped."""
    _claim(folder, recipe)
    run = Run(folder, materials, recipe.alphabet, recipe.teacher)
    corrector = recipe.corrector.train(run).eval()
    classifier = recipe.classifier.train(run, corrector).eval()
    corrector.cpu()

    rng = Random(0)
    dev = [row for row in materials.rows if row.split == "dev"]
    dev = rng.sample(dev, min(len(dev), recipe.dev_rows))
    labels = recipe.classifier.labels
    truth = np.array([row.labels for row in dev], float)[:, [LABELS.index(label) for label in labels]]
    texts = [fold(row.text) for row in dev[:RANGE_TEXTS]]
    texts[::2] = [materials.disguiser(text, rng).text for text in texts[::2]]
    with torch.no_grad():
        plain = [corrector(ids)[0] for ids in batches([row.text for row in dev], run.normaliser, recipe.window)]
        thresholds = calibrate(classifier, labels, plain, dev, truth, recipe.thresholds)
    networks: dict[Step, nn.Module] = {"corrector": corrector, "classifier": classifier}
    ranges = ranges_on(batches(texts, run.normaliser, recipe.window), networks)
    trained = Trained(Summary(recipe=recipe, thresholds=thresholds, ranges=ranges), run.alphabet.tables, networks)
    trained.save(folder)
    return trained


def train_words(recipe: WordRecipe, data: Path, folder: Path) -> Trained:
    """The same, for a word-level ensemble."""
    _claim(folder, recipe)
    lexicon, networks, thresholds, mixed = recipe.train(data, folder)
    summary = Summary(recipe=recipe, thresholds=thresholds, ranges=ranges_on(mixed, networks))
    trained = Trained(summary, lexicon, networks)
    trained.save(folder)
    return trained
