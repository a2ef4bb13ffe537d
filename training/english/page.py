"""Measure the six models of Table 10, and write it as Markdown beside the published figures."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from random import Random

import numpy as np

from .. import metrics
from ..attack import CAUGHT, Attempt, Method, attack, summarise
from ..attack.candidates import Neighbours
from ..attack.constraints import Similarity
from ..attack.methods import textbugger
from ..paper.markdown import LEGEND, Row, Section, paper_figures, published_in, table
from ..paper.store import digest, stored
from .lexicon import Lexicon, Sentence, sentences
from .models import ClassifierPlan, NmtPlan, train_classifier, train_corrector

SECTION = Section("textshield reproduce --paper english", "TextShield in English")
MODELS = {
    "Common TextCNN": ("textcnn", "none"),
    "TextCNN + EMF + NMT": ("textcnn", "emf"),
    "TextCNN + IMF + NMT": ("textcnn", "imf"),
    "Common BiLSTM": ("bilstm", "none"),
    "BiLSTM + EMF + NMT": ("bilstm", "emf"),
    "BiLSTM + IMF + NMT": ("bilstm", "imf"),
}
COLUMNS = ("accuracy", "success rate", "perturbed words", "queries")
SUB_W_COLUMNS = ("successes that swap a word", "success rate, misspellings only")

Positive = Callable[[Sequence[str]], list[float]]


@dataclass(frozen=True)
class Plan:
    classifier: ClassifierPlan = ClassifierPlan()
    nmt: NmtPlan = NmtPlan()
    rows: int = 2000  # of the test split, which has fewer
    attack_rows: int = 150


def _attempts(positive: Positive, rows: list[Sentence], method: Method) -> list[Attempt]:
    """Each sentence that the model gets right is pushed towards the other class."""
    victims = (lambda texts: 1 - np.array(positive(texts))), (lambda texts: np.array(positive(texts)))
    classes = ([text for text, label in rows if label == k] for k in (0, 1))
    return [each for texts, victim in zip(classes, victims, strict=True) for each in attack(texts, victim, method)]


def blocks(plan: Plan, data: Path, folder: Path, neighbours: Neighbours, similarity: Similarity) -> Iterator[str]:
    train, test = sentences(data, "train"), sentences(data, "test")
    test = Random(0).sample(test, len(test))
    judged, targets, lexicon = test[: plan.rows], test[: plan.attack_rows], Lexicon(text for text, _ in train)
    corrector = cache(lambda: train_corrector(train, lexicon, plan.nmt, folder / f"nmt-{digest(plan.nmt)}.pt"))

    def measure(name: str) -> Row:
        kind, defended = MODELS[name], name.endswith("NMT")
        checkpoint = folder / f"{'-'.join(kind)}-{digest(plan.classifier)}.pt"
        classifier = cache(lambda: train_classifier(train, lexicon, kind, plan.classifier, checkpoint))  # pyright: ignore

        def positive(texts: Sequence[str]) -> list[float]:
            return classifier()(corrector()(texts) if defended else texts)

        results, version = folder / "results", (checkpoint.name, defended and plan.nmt)
        scores = stored(results, list[float], lambda: positive([text for text, _ in judged]), "scores", version, judged)

        def attacked(near: Neighbours, *key: str) -> list[Attempt]:
            method = textbugger("en", near, similarity)
            return stored(results, list[Attempt], lambda: _attempts(positive, targets, method), version, targets, *key)

        attempts, misspelt = attacked(neighbours), attacked(lambda _: (), "misspellings")
        won = [{change.bug for change in attempt.changes} for attempt in attempts if attempt.success]
        return summarise(attempts) | {
            "accuracy": metrics.share([(s >= CAUGHT) == label for s, (_, label) in zip(scores, judged, strict=True)]),
            "successes that swap a word": metrics.share(["Sub-W" in bugs for bugs in won]),
            "success rate, misspellings only": metrics.share([attempt.success for attempt in misspelt]),
        }

    rows = {name: measure(name) for name in MODELS}
    yield f"{LEGEND}.\nSample limits: `--rows {plan.rows} --attack-rows {plan.attack_rows}`."
    caption = "Accuracy without an attack, and the adaptive attack"
    yield table(caption, rows, published_in(paper_figures()["10"]), COLUMNS)
    yield table("The part of Sub-W, the bug that writes another valid word", rows, only=SUB_W_COLUMNS)
