"""Read comments from a file or a pipe, in batches, as they arrive."""

import codecs
from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import PurePath
from typing import Literal

from ..schemas.comment import Comment, CommentReader, Unreadable
from ..schemas.errors import InputError

CHUNK_BYTES = 1 << 18
LONGEST_LINE_BYTES = 1 << 24

Format = Literal["jsonl", "text"]
Line = tuple[int, Comment | Unreadable]  # its number, and what it holds
_BY_SUFFIX: dict[str, Format] = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl"}
_TABLES = (".csv", ".tsv", ".xlsx", ".xls")
_SUPPORTED = "give JSON Lines, or plain text with one comment on each line"


def _lines(file: BufferedIOBase, name: str) -> Iterator[list[bytes]]:
    """Whole lines, as many as have arrived."""
    unfinished = bytearray()
    while chunk := file.read1(CHUNK_BYTES):
        whole, newline, rest = chunk.rpartition(b"\n")
        if newline:
            yield (bytes(unfinished) + whole + newline).splitlines()
            unfinished.clear()
        unfinished += rest
        if len(unfinished) > LONGEST_LINE_BYTES:
            raise InputError(f"{name} has a line of more than {LONGEST_LINE_BYTES:,} bytes")
    yield bytes(unfinished).splitlines() or [b""]


def _plain(line: bytes, key: bytes) -> Comment | Unreadable:
    try:
        return Comment(key.decode(), line.decode(), None, None)
    except UnicodeDecodeError as error:
        return Unreadable("invalid_utf8", f"not UTF-8 at byte {error.start}", key.decode())


def _format(first: bytes, name: str) -> Format:
    suffix = PurePath(name).suffix.lower()
    if suffix in _TABLES:
        raise InputError(f"{name} is a table; {_SUPPORTED}")
    if first.strip() in (b"[", b"{") or first.lstrip().startswith(b"[{"):
        raise InputError(f"{name} is one JSON document; {_SUPPORTED}")
    return _BY_SUFFIX.get(suffix, "jsonl" if first.lstrip().startswith(b"{") else "text")


def read_comments(
    file: BufferedIOBase, name: str, reader: CommentReader, format: Format | None = None
) -> Iterator[list[Line]]:
    """Empty lines are skipped. A comment without an id gets its line number."""
    done = 0
    for lines in _lines(file, name):
        if not done:
            if lines[0].startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                raise InputError(f"{name} is UTF-16; save it as UTF-8")
            lines[0] = lines[0].removeprefix(codecs.BOM_UTF8)
        filled = [(number, line) for number, line in enumerate(lines, done + 1) if line and not line.isspace()]
        done += len(lines)
        if filled:
            format = format or _format(filled[0][1], name)
            read = reader.read if format == "jsonl" else _plain
            yield [(number, read(line, b"%d" % number)) for number, line in filled]
