"""What became of each record that an offline command read, and room on disk for the joins between topics."""

import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, BinaryIO

import orjson
from aiokafka import ConsumerRecord
from pydantic import TypeAdapter, ValidationError

from ..schemas.errors import TextShieldError, describe
from ..schemas.records import SCHEMA_VERSION, encode

EXAMPLES = 3


def place(record: ConsumerRecord) -> str:
    return f"{record.topic}/{record.partition}/{record.offset}"


class Tally:
    """Counts outcomes. Of those with a place it keeps the first few, and writes all to `details`."""

    def __init__(self, details: BinaryIO | None = None) -> None:
        self.counts: Counter[str] = Counter()
        self.examples: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
        self._details = details

    def note(self, outcome: str, where: str, detail: str = "") -> None:
        self.counts[outcome] += 1
        if len(self.examples[outcome]) < EXAMPLES:
            self.examples[outcome].append((where, detail))
        if self._details:
            line = {"schema_version": SCHEMA_VERSION, "outcome": outcome, "where": where, "detail": detail}
            self._details.write(encode(line) + b"\n")

    def parse(self, record: ConsumerRecord, schema: TypeAdapter[Any], outcome: str) -> Any:
        """The record's value if it fits the schema. Otherwise None, and the fault is noted under `outcome`."""
        try:
            return schema.validate_python(decode(record.value or b""), strict=True)
        except ValidationError as error:
            self.note(outcome, place(record), describe(error))
        except (ValueError, RecursionError):
            self.note(outcome, place(record), "not JSON")
        return None


def decode(value: bytes) -> Any:
    """Only the standard parser takes lone surrogates, and keeps an id beyond 64 bits whole."""
    try:
        content = orjson.loads(value)
        if type(content) is not dict or type(content.get("id")) is not float:
            return content
    except orjson.JSONDecodeError:
        pass
    return json.loads(value)


@contextmanager
def scratch_database(tables: str) -> Iterator[sqlite3.Connection]:
    """SQLite keeps a few megabytes in memory, and the rest in a file that it has already unlinked."""
    with closing(sqlite3.connect("")) as database:
        try:
            database.executescript(f"PRAGMA journal_mode = OFF; {tables}")
            yield database
        except sqlite3.OperationalError as error:
            raise TextShieldError(f"cannot keep scratch data ({error}); set TMPDIR to a folder with room") from error
