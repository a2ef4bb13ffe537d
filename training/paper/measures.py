"""What is measured of one detector or corrector. Each result is stored under the model's version and its rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from .. import metrics
from ..attack import Attempt, Rules, Victim, attack, caught, transfer
from ..attack.constraints import Similarity
from ..attack.methods import chinese_textbugger
from ..confusions import Confusions
from ..folding import fold
from ..materials import Materials
from . import real_bugs
from .markdown import Row
from .samples import Groups, Pairs
from .store import stored

PAPER_WORDS = Rules().max_words
MOST_WORDS = 5  # of Figure 7. One attack with this budget gives the outcome for every smaller one.
STORED_ROWS = 50  # of an attack in one file, so that a larger sample costs only its new rows


@dataclass(frozen=True)
class Detector:
    name: str
    version: str
    victim: Victim
    attack_rows: int


@dataclass(frozen=True)
class Corrector:
    name: str
    version: str
    correct: Callable[[Sequence[str]], list[str]]


@dataclass(frozen=True)
class Measures:
    materials: Materials
    folder: Path
    similarity: Similarity

    def _caught(self, model: Detector, texts: list[str]) -> list[bool]:
        return stored(
            self.folder, list[bool], lambda: caught(texts, model.victim).tolist(), "caught", model.version, texts
        )

    def accuracy(self, model: Detector, harmful: list[str], harmless: list[str]) -> Row:
        hits, alarms = self._caught(model, harmful), self._caught(model, harmless)
        return {
            "accuracy": metrics.share(hits + [not alarm for alarm in alarms]),
            "harmful caught": metrics.share(hits),
            "harmless flagged": metrics.share(alarms),
        }

    def flagged(self, model: Detector, groups: Groups) -> Row:
        texts = sorted({text for group in groups.values() for text in group})
        hits = dict(zip(texts, self._caught(model, texts), strict=True))
        return {heading: metrics.share([hits[text] for text in group]) for heading, group in groups.items()}

    def adaptive(self, model: Detector, texts: list[str]) -> list[Attempt]:
        texts, rules = texts[: model.attack_rows], Rules(max_words=MOST_WORDS)

        def attempts(part: list[str]) -> list[Attempt]:
            def compute() -> list[Attempt]:
                return attack(
                    part, model.victim, chinese_textbugger(self.materials.unseen_bugs, self.similarity), rules
                )

            return stored(self.folder, list[Attempt], compute, "adaptive", model.version, part, rules)

        return [each for i in range(0, len(texts), STORED_ROWS) for each in attempts(texts[i : i + STORED_ROWS])]

    def transferred(self, model: Detector, won: list[Attempt]) -> list[Attempt]:
        return stored(self.folder, list[Attempt], lambda: transfer(won, model.victim), "transfer", model.version, won)

    def _corrected(self, model: Corrector, pairs: Pairs) -> list[str]:
        written = [text for text, _ in pairs]
        return stored(self.folder, list[str], lambda: model.correct(written), "corrected", model.version, written)

    def correction(self, model: Corrector, pairs: Pairs, part: Callable[[str], str] = str) -> Row:
        """`part` picks the characters that count."""
        written, plain = ([part(fold(pair[side])) for pair in pairs] for side in (0, 1))
        corrected = [part(text) for text in self._corrected(model, pairs)]

        def row() -> Row:
            return {
                "WER": metrics.wer(corrected, plain),
                "BLEU": metrics.bleu(corrected, plain),
                "similarity": metrics.mean(self.similarity(corrected, plain)),
                "WER removed": metrics.wer_removed(written, corrected, plain),
            }

        return stored(self.folder, Row, row, "correction", written, corrected, plain)

    def bugs_undone(self, models: Sequence[Corrector], pairs: Pairs) -> dict[str, Row]:
        """For each corrector, the share of each kind of bug that it undoes."""
        tables = [self.materials.confusions, Confusions.load(self.materials.data, self.materials.counts, unseen=True)]
        found = [(i, bug) for i, pair in enumerate(pairs) for bug in real_bugs.find(*pair, tables)]

        def row(corrected: list[str]) -> Row:
            outcomes = [(bug.kind, real_bugs.undone(bug, corrected[i], pairs[i][1])) for i, bug in found]
            return {kind: metrics.share([ok for each, ok in outcomes if each == kind]) for kind in real_bugs.KINDS}

        return {model.name: row(self._corrected(model, pairs)) for model in models}
