"""From an ensemble's reading and a policy to verdicts."""

from collections.abc import Iterable, Sequence

import numpy as np

from ..schemas import Action, Reason, Verdict
from .normaliser import Folder
from .policy import Policy, TermHits
from .readers import Reader
from .reading import Reading
from .windows import Steps, suspected

ACTIONS: tuple[Action, ...] = ("pass", "review", "block")
SCORE_DECIMALS = 4
# Text is heavily disguised when this many characters of a window are unresolved, and at least this share.
DISGUISED_CHARACTERS = 3
DISGUISED_SHARE = 0.1
# Two will do if a score would reach its review threshold with these log-odds for each, since they may hide the rest.
HIDDEN_EVIDENCE = 0.9


# A text for one ensemble: its number in the batch, the text, the languages whose thresholds apply, its scene, and
# whether what cannot be read in it is suspect. It is not where a comment in another language holds a name or a brand.
Item = tuple[int, str, tuple[str, ...], str | None, bool]


def decide(items: Sequence[Item], reader: Reader, policy: Policy, model: str) -> Steps[list[Verdict]]:
    ensemble = reader.ensemble
    _, texts, langs, scenes, wary = zip(*items, strict=True)
    reading = yield from reader.read(texts)
    thresholds = np.broadcast_to(policy.thresholds(ensemble, langs, scenes), (len(texts), 2, len(ensemble.labels)))
    scores, levels, labels = _grade(reading.scores, thresholds)
    names = ensemble.labels
    verdicts = [
        Verdict(
            ACTIONS[level],
            "score",
            names[label] if level else None,
            dict(zip(names, row)),  # noqa: B905 - equal by construction, and `strict` slows the hottest loop
            lang[0],
            edits,
            [],
            model,
            policy.stamp,
            corrected,
        )
        for level, label, row, lang, edits, corrected in zip(
            levels.tolist(),
            labels.tolist(),
            scores.tolist(),
            langs,
            reading.edits(),
            reading.texts(),
            strict=True,
        )
    ]
    _add_spans(verdicts, reading, levels, labels)

    hits = policy.term_hits(ensemble, reading)
    # An allowed term excuses only itself: a flagged text is scored again with it blanked out.
    abstains = reading.abstains
    if excused := [
        i for i, hit in hits.items() if hit.allowed and (levels[i] or (abstains is not None and abstains[i]))
    ]:
        rest = yield from reader.read([_blank(texts[i], hits[i].allowed) for i in excused])
        scores, levels, labels = _grade(np.minimum(rest.scores, reading.scores[excused]), thresholds[excused])
        for i, row, level, label in zip(excused, scores.tolist(), levels.tolist(), labels.tolist(), strict=True):
            verdict = verdicts[i]
            verdict.action, verdict.label, verdict.spans = ACTIONS[level], names[label] if level else None, []
            verdict.scores = dict(zip(names, row, strict=True))
        _add_spans([verdicts[i] for i in excused], rest, levels, labels)
        if abstains is not None and rest.abstains is not None:
            abstains[excused] = rest.abstains
    for i, hit in hits.items():
        _deny(verdicts[i], hit)

    if abstains is not None:
        for i in np.flatnonzero(abstains & wary).tolist():
            escalate(verdicts[i], policy.rules.abstain, "abstain", texts[i])
        return verdicts
    heavy = reading.unresolved >= np.maximum(DISGUISED_CHARACTERS, DISGUISED_SHARE * reading.widths)
    at_worst = suspected(reading.scores, reading.unresolved, HIDDEN_EVIDENCE)
    suspect = (reading.unresolved >= 2) & (at_worst >= thresholds[:, 0]).any(1)
    suspect[excused] = False
    for i in np.flatnonzero((heavy | suspect) & wary).tolist():
        if i not in hits or not hits[i].allowed or _outside(texts[i], hits[i]) >= DISGUISED_CHARACTERS:
            escalate(verdicts[i], policy.rules.disguised, "disguised", texts[i])
    return verdicts


