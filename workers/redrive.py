"""Writes dead letters' records back to the partitions that they came from.

Each copy names its original in a header, so the input topic itself records what was redriven, and a run that was
interrupted or repeated sends nothing twice.
"""

import asyncio
import sqlite3
from base64 import b64decode
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from aiokafka import AIOKafkaProducer, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError
from pydantic import TypeAdapter

from ..models import MAX_CHARACTERS
from ..schemas.comment import CommentReader, Unreadable
from ..schemas.records import DeadLetter, coordinates, encode
from .chunks import abort
from .cluster import ClusterError, client_options
from .delivery import REFUSALS
from .history import Extent, History, Window
from .tally import decode, place, scratch_database

HEADER = "textshield-redrive"
GROUP_RECORDS = 500
# A larger record ends its group of writes: were it refused, the broker would refuse those behind it too.
SMALL_BYTES = 8_000
LARGEST_BYTES = 100_000_000  # the broker's limit is the one that counts
TABLES = """
CREATE TABLE letters (
    source PRIMARY KEY, topic, part, at, id, cause, place, key, value, size, whole, headers,
    found DEFAULT 0, is_copy DEFAULT 0, copied_to, replaced_by
);
CREATE INDEX current_letters ON letters (topic, part, id, at) WHERE replaced_by IS NULL;
"""
REPLACE = """UPDATE letters SET replaced_by = ?
WHERE topic = ? AND part = ? AND id = ? AND at < ? AND replaced_by IS NULL"""

Headers = list[tuple[str, bytes | None]]


class _Letter(NamedTuple):
    source: str
    topic: str
    partition: int
    offset: int
    id: bytes | None
    cause: str
    place: str
    key: bytes | None
    value: bytes
    size: int
    whole: bool
    headers: bytes
    found: bool = False  # its source record is still on the input topic
    is_copy: bool = False  # and was itself written by a redrive
    copied_to: str | None = None
    replaced_by: str | None = None


def _pack(headers: Iterable[tuple[str, bytes | None]]) -> bytes:
    return encode([[name, None if value is None else value.hex()] for name, value in headers if name != HEADER])


def _headers(letter: _Letter) -> Headers:
    own = [(name, None if value is None else bytes.fromhex(value)) for name, value in decode(letter.headers)]
    return [*own, (HEADER, letter.source.encode())]


