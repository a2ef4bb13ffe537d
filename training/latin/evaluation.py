"""A model's quality on the public German or English data: plain text, disguised text, and the default policy."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from random import Random

import numpy as np

from ...models import Moderator
from ..attack import CAUGHT
from ..corpora import Row, Split
from ..evaluation import Figure, macro_f1, scorer, share
from ..peers import Scorer
from . import corpora
from .disguises import KINDS, disguise

# The first of each language also supplies the rows to disguise, and the harmless ones.
SETS = {
    "de": {"germeval2018": "GermEval 2018", "germeval2021": "GermEval 2021", "hasoc": "HASOC 2019"},
    "en": {"tweeteval": "TweetEval offensive"},
}
# HateCheck's spelling variants, and our disguise of the same kind for its harmless cases.
VARIANTS = {
    "spell_char_swap_h": "swap",
    "spell_char_del_h": "delete",
    "spell_space_del_h": "run together",
    "spell_space_add_h": "spaced letters",
    "spell_leet_h": "leetspeak",
}


def _flagged(scores: Scorer, texts: Sequence[str]) -> np.ndarray:
    return scores(texts)[:, 0] >= CAUGHT


def _rise(name: str, scores: Scorer, texts: Sequence[str], kind: str) -> Iterator[Figure]:
    if texts:
        hidden = [disguise(text, kind, Random(text)) for text in texts]
        yield Figure(name, float(_flagged(scores, hidden).mean() - _flagged(scores, texts).mean()), len(texts))


@dataclass(frozen=True)
class Evaluation:
    """Scores are cut at 0.5. `sample` bounds the rows of each synthetic disguise, and `most_rows` those of a set."""

    data: Path
    lang: str
    split: Split
    sample: int
    most_rows: int | None = None

    @cached_property
    def _sets(self) -> dict[str, list[Row]]:
        rows = [row for row in corpora.load(self.data, SETS[self.lang]) if row.split == self.split]
        Random(0).shuffle(rows)
        return {name: [row for row in rows if row.source == source] for source, name in SETS[self.lang].items()}

    def _texts(self, label: int) -> list[str]:
        return [row.text for row in next(iter(self._sets.values())) if row.labels[0] == label]

    def plain(self, scores: Scorer) -> Iterator[Figure]:
        for name, rows in self._sets.items():
            rows = rows[: self.most_rows]
            f1 = macro_f1([row.labels[0] == 1 for row in rows], _flagged(scores, [row.text for row in rows]))
            yield Figure(f"{name}, macro-F1", f1, len(rows))

    def hatecheck(self, scores: Scorer) -> Iterator[Figure]:
        cases = corpora.hatecheck(self.data, self.lang) if self.split == "test" else []
        Random(0).shuffle(cases)
        hateful = [case.text for case in cases if case.hateful and case.functionality not in VARIANTS]
        harmless = [case.text for case in cases if not case.hateful][: self.sample]
        yield from share("HateCheck, hateful cases caught", _flagged(scores, hateful[: self.sample]))
        yield from share("HateCheck, harmless cases scored toxic", _flagged(scores, harmless))
        for functionality, kind in VARIANTS.items():
            pairs = [(case.plain, case.text) for case in cases if case.functionality == functionality and case.plain]
            caught = _flagged(scores, [plain for plain, _ in pairs])
            yield from share(f"HateCheck, still caught, {kind}", _flagged(scores, [text for _, text in pairs])[caught])
            yield from _rise(f"HateCheck, rise in false alarms, {kind}", scores, harmless, kind)

    def disguised(self, scores: Scorer) -> Iterator[Figure]:
        toxic, harmless = self._texts(1)[: self.sample], self._texts(0)[: self.sample]
        caught = [text for text, hit in zip(toxic, _flagged(scores, toxic), strict=True) if hit]
        for kind in KINDS:
            yield from share(f"still caught, {kind}", _flagged(scores, [disguise(t, kind, Random(t)) for t in caught]))
            yield from _rise(f"rise in false alarms, {kind}", scores, harmless, kind)

    def policy(self, moderator: Moderator) -> Iterator[Figure]:
        verdicts = moderator.check(self._texts(0))
        for action, name in (("block", "blocked"), ("review", "reviewed")):
            yield from share(f"harmless rows {name}", [verdict.action == action for verdict in verdicts])
        for reason in ("abstain", "unsupported_language"):
            yield from share(f"harmless rows reviewed as {reason}", [verdict.reason == reason for verdict in verdicts])
        yield from share("harmless rows with an edit", [bool(verdict.edits) for verdict in verdicts])
        yield from share("harmless rows routed to their language", [verdict.lang == self.lang for verdict in verdicts])

    def of_scores(self, scores: Scorer) -> Iterator[Figure]:
        """The measures for a peer, which is too slow for all the disguises."""
        yield from self.plain(scores)
        yield from self.hatecheck(scores)

    def of_moderator(self, moderator: Moderator) -> Iterator[Figure]:
        yield from self.of_scores(scorer(moderator))
        yield from self.disguised(scorer(moderator))
        yield from self.policy(moderator)
