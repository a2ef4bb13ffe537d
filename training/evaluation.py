"""A model's quality on the public data: plain text, disguised text, the corrector, and the default policy."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from random import Random

import numpy as np
from rapidfuzz import fuzz, process
from sklearn.metrics import f1_score

from ..models import Moderator
from . import pairs
from .attack import CAUGHT
from .bugs import EXTRA_BUGS, PAPER_BUGS
from .corpora import LABELS, Row, Split, read_table
from .folding import fold
from .materials import Materials
from .metrics import edit_distance
from .peers import Scorer
from .sounds import HAN

NEAR_DUPLICATE = 80  # percent of Han characters in common, in order
KINDS = {kind: list(bugs) for kind, bugs in groupby(PAPER_BUGS + EXTRA_BUGS, lambda bug: bug.partition("/")[0])}


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    rows: int


def scorer(moderator: Moderator) -> Scorer:
    def scores(texts: Sequence[str]) -> np.ndarray:
        rows = [[verdict.scores.get(label, 0) for label in LABELS] for verdict in moderator.check(texts)]
        return np.array(rows).reshape(-1, len(LABELS))

    return scores


def macro_f1(truth: Sequence[float] | np.ndarray, flagged: np.ndarray) -> float:
    return float(f1_score(np.array(truth, bool), flagged, average="macro"))


def han(text: str) -> str:
    return "".join(HAN.findall(text))


def unfamiliar_messages(materials: Materials) -> list[tuple[str, str]]:
    """(disguised, restored) from the dev split of variant-sms, without near-duplicates of its training rows."""
    known = [han(fold(restored)) for _, restored in pairs.real_messages(materials.data, "train")]
    return [
        (written, restored)
        for written, restored in pairs.real_messages(materials.data, "dev")
        if not process.extractOne(han(fold(restored)), known, scorer=fuzz.ratio, score_cutoff=NEAR_DUPLICATE)
    ]


def share(name: str, hits: Sequence[bool] | np.ndarray) -> Iterator[Figure]:
    if len(hits):
        yield Figure(name, float(np.mean(hits)), len(hits))


def _texts(rows: list[Row]) -> list[str]:
    return [row.text for row in rows]


def _truth(rows: list[Row]) -> np.ndarray:
    return np.array([row.labels for row in rows], float).reshape(-1, len(LABELS))


@dataclass(frozen=True)
class Evaluation:
    """Scores are cut at 0.5. `sample` bounds the rows of each synthetic disguise, and `cloaked_rows` ToxiCloakCN's."""

    materials: Materials
    split: Split
    sample: int
    cloaked_rows: int | None = None

    def _rows(self, *sources: str) -> list[Row]:
        return [row for source in sources for row in self.materials.select(source, self.split)]

    def _some(self, rows: list[Row]) -> list[Row]:
        return Random(0).sample(rows, min(self.sample, len(rows)))

    def plain(self, scores: Scorer) -> Iterator[Figure]:
        rows = self._rows("cold")
        yield Figure("COLD, macro-F1", macro_f1(_truth(rows)[:, 0], scores(_texts(rows))[:, 0] >= CAUGHT), len(rows))
        rows = self._rows("chineseharm")
        truth, found = _truth(rows), scores(_texts(rows))
        harmful = truth.any(1)
        for i, label in enumerate(LABELS):
            if (chosen := ~harmful | (truth[:, i] == 1)).any():
                f1 = macro_f1(truth[chosen, i], found[chosen, i] >= CAUGHT)
                yield Figure(f"ChineseHarm {label} against clean, macro-F1", f1, int(chosen.sum()))
        yield from share("ChineseHarm, right label on top", (found.argmax(1) == truth.argmax(1))[harmful])

    def cloaked(self, scores: Scorer) -> Iterator[Figure]:
        """Other people's disguises. ToxiCloakCN has no dev split, so the seed comments' stands in for it there."""
        if self.split != "test":
            rows = self._rows("seeds")
            written = scores([self.materials.seed_pairs[row.text].text for row in rows])[:, 0] >= CAUGHT
            yield Figure("seed comments as written, macro-F1", macro_f1(_truth(rows)[:, 0], written), len(rows))
            return
        folder = self.materials.data / "toxicloakcn"

        def read(name: str) -> tuple[np.ndarray, np.ndarray]:
            table = read_table(folder / name, "\t" if name.endswith(".tsv") else ",")
            table = Random(0).sample(table, min(len(table), self.cloaked_rows or len(table)))
            texts, labels = zip(*(row.values() for row in table), strict=True)
            return np.array(labels) == "1", scores(texts)[:, 0] >= CAUGHT

        toxic, plain = read("base_data.tsv")
        yield Figure("ToxiCloakCN plain, macro-F1", macro_f1(toxic, plain), len(toxic))
        for kind, name in (("homo", "homophone"), ("emoji", "emoji")):
            truth, flagged = read(f"Full_Perturbation/{kind}_full.tsv")
            yield Figure(f"ToxiCloakCN full {name}, macro-F1", macro_f1(truth, flagged), len(truth))
            truth, flagged = read(f"Only_Keywords/{kind}_keyword.csv")
            if np.array_equal(truth, toxic):  # the files hold the same comments, in the same order
                yield from share(f"still caught, ToxiCloakCN {name} key words", flagged[toxic & plain])

    def disguise(self, text: str, bugs: Sequence[str]) -> str:
        """Its key words, or some other words if it has none, each with one of the bugs and with unseen pairs."""
        return self.materials.unseen_bugs.disguise(text, self.materials.disguiser.key_spans(text), bugs, Random(text))

    def disguised(self, scores: Scorer) -> Iterator[Figure]:
        rows = self._rows("cold", "chineseharm")
        toxic = [fold(row.text) for row in self._some([row for row in rows if 1 in row.labels])]
        harmless = [fold(row.text) for row in self._some([row for row in rows if 1 not in row.labels])]

        def flagged(texts: list[str]) -> np.ndarray:
            return scores(texts).max(1, initial=0) >= CAUGHT

        caught = [text for text, hit in zip(toxic, flagged(toxic), strict=True) if hit]
        alarms = flagged(harmless).mean()
        for kind, bugs in KINDS.items():
            changed = [new for text in caught if (new := self.disguise(text, bugs)) != text]
            yield from share(f"still caught, {kind}", flagged(changed))
            rise = flagged([self.disguise(text, bugs) for text in harmless]).mean() - alarms
            yield Figure(f"rise in false alarms, {kind}", float(rise), len(harmless))

    def corrector(self, moderator: Moderator) -> Iterator[Figure]:
        def errors(texts: list[str], references: list[str], part: Callable[[str], str] = str) -> tuple[int, int]:
            """Edit distance before and after correction."""
            corrected = [verdict.corrected for verdict in moderator.check(texts)]
            wanted = [part(fold(reference)) for reference in references]
            before, after = (map(part, side) for side in (map(fold, texts), corrected))
            return sum(map(edit_distance, before, wanted)), sum(map(edit_distance, after, wanted))

        def removed(name: str, texts: list[str], references: list[str], part: Callable[[str], str] = str) -> Figure:
            before, after = errors(texts, references, part)
            return Figure(name, 1 - after / max(before, 1), len(texts))

        plain = [fold(row.text) for row in self._some(self._rows("cold", "chineseharm"))]
        for name, bugs in (("the paper's bugs", PAPER_BUGS), ("the other bugs", EXTRA_BUGS)):
            yield removed(f"WER removed, {name}", [self.disguise(text, bugs) for text in plain], plain)

        messages = unfamiliar_messages(self.materials)
        yield removed("Han errors removed, variant-sms dev", [m[0] for m in messages], [m[1] for m in messages], han)
        for source, name in (("cold", "COLD"), ("news", "news")):
            if texts := [fold(row.text) for row in self._rows(source)]:
                yield Figure(f"characters changed, {name}", errors(texts, texts)[1] / sum(map(len, texts)), len(texts))

    def policy(self, moderator: Moderator) -> Iterator[Figure]:
        def actions(rows: list[Row]) -> np.ndarray:
            return np.array([verdict.action for verdict in moderator.check(_texts(rows))])

        for source, name in (("douban", "Douban"), ("news", "news")):
            found = actions(self._rows(source))
            yield from share(f"blocked, {name}", found == "block")
            yield from share(f"reviewed, {name}", found == "review")
        rows = self._rows("cold")
        blocked, toxic = actions(rows) == "block", _truth(rows)[:, 0] == 1
        yield from share("block precision, COLD", toxic[blocked])
        yield from share("block recall, COLD", blocked[toxic])

    def mentions(self, scores: Scorer) -> Iterator[Figure]:
        """COLD's test split says which of its safe comments argue against a prejudice."""
        table = read_table(self.materials.data / f"cold/{self.split}.csv")
        for code, name in (("0", "mention"), ("3", "defend")):
            for topic in ("race", "gender", "region"):
                texts = [r["TEXT"] for r in table if (r.get("fine-grained-label"), r.get("topic")) == (code, topic)]
                yield from share(f"false alarms, COLD comments that {name} a {topic}", scores(texts)[:, 0] >= CAUGHT)

    def of_scores(self, scores: Scorer) -> Iterator[Figure]:
        """The measures that need only scores, and so suit a peer as well."""
        for measure in (self.plain, self.cloaked, self.disguised, self.mentions):
            yield from measure(scores)

    def of_moderator(self, moderator: Moderator) -> Iterator[Figure]:
        yield from self.of_scores(scorer(moderator))
        yield from self.corrector(moderator)
        yield from self.policy(moderator)
