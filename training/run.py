"""One training run's folder, and the stages that all its networks share. A finished stage is only loaded."""

from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from ..models.networks.encoder import GLYPH_WIDTH
from ..models.normaliser import Normaliser
from . import alphabet, glyphs
from .alphabet import Alphabet, AlphabetRecipe
from .lessons import transfer_texts
from .materials import Materials
from .peers import Int8Bert, quantise_bert
from .teacher import TeacherRecipe, train_teacher

SCORED_AT_ONCE = 2000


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
        folder, file = self.folder / "teacher", self.folder / "teacher-scores.npz"
        wanted = transfer_texts(self.materials, self._teacher.labelled)
        known: dict[str, np.ndarray] = {}
        if file.exists():
            with np.load(file) as saved:
                known = dict(zip(saved["texts"].tobytes().decode().split("\0"), saved["scores"], strict=True))
        if missing := [text for texts in wanted.values() for text in texts if text not in known]:
            train_teacher(self.materials.rows, self._teacher, folder)
            quantise_bert(folder, folder)
            teacher = Int8Bert(folder, torch.get_num_threads(), max_tokens=96)
            for start in tqdm(range(0, len(missing), SCORED_AT_ONCE), desc="teacher's scores"):
                part = missing[start : start + SCORED_AT_ONCE]
                known.update(zip(part, teacher.scores(part), strict=True))
                texts = np.frombuffer("\0".join(known).encode(), np.uint8)
                np.savez(partial := file.with_suffix(".partial.npz"), texts=texts, scores=list(known.values()))
                partial.replace(file)
        return {source: {text: known[text] for text in texts} for source, texts in wanted.items()}
