"""One training run's folder, and the stages that all its networks share. A finished stage is only loaded."""

from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from ..models.networks.encoder import GLYPH_WIDTH
from ..models.normaliser import Normaliser
from . import alphabet, glyphs
from .alphabet import Alphabet, AlphabetRecipe
from .lessons import transfer_texts
from .materials import Materials
from .peers import Int8Bert, quantise_bert, remembering
from .teacher import MAX_TOKENS, TeacherRecipe, train_teacher


class Run:
    def __init__(
        self, folder: Path, materials: Materials, letters: AlphabetRecipe, teacher: TeacherRecipe | None
    ) -> None:
        self.folder, self.materials = folder, materials
        self._letters, self._teacher = letters, teacher
        self.bert = teacher and teacher.model

    @cached_property
    def alphabet(self) -> Alphabet:
        if not (self.folder / "glyphs.npz").exists():
            checkpoint = self.folder / "glyphs.checkpoint"
            network = glyphs.pretrain(self.materials.confusions, GLYPH_WIDTH, self._letters.glyph_steps, checkpoint)
            alphabet.build(self.materials.counts, network, self._letters).save(self.folder)
        return Alphabet.load(self.folder)

    @cached_property
    def normaliser(self) -> Normaliser:
        return Normaliser(self.alphabet.tables)

    def teacher_scores(self) -> dict[str, dict[str, np.ndarray]]:
        """By source and text. Empty for a recipe without a teacher."""
        if self._teacher is None:
            return {}
        folder = self.folder / "teacher"
        train_teacher(self.materials.rows, self._teacher, folder)
        quantise_bert(folder, folder)
        teacher = Int8Bert(folder, torch.get_num_threads(), MAX_TOKENS)
        scores = remembering(teacher.scores, self.folder / "transfer.npz")
        wanted = transfer_texts(self.materials, self._teacher.labelled)
        return {source: dict(zip(texts, scores(texts), strict=True)) for source, texts in wanted.items()}
