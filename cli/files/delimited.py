"""CSV and TSV to rows. A broken row costs its own line and no other."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from ...schemas.comment import Unreadable
from ...schemas.errors import InputError
from .columns import Options
from .lines import LONGEST_BYTES, Lines, is_utf8
from .tables import HEADER_WITHIN, Row, header_rank, is_filled

SEPARATORS = "\t,;|"
NO_SEPARATOR = "\udc80"  # for a single column, whose cells a spreadsheet quotes by its own locale's rule
REREAD_LINES = 1_000_000
_EXCEL_HINT = re.compile(rb'"?sep=([^\w\s]|\t)"?')


def _top(lines: list[bytes], separator: str) -> list[list[str]]:
    filled = (line.decode(errors="replace") for line in lines if line.strip(b" " + SEPARATORS.encode()))
    csv.field_size_limit(LONGEST_BYTES)
    return [
        next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in islice(filled, HEADER_WITHIN)
    ]


def best_header(lines: list[bytes], options: Options) -> tuple[tuple[int, int], int, str]:
    """The rank, width and separator of the likeliest header among the first lines."""
    tried = [(cells, separator) for separator in SEPARATORS for cells in _top(lines, separator)]
    ranked = [(header_rank(cells, options), len(cells), separator) for cells, separator in tried]
    return max(ranked, key=lambda found: found[:2], default=((0, 0), 0, ","))


def _separator(lines: list[bytes], options: Options) -> str:
    rank, width, separator = best_header(lines, options)
    if options.header and any(rank):
        return separator if width > 1 else NO_SEPARATOR
    split = {separator: [len(cells) > 1 for cells in _top(lines, separator)] for separator in SEPARATORS}
    likeliest = max(split, key=lambda separator: sum(split[separator]))
    if not options.header and len(everywhere := [s for s in split if split[s] and all(split[s])]) > 1:
        raise InputError(f"{options.name} is ambiguous: any of {everywhere} could separate its cells; give --separator")
    return likeliest if 2 * sum(split[likeliest]) > len(split[likeliest]) else NO_SEPARATOR


class _Queue:
    """Feeds the parser, and remembers the lines of the current row so that they can be read again."""

    def __init__(self, batches: Iterable[list[bytes]]) -> None:
        self._batches = iter(batches)
        self.waiting: deque[bytes] = deque()
        self.taken: list[bytes] = []

    def __iter__(self) -> "_Queue":
        return self

    def __next__(self) -> str:
        while not self.waiting:
            self.waiting.extend(next(self._batches))
        self.taken.append(self.waiting.popleft())
        return self.taken[-1].decode(errors="replace") + "\n"


def rows(head: list[bytes], rest: Iterator[list[bytes]], source: Lines, options: Options) -> Iterator[list[Row]]:
    separator = options.separator
    if head and (hint := _EXCEL_HINT.fullmatch(head[0])):
        head, separator = [b"", *head[1:]], separator or hint[1].decode()
    separator = separator or _separator(head, options)
    csv.field_size_limit(LONGEST_BYTES)
    queue, batch, number, reread, width = _Queue(chain([head], rest)), [], 1, 0, 0
    parser = csv.reader(queue, delimiter=separator, strict=True)
    while True:
        taken = queue.taken = []
        try:
            cells = next(parser, None)
        except csv.Error:
            cells = Unreadable("wrong_type", "a quote is not closed, or text follows it", str(number))
        if cells is None:
            break
        # Many programs write tabs without any quoting. A quote there is text, and each line is a row.
        unquoted = separator == "\t" and len(taken) > 1 and {line.count(b"\t") + 1 for line in taken} == {width}
        if unquoted or isinstance(cells, Unreadable):
            queue.waiting.extendleft(reversed(taken[1:]))
            if (reread := reread + len(taken) - 1) > REREAD_LINES + 10 * number:
                raise InputError(f"{options.name}, line {number}: too many quotes are not closed")
            del taken[1:]
            if separator == "\t":
                cells = taken[0].decode(errors="replace").split("\t")
        if not all(map(is_utf8, taken)):
            cells = Unreadable("invalid_utf8", source.fault, str(number))
        if is_filled(cells):
            batch.append((number, cells))
            width = len(cells) if isinstance(cells, list) and len(cells) > 1 else width
        number += len(taken)
        if not queue.waiting or len(batch) >= 8192:
            yield batch
            batch = []
    yield batch
