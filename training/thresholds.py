"""Choose a policy's thresholds for a block precision and a review budget, each with a stated confidence."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from ..models.language import primary
from ..schemas.policy import PolicyFile, ThresholdRule
from .bounds import at_most, lower, rows_needed, upper
from .scorecard import CUT, Scorecard

CANDIDATES = 500
STARTS_APART = 3
REVIEW_GRID = (*(np.arange(50, 1001) / 1000).tolist(), math.inf)
GUESSES = 4  # after so many trials of a review threshold, the search halves its range instead

Trial = Callable[[PolicyFile], Scorecard]  # judges the whole file under a policy
Served = Mapping[str, Sequence[str]]  # the labels of each language's model


@dataclass(frozen=True)
class Goal:
    block_precision: float
    review_budget: float
    confidence: float = 0.95

    @property
    def risk(self) -> float:
        return 1 - self.confidence


@dataclass(frozen=True)
class Block:
    """One label in one language. Unless the outcome is "met", the figures are those of the best threshold."""

    lang: str
    label: str
    outcome: Literal["met", "too few rows", "not reached"]
    threshold: float | None
    rows: int
    right: int


@dataclass
class Outcome:
    before: Scorecard
    blocks: list[Block]
    policy: PolicyFile | None = None
    after: Scorecard | None = None
    review: float | None = None  # None is never
    failure: str | None = None
    notes: list[str] = field(default_factory=list)


def block_threshold(scores: np.ndarray, right: np.ndarray, goal: Goal) -> tuple[Any, float | None, int, int]:
    """The outcome, threshold, rows blocked and right ones, for the lowest threshold whose precision is shown.

    The best of many thresholds flatters. So they are tested in a fixed order, downwards, until one fails, which
    costs no confidence. One early error would end that walk, so a few walks start further down and share the risk.
    """
    order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores >= CUT)]
    if not len(order):
        return "too few rows", None, 0, 0
    scores, errors, allowed = scores[order], np.cumsum(~right[order]), 1 - goal.block_precision
    walks = 1
    while rows_needed(allowed, goal.risk / (walks + 1)) * STARTS_APART**walks <= len(scores):
        walks += 1
    risk = goal.risk / walks
    sizes = np.flatnonzero(np.append(np.diff(scores) < 0, True)) + 1  # equal scores go together
    sizes = sizes[np.unique(np.geomspace(1, len(sizes), 2 * CANDIDATES).round().astype(int)) - 1].tolist()
    starts = [rows_needed(allowed, risk) * STARTS_APART**walk for walk in range(walks)]
    shown = 0
    for start in starts:
        for size in (size for size in sizes if size >= max(start, shown)):
            if at_most(int(errors[size - 1]), size, allowed) > risk:
                break
            shown = size
    if shown:
        return "met", float(scores[shown - 1]), shown, shown - int(errors[shown - 1])
    size = max(sizes[:: -max(len(sizes) // 50, 1)], key=lambda size: lower(size - int(errors[size - 1]), size, risk))
    hopeful = errors[size - 1] <= allowed * size or len(scores) < starts[0]
    return "too few rows" if hopeful else "not reached", float(scores[size - 1]), size, size - int(errors[size - 1])


def _scene_rules(base: PolicyFile, lang: str, label: str) -> dict[str, dict[str, Any]]:
    """What the given policy sets for this label and language in each scene."""
    found: dict[str, dict[str, Any]] = {}
    for rule in sorted(base.thresholds, key=lambda rule: -(rule.label, rule.lang).count(None)):
        if rule.scene is not None and rule.label in (None, label) and primary(rule.lang or lang) == lang:
            found.setdefault(rule.scene, {}).update(rule.model_dump(include={"review", "block"}, exclude_none=True))
    return found


def _governed(card: Scorecard, base: PolicyFile, lang: str, label: str, threshold: str) -> np.ndarray:
    """The label's scores in the rows that a new threshold would apply to, and NaN in the others."""
    fixed = {scene for scene, values in _scene_rules(base, lang, label).items() if threshold in values}
    rows = (card.langs == lang) & np.array([scene not in fixed for scene in card.data.scenes])
    return np.where(rows, card.scores[:, card.labels.index(label)], np.nan)


def _blocks(card: Scorecard, base: PolicyFile, served: Served, goal: Goal) -> Iterator[Block]:
    data, unnamed = card.data, card.data.has_unnamed_harm()
    for lang in (lang for lang in card.languages() if lang in served):
        for label, truth in zip(card.labels, data.truth.T, strict=False):
            if label not in served[lang]:  # its score comes from a part in another language, under that one's rules
                continue
            scores = _governed(card, base, lang, label, "block")
            rows = ~np.isnan(scores) & (data.harmful | (truth == 0))
            if ((data.harmful if unnamed else truth == 1) & rows).any():
                yield Block(lang, label, *block_threshold(scores[rows], data.harmful[rows], goal))


def _policy(base: PolicyFile, blocks: list[Block], review: float) -> PolicyFile:
    """A scene's own thresholds are restated for each new rule, which names more and would otherwise win."""
    new = []
    for found in blocks:
        block = found.threshold if found.outcome == "met" else None
        where = {"label": found.label, "lang": found.lang}
        values = {"review": "never" if review == math.inf else min(review, block or 1.0), "block": block or "never"}
        new.append(ThresholdRule.model_validate(where | values))
        for scene, values in _scene_rules(base, found.lang, found.label).items():
            if "never" not in values.values() and len(values) == 2:
                values["review"] = min(values.values())
            new.append(ThresholdRule.model_validate(where | {"scene": scene} | values))
    replaced = {(rule.label, rule.lang, rule.scene) for rule in new}
    kept = [rule for rule in base.thresholds if (rule.label, rule.lang, rule.scene) not in replaced]
    return base.model_copy(update={"thresholds": kept + new})


