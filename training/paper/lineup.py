"""The paper's twelve models for one task. Six classifiers and one NMT are trained, each in a folder of its own."""

import shutil
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import get_args

from ...models import Moderator
from ...models.engine import OnnxEngine
from ...models.networks.paper_classifier import Backbone, Fusion
from ...models.repository import MANIFEST, Repository
from ...schemas.errors import InputError
from .. import pipeline
from ..export import export
from ..materials import Materials
from ..recipe import Recipe
from ..run import Run
from ..train_corrector import NoCorrectorRecipe
from ..trained import Trained
from .shared_corrector import Behind, SharedCorrector
from .skipgram import skipgram
from .store import digest
from .train_classifier import PaperClassifierRecipe
from .train_nmt import NmtRecipe

BACKBONES: dict[Backbone, str] = {"textcnn": "TextCNN", "bilstm": "BiLSTM"}
BILSTM_STEPS = 0.3  # of the recipe's, because each costs about three times a TextCNN's


@dataclass(frozen=True)
class Member:
    name: str
    version: str
    moderator: Moderator


class Lineup:
    def __init__(self, recipe: Recipe, materials: Materials, folder: Path, threads: int) -> None:
        if not isinstance(recipe.corrector, NmtRecipe) or not isinstance(recipe.classifier, PaperClassifierRecipe):
            raise InputError(f'recipe {recipe.name} needs corrector.kind = "nmt" and classifier.kind = "paper"')
        self._recipe, self._classifier = recipe, recipe.classifier
        self._materials, self._folder, self._threads = materials, folder, threads
        self.task = recipe.classifier.task

    def _run(self, folder: Path) -> Run:
        """A run that starts from the alphabet and the skip-gram vectors that all the models share."""
        shared = Run(self._folder / "shared", self._materials, self._recipe.alphabet, None)
        skipgram(shared)
        folder.mkdir(parents=True, exist_ok=True)
        for file in shared.folder.glob("*.npz"):
            shutil.copy(file, folder)
        return Run(folder, self._materials, self._recipe.alphabet, None)

    def _undefended(self, backbone: Backbone, fusion: Fusion) -> Path:
        """The repository of one classifier, without a corrector."""
        steps = round(self._classifier.steps * (BILSTM_STEPS if backbone == "bilstm" else 1))
        classifier = replace(self._classifier, backbone=backbone, fusion=fusion, steps=steps)
        name = f"{self.task}-{backbone}-{fusion}"
        inputs = (classifier, self._recipe.window, self._recipe.dev_rows, self._recipe.thresholds.balanced)
        folder = self._folder / f"{name}-{digest(*inputs)}"
        if not (folder / "repo" / MANIFEST).exists():
            changes = {"name": name, "corrector": NoCorrectorRecipe(), "classifier": classifier}
            self._run(folder)
            pipeline.train(self._recipe.model_copy(update=changes), self._materials, folder)
            export(Trained.from_run(folder), folder / "repo")
        return folder / "repo"

    @cached_property
    def best(self) -> Path:
        """The repository of TextCNN + IMF + NMT. As in the paper, the classifier is not trained again."""
        name = f"nmt-{digest(self._recipe.corrector)}"
        folder = self._undefended("textcnn", "imf").parent
        if not (folder / name / MANIFEST).exists():
            nmt, alone = self._recipe.corrector.train(self._run(self._folder / name)), Trained.from_run(folder)
            changes = {"name": self._recipe.name, "corrector": self._recipe.corrector}
            summary = alone.summary.model_copy(update={"recipe": alone.summary.recipe.model_copy(update=changes)})
            export(Trained(summary, alone.tables, {**alone.networks, "corrector": nmt}), folder / name)
        return folder / name

    def members(self) -> list[Member]:
        """In the order of the paper's tables. What is not trained yet is trained."""
        best, members = Repository.open(self.best), []
        corrector = SharedCorrector(best, self._threads)
        for backbone, title in BACKBONES.items():
            paths = {fusion: self._undefended(backbone, fusion) for fusion in get_args(Fusion)}
            for translated in (False, True):
                for fusion, path in paths.items():
                    engine = OnnxEngine(Repository.open(path), self._threads)
                    moderator = Moderator(path, engine=Behind(corrector, engine) if translated else engine)
                    name = " + ".join([title, *[fusion.upper()] * (fusion != "none"), *["NMT"] * translated])
                    members.append(Member(name, moderator.model + best.manifest.version * translated, moderator))
        return members