class Redrive:
    """Notes the outcome of each dead letter in the history's tally.

    `again` also sends what failed after an earlier redrive or is bound to fail. `expired` also sends letters whose
    source record is gone, for which an earlier copy or a later edit may be gone too.
    """

    def __init__(self, history: History, causes: Collection[str], *, again: bool, expired: bool) -> None:
        self._history, self._settings, self._tally = history, history.settings, history.tally
        self._causes, self._again, self._expired = causes, again, expired
        self._reader, self._schema = CommentReader.from_settings(history.settings), TypeAdapter(DeadLetter)

    def run(self, window: Window, *, dry_run: bool) -> None:
        history = self._history
        letters, inputs = (
            history.extent([self._settings.dead_letter_topic], window),
            history.extent(self._settings.topics),
        )
        with scratch_database(TABLES) as database:
            # 1. Collect the letters.
            for records in history.read(letters):
                for record in records:
                    self._collect(record, inputs, database)
            # 2. Read each partition from its first failed record on, for originals, earlier copies and later edits.
            ranges = {}
            for topic, number, first in database.execute("SELECT topic, part, min(at) FROM letters GROUP BY 1, 2"):
                held = inputs.ranges[partition := TopicPartition(topic, number)]
                ranges[partition] = range(max(first, held.start), held.stop)
            for records in history.read(Extent(ranges)):
                for record in records:
                    self._trace(record, database)
            # 3. Send, in the original order.
            due = self._due(map(_Letter._make, database.execute("SELECT * FROM letters ORDER BY topic, part, at")))
            if dry_run:
                for letter in due:
                    self._tally.note("would_send", letter.place, f"{letter.cause}, from {letter.source}")
            else:
                [(total,)] = database.execute("SELECT count(*) FROM letters")
                history.runner.run(self._send(due, total))

    def _collect(self, record: ConsumerRecord, inputs: Extent, database: sqlite3.Connection) -> None:
        tally = self._tally
        tally.counts["letters"] += 1
        if not (content := tally.parse(record, self._schema, "unreadable")):
            return
        topic, partition, offset = coordinates(content["source"])
        source = f"{topic}/{partition}/{offset}"
        try:
            key = None if content["key_base64"] is None else b64decode(content["key_base64"], validate=True)
            value = b64decode(content["value_base64"], validate=True)
        except ValueError:
            return tally.note("unreadable", place(record), "not base64")
        if self._causes and content["cause"] not in self._causes:
            tally.note("other_cause", place(record), content["cause"])
        elif TopicPartition(topic, partition) not in inputs.ranges:  # a record must not choose where we write
            tally.note("other_topic", place(record), f"from {source}")
        elif not (0 <= offset < 2**63 and 0 <= content["value_bytes"] < 2**63):
            tally.note("unreadable", place(record), "an offset or size is out of range")
        else:
            id = self._id(value, key) or (content["id"] and encode(content["id"]))
            origin = source, topic, partition, offset, id, content["cause"], place(record)
            letter = _Letter(
                *origin, key, value, content["value_bytes"], not content["truncated"], _pack(record.headers)
            )
            marks = ", ".join("?" * len(letter))
            if not database.execute(f"INSERT OR IGNORE INTO letters VALUES ({marks})", letter).rowcount:
                tally.note("repeated", place(record), f"from {source}")
                whole = "UPDATE letters SET key = ?, value = ?, whole = 1 WHERE source = ? AND ? AND NOT whole"
                database.execute(whole, [key, value, source, letter.whole])

    def _id(self, value: bytes | None, key: bytes | None) -> bytes | None:
        """A tombstone deletes the comment whose id is its key."""
        id = (key or b"").decode("utf-8", "surrogateescape") if value is None else self._reader.read(value, key).id
        return encode(id) if id else None

    def _trace(self, record: ConsumerRecord, database: sqlite3.Connection) -> None:
        where, id, value = place(record), self._id(record.value, record.key), record.value
        originals = [(text or b"").decode(errors="replace") for name, text in record.headers if name == HEADER]
        for original in originals:
            database.execute("UPDATE letters SET copied_to = ? WHERE source = ?", [where, original])
        database.execute(REPLACE, [where, record.topic, record.partition, id, record.offset])
        kept = database.execute("SELECT value, size FROM letters WHERE source = ?", [where]).fetchone()
        # The bytes must agree, because a topic that was made anew uses its offsets again.
        if kept and value is not None and value.startswith(kept[0]) and len(value) == kept[1]:
            database.execute(
                "UPDATE letters SET found = 1, whole = 1, is_copy = ?, id = coalesce(?, id), key = ?, value = ?, "
                "headers = ? WHERE source = ?",
                [bool(originals), id, record.key, value, _pack(record.headers), where],
            )

    def _due(self, letters: Iterable[_Letter]) -> Iterator[_Letter]:
        for letter in letters:
            if held := self._objection(letter):
                self._tally.note(held[0], letter.place, held[1])
            else:
                yield letter

    def _objection(self, letter: _Letter) -> tuple[str, str] | None:
        origin = f"from {letter.source}"
        if letter.copied_to:
            return "already_sent", f"as {letter.copied_to}"
        if letter.replaced_by:  # its verdict would come last, and so overrule that of the newer text
            return "replaced", f"by {letter.replaced_by}"
        if not letter.whole:
            return "incomplete", origin
        if not letter.found and not self._expired:
            return "source_gone", origin
        if self._again:
            return None
        if letter.is_copy:
            return "failed_again", f"{letter.cause}, {origin}"
        if isinstance(comment := self._reader.read(letter.value, letter.key), Unreadable):
            return "would_fail", comment.detail
        return ("would_fail", "the text is too long") if len(comment.text) > MAX_CHARACTERS else None

    async def _send(self, letters: Iterable[_Letter], total: int) -> None:
        producer, tally = None, self._tally
        try:
            for group in _groups(letters):
                async with asyncio.timeout(self._settings.broker_timeout):
                    if producer is None:
                        producer = AIOKafkaProducer(
                            **client_options(self._settings),
                            enable_idempotence=True,
                            compression_type="gzip",  # the original may have fitted the topic only compressed
                            max_request_size=LARGEST_BYTES,
                        )
                        await producer.start()
                    results = await _write(producer, group)
                for letter, result in zip(group, results, strict=True):
                    if isinstance(result, KafkaError):
                        tally.note("refused", letter.place, type(result).__name__)
                    else:
                        tally.note("sent", letter.place, f"as {result.topic}/{result.partition}/{result.offset}")
                if errors := [result for result in results if isinstance(result, KafkaError)]:
                    if not isinstance(errors[0], REFUSALS):
                        raise errors[0]
                    await abort(producer)  # a failed batch has used up sequence numbers
                    producer = None
                self._history.progress("sending", tally.counts["sent"], total)
        except (KafkaError, TimeoutError) as error:
            raise ClusterError(
                f"cannot write to Kafka after {tally.counts['sent']} records: {error!r}; a new run sends only the rest"
            ) from error
        finally:
            if producer is not None:
                await abort(producer)


def _groups(letters: Iterable[_Letter]) -> Iterator[list[_Letter]]:
    group = []
    for letter in letters:
        group.append(letter)
        size = len(letter.value) + len(letter.key or b"") + len(letter.headers)
        if len(group) == GROUP_RECORDS or size > SMALL_BYTES:
            yield group
            group = []
    if group:
        yield group


async def _write(producer: AIOKafkaProducer, group: list[_Letter]) -> list[Any]:
    """For each letter, where its copy is, or the broker's error."""
    writes = [
        await producer.send(letter.topic, letter.value, letter.key, letter.partition, headers=_headers(letter))
        for letter in group
    ]
    return await asyncio.gather(*writes, return_exceptions=True)
