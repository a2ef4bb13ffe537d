"""One of our correctors in front of a user's own transformer, which reads the corrected text with its case kept."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from tokenizers import Tokenizer

from ..schemas import Edit
from ..schemas.errors import RepositoryError
from . import ragged
from .normaliser import Folder
from .readers import Reader
from .reading import Reading
from .repository import SCORES, Repository, step_name
from .windows import Steps, group_rows

PADDING = -1  # the graph makes its attention mask from this
REQUEST_TOKENS = 1024


class Shield:
    def __init__(self, repository: Repository, corrector: Reader) -> None:
        self._corrector, self.ensemble = corrector, corrector.ensemble
        path = repository.tokenizer(self.ensemble.name)
        try:
            self._tokenizer = Tokenizer.from_file(str(path))
        except Exception as error:  # the library raises nothing narrower
            raise RepositoryError(f"cannot load {path}: {error}") from error

    @property
    def normaliser(self) -> Folder:
        return self._corrector.normaliser

    def _plain(self, text: str) -> str:
        """Look-alikes and invisible characters undone. Case, Latin-1 and punctuation stay, as the model knows them."""
        if text.isascii():
            return text
        kept = []
        for character in text:
            folded = character if "À" <= character <= "ÿ" else self.normaliser.fold(character)
            ordinary = not folded.isalnum() and folded not in ("", " ", "\ufffd")
            kept.append(character if ordinary else folded.upper() if character.isupper() else folded)
        return "".join(kept)

    def _cased(self, text: str, edits: list[Edit]) -> str:
        parts, done = [], 0
        for edit in edits:
            old, new = text[edit["start"] : edit["end"]], edit["text"]
            new = new.upper() if old.isupper() else new.capitalize() if old[:1].isupper() else new
            parts += self._plain(text[done : edit["start"]]), new
            done = edit["end"]
        return "".join([*parts, self._plain(text[done:])])

    def read(self, texts: Sequence[str]) -> Steps[Reading]:
        reading = yield from self._corrector.read(texts)
        cased = [self._cased(*pair) for pair in zip(texts, reading.edits(), strict=True)]
        # The tokenizer was saved with overlapping windows of the model's own length.
        windows = [[first, *first.overflowing] for first in map(self._tokenizer.encode, cased)]
        rows = [window.ids for parts in windows for window in parts]
        lengths = np.fromiter(map(len, rows), np.intp, len(rows))
        ids = np.array([id - PADDING for row in rows for id in row], np.int32)[:, None]
        groups = group_rows(np.maximum(lengths, 1), self.ensemble.classifier_batch_size or 1, REQUEST_TOKENS)
        starts, model = ragged.bounds_of(lengths), step_name(self.ensemble.name, "classifier")
        answers = yield [
            (model, ragged.pad(ids, starts[group], lengths[group], self.ensemble.pad_to)[:, :, 0] + PADDING)
            for group in groups
        ]
        scores = np.zeros((len(rows), len(self.ensemble.labels)), np.float32)
        for group, answer in zip(groups, answers, strict=True):
            scores[group] = answer[SCORES]

        # The model does not say where in a window it found something, so a span is the whole of a window.
        evidence, bounds = np.zeros_like(reading.evidence), ragged.bounds_of(np.array([*map(len, windows)], np.intp))
        for text, parts, first, (start, end) in zip(cased, windows, bounds, pairwise(reading.bounds), strict=False):
            scale = (end - start) / max(len(text), 1)
            for window, score in zip(parts, scores[first:], strict=False):
                left, right = np.array([span for span in window.offsets if span[1]] or [(0, 0)]).T
                part = slice(start + int(left[0] * scale), start + round(right[-1] * scale))
                evidence[part] = np.maximum(evidence[part], score)
        highest = ragged.reduce(np.maximum, scores, bounds) * (np.diff(reading.bounds) > 0)[:, None]
        return replace(reading, scores=highest, abstains=None, evidence=evidence, cased=cased)
