"""A sheet of an xlsx workbook to rows."""

import warnings
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any
from zipfile import ZipFile

import openpyxl
from openpyxl.cell.read_only import EMPTY_CELL
from openpyxl.utils.escape import unescape

from ...schemas.errors import InputError
from .columns import Options, key, listed
from .tables import HEADER_WITHIN, Row, header_rank, is_filled

UNPACKED_BYTES = 1 << 28
EXCEL_ROWS = 1 << 20
COLUMNS = 256
BATCH_ROWS = 2048


def _text(value: Any) -> str:
    if isinstance(value, str):  # control characters are stored as _x000D_
        text = unescape(value).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return text.replace("\r\n", "\n")
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)


def _cells(file: IO[bytes], title: str, name: str, *, values: bool) -> Iterator[tuple[int, Any]]:
    sheet: Any = openpyxl.load_workbook(file, read_only=True, data_only=values, keep_links=False)[title]
    yield from _numbered(sheet, name)


def _numbered(sheet: Any, name: str) -> Iterator[tuple[int, Any]]:
    sheet.reset_dimensions()  # some programs state too few rows, and the rest would be lost
    for number, cells in enumerate(sheet.iter_rows(), 1):
        if number > EXCEL_ROWS:
            raise InputError(f"{name} has more than {EXCEL_ROWS:,} rows")
        yield number, cells[:COLUMNS]


def _has_no_value(cell: Any) -> bool:
    """As when a comment that starts with = was taken for a formula. The formula is then what was typed."""
    return cell.data_type == "e" or (cell.value is None and cell.data_type == "n" and cell is not EMPTY_CELL)


def _sheet_rows(sheet: Any, file: IO[bytes], name: str) -> Iterator[Row]:
    formulas = _cells(file, sheet.title, name, values=False)
    for number, cells in _numbered(sheet, name):
        values = [cell.value for cell in cells]
        if lost := [i for i, cell in enumerate(cells) if _has_no_value(cell)]:
            typed = next(row for at, row in formulas if at == number)
            for i in lost:
                values[i] = typed[i].value
        if is_filled(texts := [*map(_text, values)]):
            yield number, texts


def _chosen(file: IO[bytes], options: Options) -> Iterator[Row]:
    with ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > UNPACKED_BYTES:
            raise InputError(f"{options.name} unpacks to more than {UNPACKED_BYTES:,} bytes: save it as CSV")
        if "[Content_Types].xml" not in archive.namelist():
            raise InputError(f"{options.name} is a zip archive or an ods file, not xlsx: unpack it, or save it as xlsx")
    sheets = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False).worksheets
    if options.sheet is None:
        sheets = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    elif named := [sheet for sheet in sheets if key(sheet.title) == key(options.sheet)]:
        sheets = [sheet for sheet in named if sheet.title == options.sheet] or named
    else:
        raise InputError(f"{options.name} has no sheet {options.sheet!r}; it has {listed(s.title for s in sheets)}")
    rows = {sheet.title: _sheet_rows(sheet, file, options.name) for sheet in sheets}
    tops = {title: top for title in rows if (top := list(islice(rows[title], HEADER_WITHIN)))}
    headed = [title for title, top in tops.items() if any(any(header_rank(cells, options)) for _, cells in top)]
    if len(titles := headed or list(tops)) > 1:
        raise InputError(f"{options.name} is ambiguous: the comments could be in {listed(titles)}; give --sheet")
    return chain(tops[titles[0]], rows[titles[0]]) if titles else iter(())


def rows(file: IO[bytes], options: Options) -> Iterator[list[Row]]:
    warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions, which are not read
    try:
        found = _chosen(file, options)
        while batch := list(islice(found, BATCH_ROWS)):
            yield batch
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through whatever its zip and XML parsers raise
        raise InputError(f"{options.name} is damaged, or is not an xlsx workbook ({type(error).__name__})") from error
