"""Judges past comments again, and finds the verdicts that would change."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from aiokafka import TopicPartition
from pydantic import TypeAdapter

from ..models import Moderator
from ..schemas.comment import Comment, CommentReader, Unreadable, columns
from ..schemas.records import SCHEMA_VERSION, VerdictRecord, coordinates, encode
from .history import Extent, History, Window
from .tally import Tally, decode, place, scratch_database

COMPARED = ("action", "reason", "label", "scores", "model", "policy")
# A verdict is written after its comment, but by another clock.
SKEW_MS = 3_600_000

Judgement = dict[str, Any]  # the COMPARED fields of a verdict


class Case(NamedTuple):
    where: str
    comment: Comment
    published: Judgement | None = None


class Comparison:
    """Sets a candidate against a baseline or, without one, against each case's published verdict."""

    def __init__(self, candidate: Moderator, baseline: Moderator | None, tally: Tally) -> None:
        self.candidate, self.baseline, self._tally = candidate, baseline, tally
        self.transitions: Counter[tuple[str, str]] = Counter()  # of the changed verdicts alone
        self.before: Counter[str] = Counter()
        self.after: Counter[str] = Counter()
        self.versions: Counter[tuple[str, str]] = Counter()  # the models and policies behind `before`

    def changes(self, batches: Iterable[list[Case]]) -> Iterator[dict[str, Any]]:
        """A record for each comment whose action or label differs."""
        for cases in batches:
            befores = _judge(self.baseline, cases) if self.baseline else [case.published or {} for case in cases]
            for (where, comment, _), before, after in zip(cases, befores, _judge(self.candidate, cases), strict=True):
                self.before[before["action"]] += 1
                self.after[after["action"]] += 1
                self.versions[before["model"], before["policy"]] += 1
                if (before["action"], before["label"]) == (after["action"], after["label"]):
                    self._tally.counts["unchanged"] += 1
                    continue
                self._tally.counts["changed"] += 1
                self.transitions[before["action"], after["action"]] += 1
                yield {
                    "schema_version": SCHEMA_VERSION,
                    "where": where,
                    **{name: getattr(comment, name) for name in Comment.__slots__},
                    "before": before,
                    "after": after,
                }


def _judge(moderator: Moderator, cases: list[Case]) -> list[Judgement]:
    verdicts = moderator.check(**columns([case.comment for case in cases]))
    return [{name: getattr(verdict, name) for name in COMPARED} for verdict in verdicts]


def topic_cases(history: History, comments: Extent) -> Iterator[list[Case]]:
    """The readable comments. The other records are noted in the history's tally."""
    reader, tally = CommentReader.from_settings(history.settings), history.tally
    for records in history.read(comments):
        tally.counts["records"] += len(records)
        cases = []
        for record in records:
            if record.value is None:
                tally.counts["tombstones"] += 1
            elif isinstance(comment := reader.read(record.value, record.key), Unreadable):
                tally.note("unreadable", place(record), comment.detail)
            else:
                cases.append(Case(place(record), comment))
        yield cases


def published_cases(history: History, comments: Extent) -> Iterator[list[Case]]:
    """The readable comments that have a verdict, each with its last one."""
    since, tally, schema = comments.window.since, history.tally, TypeAdapter(VerdictRecord)
    verdicts = history.extent([history.settings.verdict_topic], Window(since and max(since - SKEW_MS, 0)))
    with scratch_database("CREATE TABLE verdicts (place, id, judgement, PRIMARY KEY (place, id))") as database:
        for records in history.read(verdicts):
            for record in records:
                if record.value is not None and (verdict := tally.parse(record, schema, "unreadable_verdict")):
                    topic, partition, offset = coordinates(verdict["source"])
                    if offset in comments.ranges.get(TopicPartition(topic, partition), ()):
                        judgement = encode({name: verdict[name] for name in COMPARED})
                        row = f"{topic}/{partition}/{offset}", encode(verdict["id"]), judgement
                        database.execute("REPLACE INTO verdicts VALUES (?, ?, ?)", row)
        for cases in topic_cases(history, comments):
            judged = []
            for where, comment, _ in cases:
                # With the id too, because a topic that was made anew uses its offsets again.
                query = "SELECT judgement FROM verdicts WHERE place = ? AND id = ?"
                if found := database.execute(query, [where, encode(comment.id)]).fetchone():
                    judged.append(Case(where, comment, decode(found[0])))
                else:
                    tally.note("no_verdict", where)
            yield judged
