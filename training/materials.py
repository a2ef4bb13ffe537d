"""Everything that training and evaluation derive from the data folder, each made once and only when needed."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from ..schemas.errors import InputError
from . import corpora, pairs, seed_data
from .bugs import Bugs
from .confusions import Confusions
from .corpora import Row
from .disguiser import Disguiser, key_words
from .folding import fold
from .pairs import Pair


class Materials:
    def __init__(self, data: Path, without: Iterable[str] = ()) -> None:
        if not data.is_dir():
            raise InputError(f"there is no data folder at {data}: run `textshield data`, or give --data-dir")
        self.data = data
        self.sources = [source for source in corpora.SOURCES if source not in set(without)]

    @cached_property
    def rows(self) -> list[Row]:
        return corpora.load(self.data, self.sources)

    def select(self, source: str, split: corpora.Split) -> list[Row]:
        return [row for row in self.rows if row.source == source and row.split == split]

    @cached_property
    def seed_pairs(self) -> dict[str, Pair]:
        """The seed comments as they were written, by their plain text."""
        return {seed_data.plain(text).strip(): pairs.marked(text) for _, text in seed_data.comments()}

    @cached_property
    def real_pairs(self) -> list[Pair]:
        return [pairs.align_message(*message) for message in pairs.real_messages(self.data, "train")]

    @cached_property
    def texts(self) -> list[str]:
        """Every training text, normalised."""
        return [fold(row.text) for row in self.rows if row.split == "train"]

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter("".join(self.texts))

    @cached_property
    def confusions(self) -> Confusions:
        return Confusions.load(self.data, self.counts)

    @cached_property
    def bugs(self) -> Bugs:
        return Bugs(self.confusions)

    @cached_property
    def unseen_bugs(self) -> Bugs:
        """Bugs that swap only pairs of characters that no training text swaps."""
        stand_ins = [pairs.align_word(word, fold(term.plain)) for term in seed_data.terms() for word in term.stand_ins]
        seen = pairs.swaps([*self.seed_pairs.values(), *self.real_pairs, *stand_ins])
        return Bugs(Confusions.load(self.data, self.counts, unseen=True, seen=seen))

    @cached_property
    def key_words(self) -> list[str]:
        return key_words(self.data, self.rows)

    @cached_property
    def disguiser(self) -> Disguiser:
        return Disguiser(self.bugs, self.key_words)
