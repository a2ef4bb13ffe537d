"""Joins reviewers' decisions with the review records into training rows."""

import sqlite3
from collections.abc import Iterator
from hashlib import sha256
from itertools import groupby
from typing import NamedTuple, TypedDict

from pydantic import TypeAdapter

from ..models.language import UNDETERMINED
from ..schemas.decision import DecisionRecord
from ..schemas.records import ReviewRecord, encode
from .history import Extent, History, Window
from .tally import Tally, decode, place, scratch_database

# Ids and sources are stored as JSON, which holds any string and any integer.
TABLES = """
CREATE TABLE decisions (id, place, part, stamp, source, labels);
CREATE INDEX decisions_by_id ON decisions (id);
CREATE TABLE reviews (id, source, digest, truncated, comment);
CREATE UNIQUE INDEX reviews_by_id ON reviews (id, source);
"""


class Row(TypedDict):
    id: str
    text: str
    lang: str | None
    scene: str | None
    labels: list[str]


class _Decision(NamedTuple):
    id: bytes
    place: str
    partition: int
    stamp: int
    source: bytes | None
    labels: bytes


class _Review(NamedTuple):
    digest: bytes | None  # of the text; None when the worker could not read one
    truncated: bool
    row: int


def training_rows(history: History, window: Window, *, keep_truncated: bool = False) -> Iterator[Row]:
    """A row for each decided text, ordered by id. Every decision that gives none is noted in the history's tally."""
    settings, tally = history.settings, history.tally
    # In this order, because a decision is written after its review record.
    decisions, reviews = history.extent([settings.decision_topic], window), history.extent([settings.review_topic])
    with scratch_database(TABLES) as database:
        _load_decisions(history, decisions, database)
        _load_reviews(history, reviews, database)
        everything = map(_Decision._make, database.execute("SELECT * FROM decisions ORDER BY id, rowid"))
        [(ids,)] = database.execute("SELECT count(DISTINCT id) FROM decisions")
        for done, (id, group) in enumerate(groupby(everything, lambda decision: decision.id), 1):
            history.progress("joining", done, ids)
            found = database.execute("SELECT source, digest, truncated, rowid FROM reviews WHERE id = ?", [id])
            for decision, review in _last(group, {source: _Review(*rest) for source, *rest in found}, tally):
                if review.digest is None:
                    tally.note("no_text", decision.place)
                elif review.truncated and not keep_truncated:
                    tally.note("truncated", decision.place)
                else:
                    [(comment,)] = database.execute("SELECT comment FROM reviews WHERE rowid = ?", [review.row])
                    tally.counts["written"] += 1
                    yield Row(id=decode(id), **decode(comment), labels=decode(decision.labels))


def _key(key: bytes | None) -> bytes:
    return encode((key or b"").decode("utf-8", "surrogateescape"))


def _load_decisions(history: History, extent: Extent, database: sqlite3.Connection) -> None:
    schema, tally = TypeAdapter(DecisionRecord), history.tally
    for records in history.read(extent):
        for record in records:
            if record.value is None:
                tally.counts["tombstones"] += 1
                for (where,) in database.execute("SELECT place FROM decisions WHERE id = ?", [_key(record.key)]):
                    tally.note("withdrawn", where, f"by {place(record)}")
                database.execute("DELETE FROM decisions WHERE id = ?", [_key(record.key)])
                continue
            tally.counts["decisions"] += 1
            if decision := tally.parse(record, schema, "unreadable"):
                source, labels = decision.get("source"), encode(sorted(set(decision["labels"])))
                id, where = encode(str(decision["id"])), place(record)
                row = _Decision(id, where, record.partition, record.timestamp, source and encode(source), labels)
                database.execute("INSERT INTO decisions VALUES (?, ?, ?, ?, ?, ?)", row)


def _load_reviews(history: History, extent: Extent, database: sqlite3.Connection) -> None:
    """Only those of decided ids are kept. Of two records for one source, the longer text is."""
    schema, tally = TypeAdapter(ReviewRecord), history.tally
    for records in history.read(extent):
        for record in records:
            if record.value is None:  # a text that was deleted on purpose must not come back as training data
                tally.counts["tombstones"] += 1
                database.execute("DELETE FROM reviews WHERE id = ?", [_key(record.key)])
                continue
            tally.counts["reviews"] += 1
            if not (review := tally.parse(record, schema, "unreadable_review")):
                continue
            id, source, text = encode(review["id"]), encode(review["source"]), review["text"]
            if not database.execute("SELECT 1 FROM decisions WHERE id = ?", [id]).fetchone():
                tally.counts["undecided"] += 1
                continue
            lang = None if review["lang"] == UNDETERMINED else review["lang"]
            comment = encode({"text": text, "lang": lang, "scene": review["scene"]})
            query = "SELECT length(comment) FROM reviews WHERE id = ? AND source = ?"
            if earlier := database.execute(query, [id, source]).fetchone():
                tally.counts["repeated_reviews"] += 1
                if earlier[0] >= len(comment):
                    continue
            digest = sha256(encode(text)).digest() if text else None
            row = id, source, digest, review["truncated"], comment
            database.execute("REPLACE INTO reviews VALUES (?, ?, ?, ?, ?)", row)


def _last(
    decisions: Iterator[_Decision], reviews: dict[bytes, _Review], tally: Tally
) -> Iterator[tuple[_Decision, _Review]]:
    """The last decision on each text of one id. Offsets give the order in a partition, and timestamps between them."""
    texts = {review.digest: review for review in reviews.values()}
    latest: dict[bytes | None, dict[int, tuple[_Decision, _Review]]] = {}
    for decision in decisions:
        if decision.source is None and len(texts) > 1:
            tally.note("ambiguous", decision.place, f"{len(texts)} texts")
        elif review := reviews.get(decision.source) if decision.source else next(iter(texts.values()), None):
            partitions = latest.setdefault(review.digest, {})
            if decision.partition in partitions:
                tally.note("overruled", partitions[decision.partition][0].place, f"by {decision.place}")
            partitions[decision.partition] = decision, review
        else:
            tally.note("no_review", decision.place, "none with its source" if reviews else "")
    for partitions in latest.values():
        *earlier, last = sorted(partitions.values(), key=lambda pair: (pair[0].stamp, pair[0].partition))
        for decision, _ in earlier:
            tally.note("overruled", decision.place, f"by {last[0].place}")
        yield last