def _search_review(trial: Callable[[float], Scorecard], top: np.ndarray, most: int) -> dict[float, Scorecard]:
    """Trials, among them the lowest threshold found to give at most so many reviews, or else "never".

    Rules such as `disguised` also depend on the threshold, so each guess from the scores is put to the real policy.
    """
    tried: dict[float, Scorecard] = {}
    over, within, at = -1, len(REVIEW_GRID), REVIEW_GRID.index(CUT)
    while True:
        card = tried[REVIEW_GRID[at]] = trial(REVIEW_GRID[at])
        over, within = (over, at) if card.reviewed.sum() <= most else (at, within)
        other = card.reviewed & (top < REVIEW_GRID[at])
        free = np.sort(top[~card.blocked & ~other])
        fits = other.sum() + len(free) - np.searchsorted(free, REVIEW_GRID) <= most
        guess = max(int(fits.argmax()) if fits.any() else len(REVIEW_GRID) - 1, over + 1)
        if guess >= within:
            return tried
        at = guess if len(tried) < GUESSES else (over + within) // 2


def _explain(block: Block, goal: Goal) -> str:
    best = f"none scores {CUT} or more"
    if block.rows:
        best = f"at best, {block.right:,} of the {block.rows:,} that score {block.threshold} or more are harmful"
    if block.outcome == "not reached":
        return f"{block.label} ({block.lang}) does not reach that precision at any threshold: {best}"
    return (
        f"the sample is too small for {block.label} ({block.lang}): {best}, and showing that precision takes at least "
        f"{rows_needed(1 - goal.block_precision, goal.risk):,} without an error, or more with some"
    )


def _most_reviews(rows: int, goal: Goal) -> int:
    """The most reviews among so many rows that still show the load to be within the budget; -1 if even none do not."""
    counts = range(int(goal.review_budget * rows) + 1)
    return bisect_right(counts, goal.risk, key=lambda count: at_most(count, rows, goal.review_budget)) - 1


def calibrate(trial: Trial, base: PolicyFile, served: Served, goal: Goal) -> Outcome:
    before = scored = trial(base)
    if base.allow:  # a comment with an allowed term gets its lower, final scores only when it is flagged
        scored = trial(base.model_copy(update={"thresholds": [ThresholdRule(review=0.0)]}))
    rows, blocks = len(before.data), list(_blocks(scored, base, served, goal))
    outcome = Outcome(before, blocks)
    unmet = [_explain(block, goal) for block in blocks if block.outcome != "met"]
    if before.data.harmful.all() or not blocks:
        outcome.failure = "the file needs both harmless rows and harmful ones, with a label and language of the model's"
    elif len(unmet) == len(blocks):
        outcome.failure = "; ".join(unmet)
    elif (most := _most_reviews(rows, goal)) < 0:
        needed = rows_needed(goal.review_budget, goal.risk)
        outcome.failure = f"the sample is too small: that review budget takes at least {needed:,} rows, not {rows:,}"
    else:
        top = np.nan_to_num([_governed(scored, base, b.lang, b.label, "review") for b in blocks], nan=-1).max(0)
        tried = _search_review(lambda review: trial(_policy(base, blocks, review)), top, most)
        _conclude(outcome, tried, base, most, goal)
    return outcome


def _conclude(outcome: Outcome, tried: dict[float, Scorecard], base: PolicyFile, most: int, goal: Goal) -> None:
    def load(card: Scorecard) -> str:
        return f"{math.ceil(1000 * upper(int(card.reviewed.sum()), len(card.data), goal.risk)) / 1000:.1%}"

    review = min((review for review, card in tried.items() if card.reviewed.sum() <= most), default=math.inf)
    card = tried[review]
    precision = card.policy()["block_precision"]
    unmet = [block for block in outcome.blocks if block.outcome != "met"]
    if card.reviewed.sum() > most:
        reasons = ", ".join(f"{reason} {count:,}" for reason, count in card.review_reasons().items())
        outcome.failure = (
            f"the two goals cannot both be met: reviews that no calibrated threshold controls ({reasons}) take a "
            f"budget of {load(card)} on a sample of this size"
        )
    elif unmet and review == math.inf:  # which would switch those labels off
        names = ", ".join(f"{block.label} ({block.lang})" for block in unmet)
        outcome.failure = (
            f"the two goals cannot both be met: that precision cannot be shown for {names}, so they can only be "
            f"reviewed, and reviewing all that scores {CUT} or more takes a budget of {load(tried[CUT])}"
        )
    elif (precision.value or 0) < goal.block_precision:
        outcome.failure = (
            f"the goals cannot be met: with the blocks that no calibrated threshold controls, such as those of deny "
            f"terms, scenes and other labels, precision is {precision}"
        )
    else:
        outcome.policy, outcome.after = _policy(base, outcome.blocks, review), card
        outcome.review = None if review == math.inf else review
        for why in (_explain(block, goal) for block in unmet):
            outcome.notes.append(
                f"{why[0].upper()}{why[1:]}. The policy reviews these from {review:g}, and never blocks."
            )
        outcome.notes.append(f"At that confidence, the review load is at most {load(card)}.")
        if review > CUT and (missed := int((tried[CUT].flagged & ~card.flagged & card.data.harmful).sum())):
            outcome.notes.append(
                f"The two goals cannot both be met while all that scores {CUT} or more is flagged: that takes a review "
                f"budget of {load(tried[CUT])}. To stay within yours, this policy passes {missed:,} more of the "
                f"{card.data.harmful.sum():,} harmful rows."
            )
