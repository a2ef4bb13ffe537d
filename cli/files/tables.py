"""Rows of cells to comments: find the header, then pick the columns."""

import sys
from collections.abc import Iterable, Iterator, Sequence

import orjson

from ...schemas.comment import Comment, CommentReader, Unreadable
from ...schemas.errors import InputError
from .columns import ROLE_OF, ROLES, Batch, Options, find, key, listed, matches, require

HEADER_WITHIN = 20  # rows that are not empty
_LANGUAGES = {"zh": "chinese chinesisch 中文 汉语", "de": "german deutsch 德语", "en": "english englisch 英语 英文"}
_CODE_OF = {name: code for code, names in _LANGUAGES.items() for name in names.split()}

Row = tuple[int, list[str] | Unreadable]  # its first line, and its cells


def is_filled(cells: list[str] | Unreadable) -> bool:
    return isinstance(cells, Unreadable) or any(map(str.strip, cells))


def header_rank(cells: list[str] | Unreadable, options: Options) -> tuple[int, int]:
    """Known names, then names. (0, 0) without a text column. A title such as "Comments" ranks below the header."""
    if isinstance(cells, Unreadable) or not matches(cells, "text", options.named.get("text")):
        return 0, 0
    known = ROLE_OF.keys() | map(key, options.named.values())
    return sum(key(cell) in known for cell in cells), sum(bool(cell.strip()) for cell in cells)


def _split_header(rows: list[Row], options: Options) -> tuple[list[str], list[Row]]:
    top = [cells if isinstance(cells, list) else [] for _, cells in rows[:HEADER_WITHIN]]
    if not options.header:
        return [str(number + 1) for number in range(max(map(len, top)))], rows
    at = max(range(len(top)), key=lambda i: header_rank(top[i], options))
    if not any(header_rank(top[at], options)):
        given = options.named.get("text")
        raise InputError(
            f"{options.name} has no {f'column {given!r}' if given else 'text column'} among "
            f"{listed(filter(None, max(top, key=lambda cells: sum(map(bool, cells)))))}: name it with --text-field, "
            "or give --no-header and the column's number"
        )
    if at:
        print(f"textshield: line {rows[at][0]} is the header; what is above it is read as a title", file=sys.stderr)
    return [name.strip() for name in top[at]], rows[at + 1 :]


def _columns(names: Sequence[str], options: Options) -> dict[str, int]:
    named = ({"text": "1"} if names == ["1"] else {}) | options.named
    found = {
        role: (require if role == "text" or role in named else find)(names, role, named.get(role), options.name)
        for role in ROLES
    }
    return {role: names.index(name) for role, name in found.items() if name is not None}


def _comment(number: int, cells: list[str], columns: dict[str, int], reader: CommentReader) -> Comment | Unreadable:
    record = {role: cells[at].strip() or None for role, at in columns.items() if at < len(cells)}
    if "text" in record:
        record["text"] = cells[columns["text"]]
    if lang := record.get("lang"):
        record["lang"] = _CODE_OF.get(lang.casefold(), lang)
    return reader.read(orjson.dumps(record), b"%d" % number)


def read_table(batches: Iterable[list[Row]], options: Options, *, ragged: bool = False) -> Iterator[Batch]:
    """The first batch holds the header. Unless rows may be `ragged`, a cell beyond it means a stray separator."""
    names, columns, reader = [], {}, CommentReader()
    for rows in filter(None, batches):
        if not columns:
            names, rows = _split_header(rows, options)
            columns = _columns(names, options)
            if options.labelled and (twice := [name for name in set(names) if name and names.count(name) > 1]):
                raise InputError(f"{options.name} is ambiguous: it has more than one column {listed(sorted(twice))}")
        batch = Batch([], records := [])
        for number, cells in rows:
            if isinstance(cells, list) and not ragged and is_filled(cells[len(names) :]):
                detail = f"{len(cells)} cells for {len(names)} columns; a cell that holds the separator needs quotes"
                cells = Unreadable("wrong_type", detail, str(number))
            if isinstance(cells, Unreadable):
                batch.lines.append((number, cells))
                records.append({})
            else:
                batch.lines.append((number, _comment(number, cells, columns, reader)))
                records.append(dict(zip(names, [*cells, *[""] * len(names)], strict=False)))
        yield batch
