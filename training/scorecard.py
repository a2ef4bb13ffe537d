"""How a model and its policy do on a user's labelled comments."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..schemas import Verdict
from .bounds import Estimate, f1, rate
from .labelled import ANY, Labelled

CUT = 0.5
BINS = 10
LANGUAGE_ROWS, MOST_LANGUAGES = 20, 12  # for figures of their own
MISTAKES = ("harmless, blocked", "harmful, passed", "harmless, reviewed")


@dataclass(frozen=True)
class Mistake:
    kind: str
    line: int
    id: str
    text: str
    labels: list[str]
    score: float
    verdict: Verdict


class Scorecard:
    """`labels` are the model's, with which the file's begin."""

    def __init__(self, data: Labelled, verdicts: Sequence[Verdict], labels: Sequence[str]) -> None:
        self.data, self.verdicts, self.labels = data, verdicts, list(labels)
        # NaN where the row's language has no such label, or the row could not be judged.
        self.scores = np.array([[verdict.scores.get(label, np.nan) for label in labels] for verdict in verdicts])
        self.top = np.nan_to_num(self.scores).max(1)
        self.langs = np.array([verdict.lang for verdict in verdicts])
        actions = np.array([verdict.action for verdict in verdicts])
        self.blocked, self.reviewed, self.flagged = actions == "block", actions == "review", actions != "pass"
        # A file that speaks only of abuse cannot say whether a block for spam was wrong.
        unstated = [
            verdict.label is not None and np.isnan(truth[self.labels.index(verdict.label)])
            for verdict, truth in zip(verdicts, data.truth, strict=True)
        ]
        self.harmless = ~data.harmful & ~np.array(unstated, bool)
        silent = {label for label, truth in zip(labels, data.truth.T, strict=False) if np.isnan(truth).all()}
        self._decidable = np.array([v.label not in silent for v in verdicts]) & (data.harmful | self.harmless)

    def languages(self) -> list[str]:
        return [lang for lang, _ in Counter(self.langs.tolist()).most_common(MOST_LANGUAGES)]

    def compared_languages(self) -> list[str]:
        """Those with enough rows for figures of their own, if there are several."""
        large = [lang for lang in self.languages() if (self.langs == lang).sum() >= LANGUAGE_ROWS]
        return large if len(large) > 1 else []

    def policy(self, lang: str | None = None) -> dict[str, Estimate]:
        rows = np.ones(len(self.data), bool) if lang is None else self.langs == lang
        harmful, harmless = rows & self.data.harmful, rows & self.harmless
        return {
            "block_precision": rate(harmful[rows & self.blocked & self._decidable]),
            "harmful_blocked": rate(self.blocked[harmful]),
            "harmful_flagged": rate(self.flagged[harmful]),
            "harmless_flagged": rate(self.flagged[harmless]),
            "review_load": rate(self.reviewed[rows]),
        }

    def review_reasons(self) -> dict[str, int]:
        return dict(Counter(v.reason for v in self.verdicts if v.action == "review").most_common())

    def _targets(self) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """The truth and scores of each label that the file speaks of, then of harm of any kind."""
        stated = [i for i, column in enumerate(self.data.truth.T) if (column == 1).any() or (column == 0).all()]
        for i in stated:
            if i < len(self.labels):
                yield self.labels[i], self.data.truth[:, i], self.scores[:, i]
        if len(stated) > 1 or min(stated, default=0) >= len(self.labels) or self.data.has_unnamed_harm():
            yield ANY, self.data.harmful.astype(float), self.top

    def quality(self) -> Iterator[dict[str, Any]]:
        """At the score CUT, for all rows and then for each language. A row without a score is not caught."""
        several = self.compared_languages()
        for label, all_truth, scores in self._targets():
            for lang in (None, *several):
                rows = ~np.isnan(all_truth) & (lang is None or self.langs == lang)
                truth, found = all_truth[rows] == 1, scores[rows] >= CUT
                if lang is None or truth.any() or found.any():
                    own, other = (f1(truth == side, found == side) for side in (True, False))
                    yield {"label": label, "lang": lang, "rows": int(rows.sum()), "positives": int(truth.sum())} | {
                        "precision": rate(truth[found]),
                        "recall": rate(found[truth]),
                        "f1": own,
                        "macro_f1": None if own is None or other is None else (own + other) / 2,
                    }

    def calibration(self) -> Iterator[dict[str, Any]]:
        for label, truth, scores in self._targets():
            if (rows := ~np.isnan(truth + scores)).any():
                truth, scores = truth[rows], scores[rows]
                place = np.minimum((scores * BINS).astype(int), BINS - 1)
                parts = [place == i for i in np.unique(place)]
                bins = [{"score": float(scores[part].mean()), "observed": rate(truth[part])} for part in parts]
                error = sum(abs(scores[part].sum() - truth[part].sum()) for part in parts) / len(scores)
                yield {"label": label, "error": float(error), "bins": bins}

    def review_curve(self) -> Iterator[dict[str, Any]]:
        """With one review threshold for all labels. Blocks, and reviews for other reasons, stay as they are."""
        other = self.reviewed & np.array([verdict.reason != "score" for verdict in self.verdicts])
        for threshold in (np.arange(1, 21) / 20).tolist():
            reviewed = other | (~self.blocked & (self.top >= threshold))
            caught = (reviewed | self.blocked)[self.data.harmful]
            flagged = float(caught.mean()) if len(caught) else None
            yield {"threshold": threshold, "review_load": float(reviewed.mean()), "harmful_flagged": flagged}

    def mistakes(self) -> Iterator[Mistake]:
        """Kind by kind, the most confident first."""
        data = self.data
        masks = (self.harmless & self.blocked, data.harmful & ~self.flagged, self.harmless & self.reviewed)
        for kind, mask, sign in zip(MISTAKES, masks, (-1, 1, -1), strict=True):
            for i in sorted(np.flatnonzero(mask).tolist(), key=lambda i, sign=sign: sign * self.top[i]):
                labels = [label for label, truth in zip(data.labels, data.truth[i], strict=True) if truth == 1]
                labels = labels or ["harmful" if data.harmful[i] else "clean"]
                verdict = self.verdicts[i]
                score = verdict.scores.get(verdict.label or "", float(self.top[i]))
                yield Mistake(kind, data.lines[i], data.ids[i], data.texts[i], labels, score, verdict)

    def notes(self) -> Iterator[str]:
        data = self.data
        judged = np.array([bool(v.scores) and v.reason != "unsupported_language" for v in self.verdicts])
        if data.skipped:
            yield f"Bad rows left out: {data.skipped:,}."
        if new := data.labels[len(self.labels) :]:
            yield f"The model has no label {', '.join(new)}: those rows count as harmful. `train` can add labels."
        for label, truth, scores in zip(self.labels, data.truth.T, self.scores.T, strict=False):
            if lacking := Counter(self.langs[(truth == 1) & np.isnan(scores) & judged].tolist()):
                where = ", ".join(f"{lang} ({count:,})" for lang, count in lacking.most_common(MOST_LANGUAGES))
                yield f"The model has no label {label} for the rows that have it in {where}. `train` can add labels."
        if data.harmful.all() or not data.harmful.any():
            yield f"Every row is {'harmful' if data.harmful.any() else 'harmless'}, so precision says nothing."
        if unknown := int((~data.harmful & ~self.harmless).sum()):
            yield f"Rows flagged for a label that the file does not state, and so neither right nor wrong: {unknown:,}."
        if foreign := sum(verdict.reason == "unsupported_language" for verdict in self.verdicts):
            yield f"Rows flagged only because the model lacks their language: {foreign:,}."
        if 20 * (repeats := len(data) - len(set(data.texts))) > len(data):
            yield f"{repeats:,} rows repeat an earlier text, so the intervals are narrower than they should be."
