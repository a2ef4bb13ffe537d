"""Tell a file's format, and read it accordingly."""

import re
from collections.abc import Iterator
from io import BufferedIOBase, BytesIO
from itertools import chain
from pathlib import PurePath
from typing import IO, cast

from ...schemas.errors import InputError
from . import delimited, records
from .columns import Batch, Options
from .lines import Lines, chunks, whole
from .tables import read_table

ZIP = b"PK\x03\x04"
_REFUSED = {
    b"\xd0\xcf\x11\xe0": "an xls workbook, or one with a password: save it as plain xlsx or CSV",
    b"\x1f\x8b\x08": "compressed: unpack it, or pipe it in",
    b"%PDF-": "a PDF: give the comments as a table, JSON or text",
}
_BY_SUFFIX = {".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv", ".tsv": "csv", ".tab": "csv"}
_ARRAY = re.compile(rb"\[\s*(\{.*)?")  # not "[doge]", which is a comment


def _format(head: list[bytes], source: Lines, options: Options) -> str:
    filled = [line.strip() for line in head if line.strip()]
    suffix = PurePath(options.name).suffix.lower()
    if options.separator or not options.header or _BY_SUFFIX.get(suffix) == "csv":
        return "csv"
    if filled[0] == b"{" or _ARRAY.fullmatch(filled[0]):
        return "json"
    if suffix == ".json":  # which people also call JSON Lines
        return "jsonl" if len(filled) > 1 and isinstance(records.parse(filled[0]), dict) else "json"
    if suffix in _BY_SUFFIX or filled[0].startswith(b"{"):
        return "jsonl"
    if options.labelled or "text" in options.named:
        return "csv"
    # Excel's "Unicode Text" is a table in UTF-16, named .txt. In other text, a header must be the first line.
    (known, _), width, separator = delimited.best_header(head if source.encoding == "utf-16" else filled[:1], options)
    return "csv" if known > 1 or (known and width > 1 and separator == "\t") else "text"


def _head(batches: Iterator[list[bytes]], *, at_least: int) -> list[bytes]:
    head, filled = [], 0
    for lines in batches:
        head += lines
        if (filled := filled + sum(bool(line.strip()) for line in lines)) >= at_least:
            break
    return head


def read(file: BufferedIOBase, options: Options) -> Iterator[Batch]:
    rest = chunks(file)
    first = next(rest)
    if options.format == "xlsx" or (not options.format and first.startswith(ZIP)):
        from . import workbook

        content = file if file.seekable() else BytesIO(whole(chain([first], rest), options.name, "give it as a file"))
        yield from read_table(workbook.rows(cast(IO[bytes], content), options), options, ragged=True)
        return
    for signature, what in _REFUSED.items():
        if not options.format and first.startswith(signature):
            raise InputError(f"{options.name} is {what}")
    source = Lines(first, rest, options.name, options.encoding)
    batches = iter(source)
    # A pipe is answered from its first line on, so only a file is looked into further.
    head = _head(batches, at_least=delimited.HEADER_WITHIN if file.seekable() else 1)
    if not any(map(bytes.strip, head)):
        return
    format = options.format or _format(head, source, options)
    if format in ("csv", "tsv"):
        yield from read_table(delimited.rows(head, batches, source, options), options)
    elif format == "json":
        yield from records.read_document(chain([head], batches), source, options)
    else:
        yield from records.read_lines(chain([head], batches), source, options, plain=format == "text")
