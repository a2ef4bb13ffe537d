"""Texts in, a reading out, for each kind of ensemble."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

import numpy as np

from ..schemas.manifest import Ensemble
from . import ragged
from .lexicon import STATE, WORD, Lexicon
from .normaliser import CHARACTER, Folder, Normaliser, Tables
from .reading import Reading
from .repository import Repository
from .windows import Answers, Steps, infer

if TYPE_CHECKING:
    from .words import Tokeniser


class Reader(Protocol):
    @property
    def ensemble(self) -> Ensemble: ...

    @property
    def normaliser(self) -> Folder: ...

    def read(self, texts: Sequence[str]) -> Steps[Reading]: ...


class CharacterReader:
    def __init__(self, repository: Repository, ensemble: Ensemble) -> None:
        self.ensemble, self.normaliser = ensemble, Normaliser(Tables.load(repository.tables(ensemble.name)))

    def read(self, texts: Sequence[str]) -> Steps[Reading]:
        source = self.normaliser.normalise(texts)
        ids = self.normaliser.encode(source.code_points, source.bounds)
        found = yield from infer(ids, source.bounds, self.ensemble, ids.shape[1])
        # A kept character may be outside the vocabulary, so its code point comes from the source.
        written = found.written[:, CHARACTER]
        kept = written == ids[:, CHARACTER][found.positions]
        characters = self.normaliser.tables.characters[written]
        return Reading(
            source=source,
            scores=found.scores,
            abstains=None,
            unresolved=found.unresolved,
            widths=np.minimum(np.diff(source.bounds), self.ensemble.window),
            corrected=np.where(kept, source.code_points[found.positions], characters),
            positions=found.positions,
            bounds=found.bounds,
            evidence=found.evidence,
        )


class WordReader:
    """Its tables are unpacked when first needed, which a command that sees only Chinese is spared."""

    def __init__(self, repository: Repository, ensemble: Ensemble) -> None:
        self.ensemble, self._path = ensemble, repository.tables(ensemble.name)

    @cached_property
    def lexicon(self) -> Lexicon:
        return Lexicon.load(self._path)

    @cached_property
    def _folder(self) -> Folder:
        return Folder(self.lexicon)

    @property
    def normaliser(self) -> Folder:
        return self._folder

    @cached_property
    def _tokeniser(self) -> "Tokeniser":
        from .words import Tokeniser

        return Tokeniser(self.lexicon)

    def could_be_meant(self, word: str) -> bool:
        """Whether it is a slip away from a word of the lexicon."""
        return self._tokeniser.speller.is_near(word)

    def has_insult(self, text: str, *, perhaps: bool) -> bool:
        return self._tokeniser.has_rude_word(self.normaliser.fold(text), perhaps=perhaps)

    def read(self, texts: Sequence[str]) -> Steps[Reading]:
        source = self.normaliser.normalise(texts)
        words = self._tokeniser.encode(texts, source)
        found = yield from infer(words.ids, words.bounds, self.ensemble, STATE + 1)

        # A new word stands whole at the first position of the token that it replaces.
        at = found.positions
        replaced = found.written[:, STATE] % 2 == 1
        starts, ends = words.starts[at], np.where(replaced, words.reaches[at], words.ends[at])
        spellings = [self.lexicon.words[id] for id in found.written[replaced, WORD].tolist()]
        sizes = np.fromiter(map(len, spellings), np.intp, len(spellings))
        counts = np.ones(len(source.code_points), np.intp)
        counts[ragged.ranges(starts[replaced], (ends - starts)[replaced])] = 0
        counts[starts[replaced]] = sizes
        positions, places = np.repeat(np.arange(len(counts)), counts), ragged.bounds_of(counts)
        corrected = source.code_points[positions]
        corrected[ragged.ranges(places[starts[replaced]], sizes)] = ragged.to_code_points("".join(spellings))

        evidence = np.zeros((len(positions), len(self.ensemble.labels)), np.float32)
        lengths = places[ends] - places[starts]
        evidence[ragged.ranges(places[starts], lengths)] = np.repeat(_above_usual(found), lengths, axis=0)
        return Reading(
            source=source,
            scores=found.scores,
            abstains=found.abstains,
            unresolved=found.unresolved,
            widths=np.minimum(np.diff(words.bounds), self.ensemble.window),
            corrected=corrected,
            positions=positions,
            bounds=places[source.bounds],
            evidence=evidence,
        )


def _above_usual(found: Answers) -> np.ndarray:
    """Each word's evidence, lifted so that the weakest of its text is still above the gaps between words."""
    least = ragged.reduce(np.minimum, found.evidence, found.bounds)
    return found.evidence - np.repeat(least, np.diff(found.bounds), axis=0) + 1e-3


def open_reader(repository: Repository, ensemble: Ensemble) -> CharacterReader | WordReader:
    return (CharacterReader if ensemble.tokenisation == "characters" else WordReader)(repository, ensemble)
