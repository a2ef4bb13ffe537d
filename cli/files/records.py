"""JSON Lines, a JSON document and plain text to comments."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from ...schemas.comment import Comment, CommentReader, Unreadable
from ...schemas.errors import InputError
from .columns import ROLES, Batch, Options, find, listed
from .lines import Lines, is_utf8, whole

SAMPLED_RECORDS = 20
BATCH_RECORDS = 2048
_BETWEEN = re.compile(r"[\s,:]*")


def parse(record: bytes) -> Any:
    """None for what is not JSON."""
    try:
        return json.loads(record.decode("utf-8-sig", "replace"), strict=False)
    except (ValueError, RecursionError):
        return None


def _reader(records: list[bytes], options: Options) -> CommentReader:
    """For the keys that the first records have."""
    sample = map(parse, records[:SAMPLED_RECORDS])
    names = list(dict.fromkeys(name for record in sample if isinstance(record, dict) for name in record))
    given = options.named.get
    return CommentReader(*(find(names, role, given(role), options.name) or given(role, role) for role in ROLES))


def _plain(line: bytes, key: bytes) -> Comment | Unreadable:
    try:
        return Comment(key.decode(), line.decode(), None, None)
    except UnicodeDecodeError:
        return Unreadable("invalid_utf8", "", key.decode())


def read_lines(batches: Iterable[list[bytes]], source: Lines, options: Options, *, plain: bool) -> Iterator[Batch]:
    done, read = 0, _plain if plain else None
    for lines in batches:
        filled = [(number, line) for number, line in enumerate(lines, done + 1) if line and not line.isspace()]
        done += len(lines)
        if filled:
            records = [line for _, line in filled]
            read = read or _reader(records, options).read
            found = [(number, read(line, b"%d" % number)) for number, line in filled]
            for _, item in found:
                if type(item) is Unreadable and item.cause == "invalid_utf8":
                    item.detail = source.fault
            yield Batch(found, records)


def _members(text: str, start: int) -> Iterator[tuple[int, int, Any]]:
    """The place and value of each item of the valid array at `start`; of an object, its keys and values in turn."""
    decoder, end = json.JSONDecoder(strict=False), start + 1
    while text[start := end + len(_BETWEEN.match(text, end)[0])] not in "]}":  # pyright: ignore[reportOptionalSubscript]
        value, end = decoder.raw_decode(text, start)
        yield start, end, value


def _items(text: str, options: Options) -> Iterator[tuple[int, int, Any]]:
    """Of the document's list: itself, the one list of records that it wraps, or else the one record that it is."""
    try:
        content = json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        raise InputError(f"{options.name}, line {error.lineno}: not JSON: {error.msg}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{options.name} is nested too deeply, or has a number with too many digits") from error
    start = len(text) - len(text.lstrip())
    if isinstance(content, list):
        return _members(text, start)
    if isinstance(content, dict) and not isinstance(_reader([b := text.encode()], options).read(b, b"1"), Comment):
        members = _members(text, start)
        lists = {
            name: at
            for (_, _, name), (at, _, value) in zip(members, members, strict=True)
            if isinstance(value, list) and value and isinstance(value[0], dict | str)
        }
        lists = {name: at for name, at in lists.items() if isinstance(content[name][0], dict)} or lists
        if len(lists) > 1:
            raise InputError(f"{options.name} is ambiguous: the comments could be in any of the lists {listed(lists)}")
        if lists:
            return _members(text, *lists.values())
    return iter([(start, len(text), content)])


def read_document(batches: Iterable[list[bytes]], source: Lines, options: Options) -> Iterator[Batch]:
    """A comment without an id gets its place in the list, since many may share a line."""
    content = whole((b"\n".join([*lines, b""]) for lines in batches), options.name, "save it as JSON Lines")
    if not is_utf8(content):
        number = next(number for number, line in enumerate(content.split(b"\n"), 1) if not is_utf8(line))
        raise InputError(f"{options.name}, line {number}: {source.fault}")
    text, number, counted, reader = content.decode(), 1, 0, None
    items = enumerate(_items(text, options), 1)
    while part := list(islice(items, BATCH_RECORDS)):
        batch = Batch([], records := [text[start:end].encode() for _, (start, end, _) in part])
        reader = reader or _reader(records, options)
        for (place, (start, _, value)), record in zip(part, records, strict=True):
            number, counted = number + text.count("\n", counted, start), start
            item = Comment(str(place), value, None, None) if type(value) is str else reader.read(record, b"%d" % place)
            if isinstance(item, Unreadable):
                item.detail = f"item {place}: {item.detail}"
            batch.lines.append((number, item))
        yield batch
