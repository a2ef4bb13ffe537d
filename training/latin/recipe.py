"""The recipe of a word-level ensemble, and its way from the data folder to a trained model."""

from pathlib import Path
from random import Random
from typing import Literal, Self

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field, model_validator
from torch import nn

from ...models.lexicon import LANGUAGES, Lexicon
from ...models.repository import Step
from ...schemas.manifest import Thresholds
from ..calibration import ThresholdRecipe, batches, calibrate
from ..teacher import TeacherRecipe
from . import corpora
from .reader import hide_some
from .run import WordRun
from .train_classifier import AbstainRecipe, WordClassifierRecipe
from .train_corrector import WordCorrectorRecipe
from .vocabulary import VocabularyRecipe

GENERATED = {"scraps", *(f"{lang}-{kind}" for lang in LANGUAGES for kind in ("terms", "fragments"))}


class WordRecipe(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    format_version: Literal[1]
    name: str = Field(pattern=r"^\w[\w-]*$")
    tokenisation: Literal["words"]
    without: list[str] = Field([], description="sources that are left out")
    vocabulary: VocabularyRecipe = VocabularyRecipe()
    window: int = Field(128, ge=8, description="most words that the networks read at once")
    calibrated_on: list[str] = Field(description="the sources whose dev rows calibrate the scores")
    thresholds: ThresholdRecipe = ThresholdRecipe()
    teachers: dict[Literal["de", "en"], TeacherRecipe] = {}
    corrector: WordCorrectorRecipe
    classifier: WordClassifierRecipe
    abstain: AbstainRecipe = AbstainRecipe()

    @model_validator(mode="after")
    def _check_sources(self) -> Self:
        named = {*self.without, *self.calibrated_on, *self.corrector.shares, *self.classifier.shares}
        named |= {source for teacher in self.teachers.values() for source in (*teacher.rows, *teacher.labelled)}
        if unknown := named - {*corpora.SOURCES, *GENERATED}:
            raise ValueError(f"unknown source {min(unknown)!r}; the sources are: {', '.join(corpora.SOURCES)}")
        return self

    @property
    def languages(self) -> list[str]:
        return list(LANGUAGES)

    def train(
        self, data: Path, folder: Path
    ) -> tuple[Lexicon, dict[Step, nn.Module], dict[str, Thresholds], list[torch.Tensor]]:
        """Tables, networks, thresholds, and batches of plain and disguised text to measure their ranges on."""
        rows = corpora.load(data, [source for source in corpora.SOURCES if source not in self.without])
        run = WordRun(folder, rows, self.vocabulary, {str(lang): teacher for lang, teacher in self.teachers.items()})
        corrector = self.corrector.train(run).eval()
        classifier = self.classifier.train(run, corrector).eval()
        corrector.cpu()

        dev = [row for row in rows if row.split == "dev" and row.source in self.calibrated_on]
        rng = Random(0)
        rng.shuffle(dev)
        with torch.no_grad():
            plain = [corrector(ids)[0] for ids in batches([row.text for row in dev], run.reader, self.window)]
        truth = np.array([row.labels[:1] for row in dev], float)
        thresholds = calibrate(classifier, self.classifier.labels, plain, dev, truth, self.thresholds)
        harmless = [row.text for row in dev if not row.labels[0] and row.source in self.thresholds.everyday]
        self.abstain.train(run, corrector, classifier, harmless)
        texts = [hide_some(row.text, rng).text if i % 2 else row.text for i, row in enumerate(dev[:1024])]
        networks: dict[Step, nn.Module] = {"corrector": corrector, "classifier": classifier}
        return run.reader.lexicon, networks, thresholds, batches(texts, run.reader, self.window)
