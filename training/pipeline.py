"""From a recipe and the data folder to a trained model."""

from pathlib import Path
from random import Random

import numpy as np
import torch

from ..schemas.errors import InputError
from .calibration import batches, calibrate
from .corpora import LABELS
from .folding import fold
from .graphs import measure_ranges
from .materials import Materials
from .recipe import Recipe
from .run import Run
from .trained import Summary, Trained

RANGE_TEXTS = 1024


def _claim(folder: Path, recipe: Recipe) -> None:
    """Checkpoints of one recipe must not be taken up by another."""
    file = folder / "recipe.json"
    if file.exists() and Recipe.model_validate_json(file.read_bytes()) != recipe:
        raise InputError(f"{folder} holds a run of a different recipe: give another --run-dir, or delete it")
    folder.mkdir(parents=True, exist_ok=True)
    file.write_text(recipe.model_dump_json(indent=1), encoding="utf-8")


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
        mixed = batches(texts, run.normaliser, recipe.window)
        ranges = {
            "corrector": measure_ranges(corrector, mixed),
            "classifier": measure_ranges(classifier, (corrector(ids)[0] for ids in mixed)),
        }
    summary = Summary.model_validate({"recipe": recipe, "thresholds": thresholds, "ranges": ranges})
    trained = Trained(summary, run.alphabet.tables, {"corrector": corrector, "classifier": classifier})
    trained.save(folder)
    return trained
