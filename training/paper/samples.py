"""The rows behind each table. Every model is measured on the same ones."""

import copy
from dataclasses import dataclass
from random import Random

from rapidfuzz.distance import Levenshtein

from ..attack_targets import harmful_texts, harmless_texts
from ..bugs import PAPER_BUGS
from ..corpora import LABELS, read_table
from ..evaluation import Evaluation
from ..folding import fold
from ..materials import Materials

Groups = dict[str, list[str]]  # texts, under the heading of the column that they are scored for
Pairs = list[tuple[str, str]]  # (as written, plain)


@dataclass(frozen=True)
class Sizes:
    """The most rows that are taken."""

    rows: int  # of each class, for detection
    pair_rows: int  # for correction
    attack_rows: int
    bert_attack_rows: int


def balanced(materials: Materials, task: str, size: int) -> tuple[list[str], list[str]]:
    """Equally many harmful and harmless test rows, as in the paper's sets."""
    harmful, harmless = harmful_texts(materials, task, "test"), harmless_texts(materials, task, "test")
    size = min(size, len(harmful), len(harmless))
    return harmful[:size], harmless[:size]


def bugged(materials: Materials, task: str, size: int) -> dict[str, Pairs]:
    """Test rows with the paper's bugs in their key words, once with training's pairs and once with the others."""
    harmful, harmless = balanced(materials, task, -(-size // 2))
    familiar = copy.copy(materials)
    familiar.unseen_bugs = materials.bugs
    makers = {"seen pairs": Evaluation(familiar, "test", size), "unseen pairs": Evaluation(materials, "test", size)}
    texts = [fold(text) for text in harmful + harmless]
    return {name: [(maker.disguise(text, PAPER_BUGS), text) for text in texts] for name, maker in makers.items()}


def cloaked(materials: Materials, size: int) -> Groups:
    """ToxiCloakCN's comments with cloaked key words: the toxic ones by how many stretches were changed."""
    folder = materials.data / "toxicloakcn"
    plain = [row["content"] for row in read_table(folder / "base_data.tsv", "\t")]
    classes: tuple[list[tuple[str, int]], ...] = [], []
    for kind in ("homo", "emoji"):
        for original, row in zip(plain, read_table(folder / f"Only_Keywords/{kind}_keyword.csv"), strict=True):
            tags = "".join("=" if op.tag == "equal" else "x" for op in Levenshtein.opcodes(original, row["text"]))
            if changes := len(tags.replace("=", " ").split()):
                classes[int(row["label"])].append((row["text"], changes))
    harmless, toxic = (Random(0).sample(rows, min(size, len(rows))) for rows in classes)
    groups = {f"≤ {most}": [text for text, changes in toxic if changes <= most] for most in (1, 2, 3)}
    groups["> 3"] = [text for text, changes in toxic if changes > 3]
    return groups | {"harmless flagged": [text for text, _ in harmless]}


def real_posts(materials: Materials, task: str) -> Groups:
    """ChineseHarm's test posts, as people wrote them. They have no plain form, so their disguises cannot be counted."""
    rows = materials.select("chineseharm", "test")
    return {
        "harmful caught": [row.text for row in rows if row.labels[LABELS.index(task)] == 1],
        "clean flagged": [row.text for row in rows if 1 not in row.labels],
    }