def merge(verdict: Verdict, other: Verdict, text: str, normaliser: Folder, rename: bool) -> None:
    """Add what the model of a second language found. The stricter action stands, with its edits first."""
    verdict.scores = (
        other.scores
        | verdict.scores
        | {label: max(score, other.scores[label]) for label, score in verdict.scores.items() if label in other.scores}
    )
    rank, other_rank = ((ACTIONS.index(one.action), one.reason in ("score", "deny_term")) for one in (verdict, other))
    if other.action == "pass" or other_rank < rank:
        return
    spans = sorted(other.spans + verdict.spans * (other_rank == rank))
    if other_rank > rank:
        verdict.action, verdict.reason, verdict.label = other.action, other.reason, other.label
        verdict.lang = other.lang if rename else verdict.lang
    verdict.spans = []
    for span in spans:
        _append(verdict.spans, span)
    # In the stretches that it flagged, the other model's reading counts, and elsewhere the main one's.
    taken = [False] * (len(text) + 1)
    for start, end in [*other.spans, *((edit["start"], edit["end"]) for edit in other.edits)]:
        taken[start:end] = [True] * (end - start)
    edits = [edit for edit in verdict.edits if not any(taken[edit["start"] : edit["end"]])] + other.edits
    verdict.edits = sorted(edits, key=lambda edit: edit["start"])
    parts, done = [], 0
    for edit in verdict.edits:
        parts += text[done : edit["start"]], edit["text"]
        done = edit["end"]
    verdict.corrected = normaliser.fold("".join([*parts, text[done:]]))


def _grade(raw: np.ndarray, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Published scores, each text's index into ACTIONS, and the highest-scoring label that calls for that action."""
    scores = raw.astype(np.float64).round(SCORE_DECIMALS)
    levels = np.where(scores >= thresholds[:, 1], 2, scores >= thresholds[:, 0])
    return scores, levels.max(axis=1), (2 * levels + scores).argmax(axis=1)


def _add_spans(verdicts: list[Verdict], reading: Reading, levels: np.ndarray, labels: np.ndarray) -> None:
    if len(flagged := np.flatnonzero(levels)):
        for i, span in reading.spans(flagged, labels[flagged]):
            _append(verdicts[i].spans, span)


def _append(spans: list[list[int]], span: list[int]) -> None:
    """Add a span that starts no earlier than the last, joining the two where they touch."""
    if spans and span[0] <= spans[-1][1]:
        spans[-1][1] = max(spans[-1][1], span[1])
    else:
        spans.append(span)


def _blank(text: str, spans: Iterable[tuple[int, int]]) -> str:
    characters = list(text)
    for start, end in spans:
        characters[start:end] = " " * (end - start)
    return "".join(characters)


def _outside(text: str, hit: TermHits) -> int:
    return len("".join(_blank(text, hit.allowed).split()))


def _deny(verdict: Verdict, hit: TermHits) -> None:
    if not hit.denied:
        return
    strictest = max((deny for _, _, deny in hit.denied), key=lambda deny: ACTIONS.index(deny.action))
    if ACTIONS.index(strictest.action) >= ACTIONS.index(verdict.action):
        verdict.action, verdict.reason, verdict.label = strictest.action, "deny_term", strictest.label
    spans, verdict.spans = sorted(verdict.spans + [[start, end] for start, end, _ in hit.denied]), []
    for span in spans:
        _append(verdict.spans, span)


def escalate(verdict: Verdict, action: Action, reason: Reason, text: str) -> None:
    """Apply a rule about the text as a whole, if it is stricter than the verdict so far."""
    if ACTIONS.index(action) > ACTIONS.index(verdict.action):
        verdict.action, verdict.reason, verdict.label = action, reason, None
        verdict.spans = [[0, len(text)]] if text else []
