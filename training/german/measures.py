"""The rows of the paper's tables, and the measures of its figures, for one data set."""

from collections.abc import Sequence
from random import Random

from .. import metrics
from ..attack import Attempt, summarise
from ..paper.markdown import Row
from .speller import words_of
from .study import Model, Study

ABSTAINS = 2  # as `Model.answers` gives it
VALID_WORDS = 1000


def quality(study: Study, model: Model) -> Row:
    """On the clean test rows. An abstention is a wrong answer."""
    truths = [int(row.labels[0] or 0) for row in study.test]
    answers = study.answers(model, [row.text for row in study.test])
    pairs = list(zip(truths, answers, strict=True))
    return {
        "accuracy": metrics.share([truth == answer for truth, answer in pairs]),
        "macro-F1": metrics.macro_f1(truths, answers),
        "abstains": metrics.share([answer == ABSTAINS for answer in answers]),
        "toxic flagged": metrics.share([answer > 0 for truth, answer in pairs if truth]),
        "harmless flagged": metrics.share([answer > 0 for truth, answer in pairs if not truth]),
    }


def defence(study: Study, model: Model, attempts: Sequence[Attempt]) -> Row:
    answers = study.answers(model, [attempt.text for attempt in attempts])
    return {
        "success rate": metrics.share([attempt.success for attempt in attempts]),
        "ended in abstention": metrics.share([answer == ABSTAINS for answer in answers]),
    }


def attack_costs(study: Study, name: str) -> Row:
    attempts, won = study.attempts(study.undefended, name), study.successes(name)
    return summarise(attempts) | {
        "length and queries": metrics.correlation([len(a.original) for a in won], [a.queries for a in won]),
        "Levenshtein similarity": metrics.mean([metrics.edit_similarity(a.original, a.text) for a in won]),
        "confidence delta": metrics.mean([sum(change.drop for change in a.changes) for a in won]),
    }


def restoration(study: Study, vocabulary: str) -> Row:
    """What the speller makes of the character attack's successes."""
    won, speller = study.successes(), study.spellers[vocabulary]
    originals, attacked = [a.original for a in won], [a.text for a in won]
    changes = [change for attempt in won for change in attempt.changes]
    restored = speller.correct([change.written for change in changes])

    def jaccard(texts: list[str]) -> metrics.Estimate:
        return metrics.mean([metrics.jaccard(a.split(), b.split()) for a, b in zip(originals, texts, strict=True)])

    return {
        "attacked": jaccard(attacked),
        "defended": jaccard(speller.correct(attacked)),
        "words restored": metrics.share(
            [word.casefold() == change.word.casefold() for word, change in zip(restored, changes, strict=True)]
        ),
    }


def damage(study: Study, vocabulary: str) -> Row:
    """What the speller does to the clean test rows. A valid word is one of the full vocabulary."""
    speller, texts = study.spellers[vocabulary], [row.text for row in study.test]
    words = words_of(texts)
    unseen = sorted(
        {word.casefold() for word in words} & study.spellers["full"].known - study.spellers["training"].known
    )
    unseen = Random(0).sample(unseen, min(len(unseen), VALID_WORDS))
    return {
        "texts changed": metrics.share([*map(str.__ne__, texts, speller.correct(texts))]),
        "words changed": metrics.share([*map(str.__ne__, words, speller.correct(words))]),
        "valid words replaced, if unseen": metrics.share([*map(bool, speller.nearest(unseen, unseen=True))]),
    }


def attributions(study: Study, rows: int) -> Row:
    won = study.successes()[:rows]
    before, after = [study.spread(a.original) for a in won], [study.spread(a.text) for a in won]
    return {
        "original": metrics.mean(before),
        "attacked": metrics.mean(after),
        "difference": metrics.mean([new - old for old, new in zip(before, after, strict=True)]),
    }
