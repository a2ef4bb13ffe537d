"""What becomes of a user's rightly judged comments when they are disguised."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from random import Random
from typing import Any

import numpy as np

from ..schemas import Verdict
from .bounds import rate
from .labelled import Labelled
from .own_disguises import kinds
from .scorecard import Scorecard

LONGEST_TEXT = 2000
NOT_FOR_THE_TEXT = ("unsupported_language", "audit")  # no disguise can change these verdicts


def by_disguise(
    card: Scorecard, judge: Callable[[Labelled, str], list[Verdict]], most: int
) -> Iterator[dict[str, Any]]:
    """For each language and kind, on at most so many harmful rows that were flagged and harmless ones that passed."""
    data = card.data
    usable = np.array([verdict.reason not in NOT_FOR_THE_TEXT for verdict in card.verdicts])
    usable &= np.array([len(text) <= LONGEST_TEXT for text in data.texts])
    for lang in card.languages():
        rows: list[int] = []
        for mask in (data.harmful & card.flagged, card.harmless & ~card.flagged):
            found = np.flatnonzero(mask & usable & (card.langs == lang)).tolist()
            rows += Random(0).sample(found, min(len(found), most))
        for kind, disguise in kinds(lang, [data.texts[i] for i in rows]).items() if rows else ():
            rng = Random(kind)
            texts = {i: new for i in rows if (new := disguise(data.texts[i], card.verdicts[i], rng)) != data.texts[i]}
            if texts:
                changed = replace(data.select(list(texts)), texts=list(texts.values()))
                after = Scorecard(changed, judge(changed, f"{lang}: {kind}"), card.labels)
                yield {
                    "lang": lang,
                    "kind": kind,
                    "still_flagged": rate(after.flagged[changed.harmful]),
                    "newly_flagged": rate(after.flagged[~changed.harmful]),
                    "example": min(changed.texts[:20], key=lambda text: abs(len(text) - 20)),
                }
