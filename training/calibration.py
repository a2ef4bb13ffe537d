"""Make the scores probabilities, and choose the default thresholds. Both use the dev splits alone."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_recall_curve
from torch import nn

from ..schemas.manifest import Thresholds
from .corpora import Row

ROWS_PER_SOURCE = 1500


@dataclass(frozen=True)
class ThresholdRecipe:
    block_precision: float = 0.98  # on the dev rows
    everyday: tuple[str, ...] = ("douban", "news")  # the sources whose harmless rows are everyday text
    everyday_blocked: float = 0.002  # share of everyday text that each label may block
    everyday_reviewed: float = 0.03
    lowest_review: float = 0.35
    lowest_block: float = 0.8
    least_share: float = 0.06  # no label is taken to be rarer; the dev rows understate porn, which one source has
    balanced: bool = False  # calibrate as if harmful and harmless text were equally common


class Encoder(Protocol):
    def rows(self, texts: Sequence[str], longest: int) -> np.ndarray: ...


def batches(texts: Sequence[str], normaliser: Encoder, window: int) -> list[torch.Tensor]:
    return [torch.from_numpy(normaliser.rows(texts[i : i + 64], window)) for i in range(0, len(texts), 64)]


@torch.no_grad()
def calibrate(
    classifier: nn.Module, labels: Sequence[str], corrected: list[torch.Tensor], rows: list[Row], truth: np.ndarray,
    recipe: ThresholdRecipe,
) -> dict[str, Thresholds]:  # fmt: skip
    """Fit Platt's scaling into the classifier's `head`. `truth` is [rows, labels], NaN where a row does not say."""
    raw = logit(torch.cat([classifier(ids)[0] for ids in corrected]).double().numpy().clip(1e-7, 1 - 1e-7))
    sizes = Counter(row.source for row in rows)
    weights = np.array([min(1, ROWS_PER_SOURCE / sizes[row.source]) for row in rows])
    harmless = ~(truth == 1).any(1)
    everyday = harmless & [row.source in recipe.everyday for row in rows]
    head = classifier.get_submodule("head")
    assert isinstance(head, nn.Linear)
    thresholds = {}
    for i, label in enumerate(labels):
        # Each label is set against harmless rows. The sets give a row one label, though an escort's advert has two.
        known = (truth[:, i] == 1) | ((truth[:, i] == 0) & harmless)
        if len(set(truth[known, i])) < 2:  # nothing to measure precision on, so the label never blocks
            thresholds[label] = Thresholds(review=0.5, block=1.01)
            continue
        lift = max(recipe.least_share / np.average(truth[known, i], weights=weights[known]), 1)
        platt = LogisticRegression(C=1e4, class_weight="balanced" if recipe.balanced else {0: 1, 1: lift})
        platt.fit(raw[known, i, None], truth[known, i], weights[known])
        scale, shift = np.asarray(platt.coef_).item(), np.asarray(platt.intercept_).item()
        head.weight[i] *= scale
        head.bias[i] = head.bias[i] * scale + shift
        scores = expit(raw[:, i] * scale + shift)
        precision, _, cuts = precision_recall_curve(truth[known, i], scores[known])
        precise = np.append(cuts, 1)[np.argmax(precision >= recipe.block_precision)]
        precise = min(precise, recipe.block_precision)  # with few positives, a stray label or two would push it to 1
        shares = [1 - recipe.everyday_reviewed, 1 - recipe.everyday_blocked]
        review, block = np.quantile(np.append(scores[everyday], 0), shares)
        thresholds[label] = Thresholds(
            review=round(float(np.clip(review, recipe.lowest_review, 0.5)), 3),
            block=round(float(max(block, precise, recipe.lowest_block)), 3),
        )
    return thresholds
