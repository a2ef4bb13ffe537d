"""A German and English training run's folder, and the stages that its networks share. A finished one is only loaded."""

from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from ...models.lexicon import Lexicon
from ...models.repository import TABLES
from ..corpora import Row, sample
from ..peers import Int8Bert, Scorer, quantise_bert, remembering
from ..teacher import MAX_TOKENS, TeacherRecipe, train_teacher
from . import vocabulary
from .corpora import language
from .lessons import fragments
from .reader import WordReader


class WordRun:
    def __init__(
        self, folder: Path, rows: list[Row], words: vocabulary.VocabularyRecipe, teachers: dict[str, TeacherRecipe]
    ) -> None:
        self.folder, self.rows = folder, rows
        self._words, self._teachers = words, teachers

    @cached_property
    def texts(self) -> list[str]:
        return [row.text for row in self.rows if row.split == "train"]

    @cached_property
    def reader(self) -> WordReader:
        if not (file := self.folder / TABLES).exists():
            vocabulary.build(self.texts, self._words).save(partial := self.folder / "tables.partial.npz")
            partial.replace(file)
        return WordReader(Lexicon.load(file))

    @cached_property
    def teachers(self) -> dict[str, Scorer]:
        """By language. A teacher whose recipe has no rows is a classifier already, and its first label is abuse."""
        scorers = {}
        for lang, recipe in self._teachers.items():
            folder = self.folder / f"teacher-{lang}"
            if recipe.rows:
                train_teacher(self.rows, recipe, folder)
            quantise_bert(folder if recipe.rows else recipe.model, folder)
            bert = Int8Bert(folder, torch.get_num_threads(), MAX_TOKENS)
            scorers[lang] = remembering(bert.scores, self.folder / f"scores-{lang}.npz")
        return scorers

    def teacher_scores(self) -> dict[str, dict[str, float]]:
        """By source and text. A teacher has its own idea of how common abuse is, so it is fitted to our labels."""
        found = {}
        for lang, recipe in self._teachers.items():
            own = [row for row in self.rows if row.split == "train" and language(row.source) == lang]
            heated = [row for row in own if row.labels[0] and row.source != "davidson" and "seeds" not in row.source]
            if not (drawn := sample(own, recipe.labelled)):
                continue

            def logits(texts: list[str], lang: str = lang) -> np.ndarray:
                return logit(self.teachers[lang](texts)[:, :1].clip(1e-5, 1 - 1e-5))

            platt = LogisticRegression().fit(logits([row.text for row in drawn]), [row.labels[0] for row in drawn])
            for source, count in recipe.labelled.items():
                whole = [row.text for row in drawn if row.source == source]
                if texts := fragments(heated, count) if source.endswith("fragments") else whole:
                    found[source] = dict(zip(texts, platt.predict_proba(logits(texts))[:, 1].tolist(), strict=True))
        return found
